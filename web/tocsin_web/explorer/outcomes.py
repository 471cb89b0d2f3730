"""What a round meant for each site and for the model, read from its record."""

from dataclasses import dataclass
from enum import Enum

from tocsin_ledger.record import agreement
from tocsin_ledger.record.types import Round
from tocsin_ledger.rules import Score
from tocsin_ledger.terms import Ending, Phase, Verdict, sites_of

_OF_SITE = {
    "ACCEPTED": "cohort accepted",
    "NO_GAIN": "cohort: no gain",
    "HARMFUL": "cohort harmful",
    "SKIPPED": "cohort skipped",
    "RESTING": "sat out",
}


class Mark(Enum):
    """One cell of the grid. Each has its own shape, so that colour is never needed."""

    ACCEPTED = "✓", "its cohort's sum was accepted"
    NO_GAIN = "=", "its cohort's sum did not help"
    HARMFUL = "✕", "its cohort's sum did harm; honest partners get this mark too"
    INVALID = "!", "most keyholders found its update invalid"
    MISSED = "?", "its update did not arrive"
    SKIPPED = "○", "its cohort was not judged"
    EXCLUDED = "⊘", "shut out for low trust"
    RESTING = "~", "in no cohort that could take part"
    PENDING = "…", "no verdict yet"

    def __init__(self, glyph: str, meaning: str) -> None:
        self.glyph, self.meaning = glyph, meaning
        self.words = self.name.lower().replace("_", " ")
        self.style = self.name.lower()
        self.of_site = _OF_SITE.get(self.name, self.words)
        """Beside a site, a verdict must not read as that site's own."""


ENDINGS = {
    Ending.COMMITTED: "The scorers agreed on a new model, and the contract recorded it.",
    Ending.NO_QUORUM: "Too few of those due acted before the deadline. The model is unchanged.",
    Ending.NO_WHOLE_COHORT: "Every cohort lacked an update, so none was opened. The model is unchanged.",
    Ending.NO_AGREEMENT: "No majority of the scorers named the same hashes. The model is unchanged.",
    Ending.NOTHING_ACCEPTED: "No cohort's sum was accepted. The model is unchanged.",
    Ending.NO_GAIN: "No candidate passed the ballot. The model is unchanged.",
    Ending.NOTHING_OPENED: "No cohort's sum could be opened. The model is unchanged.",
    Ending.VOID: "The model that this round started from was refuted, so nothing in it counts.",
}


@dataclass(frozen=True, slots=True)
class LossChange:
    """Below zero is better. None if no scorer has such flows."""

    benign: float | None
    attack: float | None


def cohort_marks(round_: Round) -> list[Mark]:
    if round_.judgement and round_.ending is not Ending.VOID:
        return [Mark[verdict.name] for verdict in round_.judgement.verdicts]
    return [Mark.PENDING if round_.ending is None else Mark.SKIPPED] * len(round_.cohorts)


def site_marks(round_: Round) -> dict[int, Mark]:
    """For each site that the round started from."""
    excluded = round_.trust_before.excluded
    marks = {s: Mark.EXCLUDED if excluded >> s & 1 else Mark.RESTING for s in sites_of(round_.sites)}
    for roster, mark in zip(round_.cohorts, cohort_marks(round_), strict=False):
        marks.update(dict.fromkeys(sites_of(roster), mark))
    marks.update(dict.fromkeys(sites_of(round_.missed), Mark.MISSED))
    marks.update(dict.fromkeys(sites_of(round_.invalid), Mark.INVALID))
    return marks


def verdict_reasons(round_: Round) -> list[str]:
    """One sentence for each cohort. The rules word their own."""
    judged, whole = round_.judgement, round_.whole_cohorts()
    explained = agreement.verdict_reasons(round_) if judged else []

    def reason(cohort: int) -> str:
        if round_.ending is Ending.VOID:
            return "The round is void."
        if judged and judged.verdicts[cohort] is not Verdict.SKIPPED:
            return str(explained[cohort])
        if cohort not in whole and round_.phase is not Phase.SUBMIT:
            return "An update is missing, and a cohort opens whole or not at all."
        if judged:
            return "Its sum could not be opened."
        return "Not judged yet." if round_.ending is None else "The round ended before any verdict."

    return [reason(cohort) for cohort in range(len(round_.cohorts))]


def candidate_reasons(round_: Round) -> list[str]:
    """One sentence for each candidate, if the contract went on to choose among them."""
    ballots = agreement.agreed_ballots(round_)
    if not ballots or round_.ending in (None, Ending.VOID):
        return []
    return agreement.choice_reasons(round_)


def loss_change(round_: Round) -> LossChange | None:
    """What the counted ballots said of the committed model: their mean, weighted by trust."""
    if not round_.step:
        return None
    silenced = agreement.silenced_ballots(round_)
    scores: list[tuple[int, Score]] = [
        (round_.trust_before.levels[ballot.site], round_.rules.decode_ballot(ballot.scores)[round_.step - 1])
        for ballot in agreement.agreed_ballots(round_)
        if ballot.site not in silenced
    ]

    def mean(levels: list[tuple[int, int | None]]) -> float | None:
        given = [(trust, round_.rules.change_of(level)) for trust, level in levels if level is not None]
        total = sum(trust for trust, _ in given)
        return sum(trust * change for trust, change in given) / total if total else None

    return LossChange(mean([(t, s.benign) for t, s in scores]), mean([(t, s.attack) for t, s in scores]))


def weight_shares(round_: Round) -> list[float]:
    """Each cohort's part of the mean update."""
    weights = round_.judgement.weights if round_.judgement else [0] * len(round_.cohorts)
    parts = [weight * roster.bit_count() for weight, roster in zip(weights, round_.cohorts, strict=True)]
    total = sum(parts) or 1
    return [part / total for part in parts]


def accepted_sites(round_: Round) -> int:
    weights = round_.judgement.weights if round_.judgement else ()
    return sum(roster for roster, weight in zip(round_.cohorts, weights, strict=False) if weight)


def holds(bitmap: int, place: int) -> bool:
    return bool(bitmap >> place & 1)
