"""Each change of a site's trust or standing, as one sentence.

The sentences describe the standings that `deal` and `settle` gave, and decide nothing. They name no site, so that
sites with the same fate can share one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tocsin_ledger.rules.v2.cohorts import PATIENCE, standing_cohorts
from tocsin_ledger.rules.v2.trust import (
    DOUBTED,
    EXCLUSION_ROUNDS,
    FIRST_TRUST,
    HIDING_SITES,
    RECOVERY,
    harmful_cohorts,
)
from tocsin_ledger.rules.v2.types import Outcome, Standing
from tocsin_ledger.terms import TRUST_SCALE, Verdict, sites_of

Said = tuple[str, str]
"""The kind of change, and its sentence."""

_OUT_OF_COHORT = {
    "paused": "It has paused itself, which costs no trust.",
    "sits out": "It sits out with its cohort, at no cost in trust, because a partner has paused.",
    "left out": f"It missed {PATIENCE} updates in a row, so it is left out and asked only every {PATIENCE} rounds.",
    "waits": "It waits for partners and sends no update, until the rules can form a cohort for it.",
}
_MUTED = (
    "It is muted for a fault as a scorer, and scores no more until its trust is back at "
    f"{FIRST_TRUST / TRUST_SCALE:.2f}."
)
_SUSPECT = (
    f"It is a suspect, because its trust is under {DOUBTED / TRUST_SCALE:.2f} but a partner shared as much harm, so "
    "the next round parts them if there are sites enough."
)


@dataclass(frozen=True)
class Dealing:
    """What `deal` was given for a round, and what it gave."""

    round: int
    sites: int
    resting: int
    regroup: bool
    standings: Sequence[Standing]
    cohorts: Sequence[int]

    @cached_property
    def rosters(self) -> dict[int, int]:
        return {site: cohort for cohort in self.cohorts for site in sites_of(cohort)}

    def place(self, site: int) -> str:
        if not self.sites >> site & 1:
            return "absent"
        if site in self.rosters:
            return "trains"
        if self.standings[site].excluded:
            return "excluded"
        if self.resting >> site & 1:
            return "paused"
        if not self.standings[site].cohort:
            return "waits"
        return "left out" if len(standing_cohorts(self.standings)) == 1 else "sits out"


def explain_deal(site: int, last: Dealing | None, before: Sequence[Standing], now: Dealing) -> Iterator[Said]:
    """`before` are the standings that the last round left."""
    place, earlier = now.place(site), last.place(site) if last else "absent"
    if place in ("absent", "excluded"):
        return
    if site < len(before) and (was := before[site]).excluded:
        why = "is over" if was.back <= now.round else "ends early, since no round could run without it"
        yield "back", f"Its exclusion {why}, and it is back on probation with trust {figure(was.trust)}."
        earlier = "excluded"
    if place != "trains":
        if place != earlier:
            yield place, _OUT_OF_COHORT[place]
    elif earlier in _OUT_OF_COHORT:
        yield "trains", "It is in a cohort that can take part, and sends updates from this round on."
    elif last and earlier == "trains" and last.rosters[site] != now.rosters[site]:
        yield "regrouped", f"It has new partners, because {_why_regrouped(before, now)}."


def _why_regrouped(before: Sequence[Standing], now: Dealing) -> str:
    pairs = list(zip(before, now.standings, strict=False))
    if any(was.suspect and not dealt.excluded for was, dealt in pairs):
        return "suspects had to be parted"
    if now.regroup:
        return "the keyholders voted to regroup"
    if any(dealt.excluded and (was.cohort or was.loose) for was, dealt in pairs):
        return "a site was excluded"
    return "sites have come or gone"


def explain_settlement(site: int, was: Standing, now: Standing, outcome: Outcome) -> Iterator[Said]:
    """`outcome` is what `settle` was given."""
    if was.excluded and not outcome.faulty >> site & 1:
        return
    bit, move = 1 << site, movement(was.trust, now.trust)
    judged = zip(outcome.cohorts, outcome.verdicts, strict=True)
    cohort, verdict = next(((c, v) for c, v in judged if c & bit), (0, Verdict.SKIPPED))
    harmed = verdict == Verdict.HARMFUL and cohort in harmful_cohorts(outcome)
    causes = []
    if outcome.invalid & bit:
        causes.append("most keyholders found its update invalid")
    if outcome.faulty & bit:
        causes.append("it pledged scores or a ballot and did not reveal them")
    if harmed and cohort == bit:
        causes.append("most scorers found that its update did harm")
    elif harmed:
        causes.append("most scorers found harm in its cohort's sum, which does not show whose update did it")

    if outcome.missed & bit:
        yield "missed", "Its update did not arrive, which costs no trust but keeps its cohort's sum sealed."
    elif verdict == Verdict.SKIPPED and cohort & (outcome.missed | outcome.invalid) & ~bit:
        yield "sits out", "It sat out with its cohort, because a partner's update was missing or invalid."
    if verdict == Verdict.HARMFUL and not harmed:
        yield "spared", f"Its cohort's sum did harm, but among only {HIDING_SITES} sites nobody is blamed."

    if now.trust > (was.trust // 2 if causes else was.trust + RECOVERY):
        result = f"goes {move}" if now.trust != was.trust else f"stays at {figure(now.trust)}"
        start = ", as for a newcomer, and is not halved" if causes else ", as for a newcomer"
        why = "an excluded site explains the harm so far"
        yield "cleared", f"It is cleared, because {why}: its trust {result}{start}."
    elif causes:
        yield "halved", f"Its trust was halved, {move}, because {', and '.join(causes)}."
    elif now.trust > was.trust:
        yield "recovered", f"Its trust rose {move}, after a round without blame."

    if now.excluded and not was.excluded:
        if outcome.invalid & bit:
            yield "excluded", _exclusion(now, "with an invalid update")
        else:
            alone = cohort == bit
            yield (
                "excluded",
                _exclusion(
                    now,
                    "by its own harm"
                    if alone
                    else "and it has been in more harmful cohorts than any partner",
                ),
            )
    elif now.suspect and not was.suspect:
        yield "suspect", _SUSPECT
    if now.muted and not was.muted:
        yield "muted", _MUTED
    elif was.muted and not now.muted:
        yield "unmuted", f"It may score again, now that its trust is back at {figure(now.trust)}."


def explain_refutation(was: Standing, now: Standing) -> Iterator[Said]:
    if now.trust != was.trust:
        times = "" if now.trust == was.trust // 2 else " more than once"
        move = movement(was.trust, now.trust)
        yield (
            "halved",
            f"Its trust was halved{times}, {move}, because it named a model that was proven false.",
        )
    if now.muted and not was.muted:
        yield "muted", _MUTED


def explain_standing(standing: Standing, place: str) -> Iterator[str]:
    """What holds a site back now. It needs no history, so it cannot tell which fault led to an exclusion."""
    if standing.excluded:
        yield _exclusion(standing, "through harm or invalid updates that were traced to it")
        return
    if place in _OUT_OF_COHORT:
        yield _OUT_OF_COHORT[place]
    if standing.suspect:
        yield _SUSPECT
    if standing.muted:
        yield _MUTED
    if standing.strikes and standing.trust < FIRST_TRUST:
        yield f"It is on probation after an exclusion, and regains {figure(RECOVERY)} in each round without blame."


def excluded_in(standing: Standing) -> int:
    return standing.back - 1 - EXCLUSION_ROUNDS * standing.strikes


def figure(trust: int) -> str:
    return f"{trust / TRUST_SCALE:.2f}"


def movement(was: int, now: int) -> str:
    """With more digits if two would show no change."""
    places = 2 if figure(was) != figure(now) else 4
    return f"from {was / TRUST_SCALE:.{places}f} to {now / TRUST_SCALE:.{places}f}"


def _exclusion(standing: Standing, how: str) -> str:
    return (
        f"It was excluded in round {excluded_in(standing)}, because its trust fell under {figure(DOUBTED)} {how}, "
        f"and it may return in round {standing.back}."
    )
