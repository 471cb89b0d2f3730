"""Hands a round's record to the sentences of version 2's rules."""

from collections.abc import Callable, Iterator

from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Round
from tocsin_ledger.rules.v2 import reasons
from tocsin_ledger.rules.v2.reasons import Dealing, Said
from tocsin_ledger.rules.v2.types import Outcome
from tocsin_ledger.terms import Ending, Verdict

Teller = Callable[[int], Iterator[Said]]
"""What one stage of a round did to a site."""


def stages(history: History, round_: Round) -> Iterator[Teller]:
    last, now = history.rounds.get(round_.number - 1), _dealing(round_)
    earlier, left = (_dealing(last), last.standings_after) if last else (None, [])
    yield lambda site: reasons.explain_deal(site, earlier, left, now)
    if round_.ending is None:
        return
    settled = round_.trust_settled.standings
    if round_.ending is not Ending.VOID:
        verdicts = round_.judgement.verdicts if round_.judgement else [Verdict.SKIPPED] * len(round_.cohorts)
        outcome = Outcome(
            round_.sites, round_.cohorts, verdicts, round_.missed, round_.invalid, round_.faulty
        )
        yield lambda site: reasons.explain_settlement(site, now.standings[site], settled[site], outcome)
    if round_.trust_after != round_.trust_settled:
        after = round_.standings_after
        yield lambda site: reasons.explain_refutation(settled[site], after[site])


def standing(history: History, latest: Round, site: int) -> Iterator[str]:
    dealt = _dealing(latest).place(site)
    place = "paused" if history.members[site].resting else "trains" if dealt == "paused" else dealt
    return reasons.explain_standing(history.standings[site], place)


def _dealing(round_: Round) -> Dealing:
    return Dealing(
        round_.number, round_.sites, round_.resting, round_.regroup, round_.standings_before, round_.cohorts
    )
