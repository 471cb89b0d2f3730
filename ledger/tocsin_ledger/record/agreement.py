"""Which of a round's reports and ballots counted, by the rules of its own ledger."""

from collections import Counter

from tocsin_ledger.record.types import Round
from tocsin_ledger.rules import Report, v1
from tocsin_ledger.terms import sites_of


def agreed_reports(round_: Round) -> list[Report]:
    judged = round_.judgement
    return [
        Report(site, report.scores)
        for site, report in sorted(round_.reports.items())
        if judged and (report.sums, report.opened) == (judged.sums, judged.opened)
    ]


def agreed_candidates(round_: Round) -> tuple[bytes, ...]:
    support = Counter(ballot.candidates for ballot in round_.ballots.values())
    return next((named for named, count in support.items() if 2 * count > round_.scorers.bit_count()), ())


def agreed_ballots(round_: Round) -> list[Report]:
    agreed = agreed_candidates(round_)
    return [Report(site, b.scores) for site, b in sorted(round_.ballots.items()) if b.candidates == agreed]


def silenced_reports(round_: Round) -> list[int]:
    """The scorers that reported, and that the rules silenced or, from version 2, set aside."""
    if not (judged := round_.judgement):
        return []
    if round_.version == 1:
        return sites_of(
            v1.dissenting_reports(_first_standings(round_), judged.opened, agreed_reports(round_))
        )
    return sites_of(judged.aside)


def silenced_ballots(round_: Round) -> list[int]:
    if round_.version == 1:
        return sites_of(v1.dissenting_ballots(_first_standings(round_), agreed_ballots(round_)))
    return [site for site in silenced_reports(round_) if site in round_.ballots]


def verdict_reasons(round_: Round) -> list[str]:
    """One sentence for each cohort of a judged round."""
    judged = round_.cohorts, round_.opened, agreed_reports(round_)
    standings = [_first_standings(round_)] if round_.version == 1 else []
    return list(round_.rules.explain_verdicts(*standings, *judged))


def choice_reasons(round_: Round) -> list[str]:
    """One sentence for each candidate of a round whose ballots agree."""
    assert round_.judgement is not None
    voices = _first_standings(round_) if round_.version == 1 else round_.judgement.aside
    return list(round_.rules.explain_choice(voices, agreed_ballots(round_)))


def _first_standings(round_: Round) -> list[v1.Standing]:
    """As much of version 1's as its events tell, which is all that its gate reads."""
    trust = round_.trust_before
    return [v1.Standing(level, bool(trust.excluded >> site & 1)) for site, level in enumerate(trust.levels)]
