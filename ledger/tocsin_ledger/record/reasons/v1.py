"""Sentences for version 1, as far as its events go: they hold only each site's trust, and who is excluded."""

from collections.abc import Iterator

from tocsin_ledger.record.agreement import silenced_reports
from tocsin_ledger.record.history import History
from tocsin_ledger.record.reasons.v2 import Teller
from tocsin_ledger.record.types import Round
from tocsin_ledger.rules.v1 import trust
from tocsin_ledger.rules.v1.types import Standing
from tocsin_ledger.rules.v2.reasons import Said, figure, movement
from tocsin_ledger.terms import Verdict

_RESTS = "It is left out for some rounds, because it missed two updates in a row or had been away."
_LOW = f"its trust fell under {figure(trust.EXCLUDE_BELOW)}"


def stages(history: History, round_: Round) -> Iterator[Teller]:
    yield lambda site: _dealt(history.rounds.get(round_.number - 1), round_, site)
    if round_.ending is not None:
        dissenters = silenced_reports(round_)
        yield lambda site: _settled(history, round_, site, site in dissenters)


def standing(history: History, latest: Round, site: int) -> Iterator[str]:
    if history.trust.excluded >> site & 1:
        yield f"It is excluded because {_LOW}, and will return on probation."
    elif _rests(latest, site):
        yield _RESTS


def _rests(round_: Round, site: int) -> bool:
    return bool((round_.sites & ~round_.trust_before.excluded & ~sum(round_.cohorts)) >> site & 1)


def _dealt(last: Round | None, round_: Round, site: int) -> Iterator[Said]:
    cohort, earlier = round_.cohort_of(site), last.cohort_of(site) if last else None
    if _rests(round_, site) and not (last and _rests(last, site)):
        yield "left out", _RESTS
    if last is None or cohort is None:
        return
    if last.trust_after.excluded >> site & 1:
        move = movement(last.trust_after.levels[site], round_.trust_before.levels[site])
        yield "back", f"Its exclusion is over, and it is back on probation, which lifts its trust {move}."
    elif _rests(last, site):
        yield "trains", "Its rest is over, and it sends updates again."
    elif earlier is not None and last.cohorts[earlier] != round_.cohorts[cohort]:
        yield "regrouped", "It has new partners, because a cohort was in doubt or sites have come or gone."


def _settled(history: History, round_: Round, site: int, dissented: bool) -> Iterator[Said]:
    was, now, cohort = (
        round_.trust_before.levels[site],
        round_.trust_after.levels[site],
        round_.cohort_of(site),
    )
    causes = []
    if round_.invalid >> site & 1:
        causes.append("most keyholders found its update invalid")
    elif round_.judgement and cohort is not None and round_.judgement.verdicts[cohort] is Verdict.HARMFUL:
        causes.append("its cohort's sum did harm, and the least trusted in a cohort bear most of the blame")
    if dissented:
        causes.append("its scores were far from the other scorers'")
    if round_.missed >> site & 1:
        yield "missed", "Its update did not arrive, which costs no trust but keeps its cohort's sum sealed."
    if now < was:
        why = ", and ".join(causes) or "most scorers lost a little by its cohort's sum"
        yield "fell", f"Its trust fell {movement(was, now)}, because {why}."
    elif now > was:
        yield "recovered", f"Its trust rose {movement(was, now)}, because its cohort's sum showed no harm."
    if _excludes(round_, site):
        back = "on probation"
        if 1 in history.rounds:
            strikes = sum(_excludes(r, site) for r in history.rounds.values() if r.number < round_.number)
            back += f" in round {trust._excluded(Standing(now, strikes=strikes), round_.number).back}"
        yield (
            "excluded",
            f"It was excluded in round {round_.number}, because {_LOW}, and it may return {back}.",
        )


def _excludes(round_: Round, site: int) -> bool:
    return bool((round_.trust_after.excluded & ~round_.trust_before.excluded) >> site & 1)
