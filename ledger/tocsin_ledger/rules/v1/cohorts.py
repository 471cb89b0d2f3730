"""Who trains with whom, and who scores.

Cohorts stay together, since every new roster tells members more about single sites. Only suspicion breaks up
other cohorts. Sites that are merely left over, because a partner went or they are new, stay together and change
at most one roster.
"""

from collections.abc import Sequence
from dataclasses import replace

from tocsin_ledger.rules.v1.trust import PROBATION_TRUST, rested
from tocsin_ledger.rules.v1.types import REGROUP, Standing
from tocsin_ledger.terms import bitmap_of, sites_of

COHORT_SIZES = (1, 3, 4)
MAX_SCORERS = 15
SUSPECT_BELOW = 6_000


def largest_cohort(cohort_size: int) -> int:
    """With one site more there would be two cohorts."""
    return 2 * cohort_size - 1


def deal(
    round: int, cohort_size: int, members: int, standings: Sequence[Standing], cohorts: Sequence[int]
) -> tuple[list[Standing], list[int], int]:
    """The standings, cohorts and scorers of a round. No cohorts means too few members."""
    after = list(standings)
    if members.bit_count() < cohort_size:
        return after, [], 0
    for site in sites_of(sum(cohorts) & ~members):
        after[site] = rested(after[site], round)
    active = _call_up(round, cohort_size, members, after)
    kept = [cohort & active for cohort in cohorts if (cohort & active).bit_count() >= cohort_size]
    pool = active & ~sum(kept)
    if any(after[site].marks & REGROUP for site in sites_of(pool)):
        suspects = sum(after[site].trust < SUSPECT_BELOW for site in sites_of(pool))
        while kept and pool.bit_count() < max(cohort_size, suspects) * cohort_size:
            donor = max(kept, key=lambda cohort: min(after[site].trust for site in sites_of(cohort)))
            kept.remove(donor)
            pool |= donor
    elif 0 < pool.bit_count() < cohort_size:
        host = min(kept, key=int.bit_count)
        kept.remove(host)
        pool |= host
    for cohort in _spread(pool, cohort_size, after):
        kept.append(cohort)
        _introduce(cohort, active, after)
    return after, kept, _scorers(round, active)


def _call_up(round: int, cohort_size: int, members: int, standings: list[Standing]) -> int:
    """The members whose time out is over, and if those make no cohort, the ones due back soonest."""
    sites = sites_of(members)
    active = [site for site in sites if standings[site].back <= round]
    waiting = sorted(
        (site for site in sites if standings[site].back > round), key=lambda s: standings[s].back
    )
    active += waiting[: max(0, cohort_size - len(active))]
    for site in active:
        standing = standings[site]
        trust = PROBATION_TRUST if standing.excluded else standing.trust
        standings[site] = replace(standing, trust=trust, excluded=False, back=0)
    return bitmap_of(active)


def _spread(pool: int, cohort_size: int, standings: Sequence[Standing]) -> list[int]:
    """Each of the least trusted starts a cohort, then they take turns to pick the most trusted stranger."""
    ranked = sorted(sites_of(pool), key=lambda site: standings[site].trust)
    count = len(ranked) // cohort_size
    cohorts = [1 << site for site in ranked[:count]]
    waiting = ranked[count:][::-1]
    for seat in range(len(waiting)):
        index = seat % count
        site = min(waiting, key=lambda site: (standings[site].partners & cohorts[index]).bit_count())
        waiting.remove(site)
        cohorts[index] |= 1 << site
    return cohorts


def _introduce(cohort: int, active: int, standings: list[Standing]) -> None:
    for site in sites_of(cohort):
        partners = (standings[site].partners | cohort) & active
        # A site that has met nearly everyone forgets all but its new partners, or nobody would be a stranger.
        if (active & ~partners).bit_count() < cohort.bit_count() - 1:
            partners = cohort
        standings[site] = replace(
            standings[site], partners=partners & ~(1 << site), marks=standings[site].marks & ~REGROUP
        )


def _scorers(round: int, active: int) -> int:
    """Evenly spaced, so that sites admitted together never fill the bench."""
    sites = sites_of(active)
    count = min(len(sites), MAX_SCORERS)
    return bitmap_of(sites[(round + seat * len(sites) // count) % len(sites)] for seat in range(count))
