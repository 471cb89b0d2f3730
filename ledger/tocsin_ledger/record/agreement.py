"""Which of a round's reports and ballots counted, by the rules of its own ledger."""

from collections import Counter

from tocsin_ledger.record.types import Round
from tocsin_ledger.rules import Report, Standing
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
    """The scorers that named the agreed hash, and that the rules still gave no voice."""
    if not (judged := round_.judgement):
        return []
    return sites_of(
        round_.rules.dissenting_reports(standings_before(round_), judged.opened, agreed_reports(round_))
    )


def silenced_ballots(round_: Round) -> list[int]:
    return sites_of(round_.rules.dissenting_ballots(standings_before(round_), agreed_ballots(round_)))


def standings_before(round_: Round) -> list[Standing]:
    trust = round_.trust_before
    return [Standing(level, bool(trust.excluded >> site & 1)) for site, level in enumerate(trust.levels)]
