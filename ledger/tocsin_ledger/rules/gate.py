"""The gate: which cohorts' sums count, and which candidate, if any, becomes the model."""

from collections.abc import Sequence

from tocsin_ledger.rules.scores import STEPS, decode_ballot, decode_report
from tocsin_ledger.rules.types import Report, Standing, Verdict, sites_of

HARM_LEVEL = 6
TRIM_PERCENT = 20


def judge(
    standings: Sequence[Standing], cohorts: Sequence[int], opened: int, reports: Sequence[Report]
) -> tuple[list[Verdict], list[int]]:
    """Each cohort's verdict, and its weight in the mean."""
    voices = [standings[report.site].trust for report in reports]
    scores = [decode_report(report.scores) for report in reports]
    verdicts, weights = [], []
    for index, cohort in enumerate(cohorts):
        verdict = (
            _verdict([s[index].total for s in scores], voices) if opened >> index & 1 else Verdict.SKIPPED
        )
        verdicts.append(verdict)
        least = min(standings[site].trust for site in sites_of(cohort))
        weights.append(max(least, 1) if verdict == Verdict.ACCEPTED else 0)
    return verdicts, weights


def choose(standings: Sequence[Standing], ballots: Sequence[Report]) -> int:
    """The candidate that improves validation most, from 1, or 0 to keep the model."""
    voices = [standings[ballot.site].trust for ballot in ballots]
    scores = [decode_ballot(ballot.scores) for ballot in ballots]
    step, best = 0, 0
    for index in range(STEPS):
        change = _trimmed_sum([s[index].total for s in scores], voices)
        if change < best:
            step, best = index + 1, change
    return step


def _verdict(levels: Sequence[int], voices: Sequence[int]) -> Verdict:
    harmed = sum(voice for level, voice in zip(levels, voices, strict=True) if level >= HARM_LEVEL)
    if 2 * harmed > sum(voices):
        return Verdict.HARMFUL
    return Verdict.ACCEPTED if _trimmed_sum(levels, voices) < 0 else Verdict.NO_GAIN


def _trimmed_sum(levels: Sequence[int], voices: Sequence[int]) -> int:
    """The weighted sum of the levels, less TRIM_PERCENT of the weight at each end."""
    low = sum(voices) * TRIM_PERCENT // 100
    high = sum(voices) - low
    total = passed = 0
    for level, voice in sorted(zip(levels, voices, strict=True)):
        total += level * max(0, min(passed + voice, high) - max(passed, low))
        passed += voice
    return total
