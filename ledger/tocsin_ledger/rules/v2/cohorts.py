"""Who trains with whom, and who scores.

The difference of two rosters' sums is the sum of the sites that are in only one of them. So cohorts stay as they are
and sit out whole, and a new roster is made only if it differs from the old ones by three sites or more. Three things
overrule that: repeated harm, the keyholders' vote, and a federation that would otherwise stop.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from eth_utils.crypto import keccak

from tocsin_ledger.rules.v1.cohorts import COHORT_SIZES, largest_cohort
from tocsin_ledger.rules.v2.trust import HIDING_SITES
from tocsin_ledger.rules.v2.types import Standing
from tocsin_ledger.terms import bitmap_of, sites_of

__all__ = ["COHORT_SIZES", "MAX_SCORERS", "deal", "largest_cohort", "standing_cohorts"]

MAX_SCORERS = 15
PATIENCE = 4  # rounds that a federation's only cohort waits for an absent site


def deal(
    round: int, cohort_size: int, sites: int, resting: int, regroup: bool, standings: Sequence[Standing]
) -> tuple[list[Standing], list[int], int]:
    """The standings, cohorts and scorers of a round. No cohorts means that no round can start."""
    after = [replace(s, excluded=False) if s.excluded and s.back <= round else s for s in standings]
    able = sites & ~_those(after, lambda s: s.excluded)
    if able.bit_count() < cohort_size:
        # Exclusions end by rounds, so they must never be why there are none.
        after, able = [replace(s, excluded=False) for s in after], sites
    _regroup(round, cohort_size, able, resting, regroup, after)
    awake, kept = able & ~resting, standing_cohorts(after)
    cohorts = [cohort for cohort in kept if cohort & awake == cohort]
    if len(kept) == 1:
        # An absent site is asked again now and then, or it could never come back.
        ready = awake & ~_those(after, lambda s: s.absences >= PATIENCE and round % PATIENCE > 0)
        if kept[0] & ~ready and ready.bit_count() >= cohort_size:
            cohorts = [ready]
    # Excluded sites go on scoring, or liars could win a majority by having honest ones excluded.
    present = sites & ~resting
    return after, cohorts, _scorers(round, present & ~_those(after, lambda s: s.muted) or present)


def standing_cohorts(standings: Sequence[Standing]) -> list[int]:
    """All of them, whether or not they can take part, in order of their lowest site."""
    rosters: dict[int, int] = {}
    for site, standing in enumerate(standings):
        if standing.cohort:
            rosters[standing.cohort] = rosters.get(standing.cohort, 0) | 1 << site
    return list(rosters.values())


def _regroup(round: int, size: int, able: int, resting: int, voted: bool, standings: list[Standing]) -> None:
    suspects, kept = _those(standings, lambda s: s.suspect) & able, []
    for cohort in standing_cohorts(standings):
        if cohort & (suspects | ~able):
            _assign(standings, cohort, 0, loose=True)
        else:
            kept.append(cohort)
    loose = _those(standings, lambda s: s.loose)
    fresh, gone = able & ~resting & ~loose & ~sum(kept), loose & ~able
    pool, changes = loose & able | fresh, (fresh | gone).bit_count()
    if suspects:
        while kept and pool.bit_count() < size * suspects.bit_count():
            pool |= _take(kept, lambda cohort: max(standings[site].harms for site in sites_of(cohort)))
        formed = _spread(round, pool, size, standings)
        if len(formed) == 1:
            formed = [bitmap_of(_ranked(round, pool, standings)[-size:])]
    elif voted or gone & _those(standings, lambda s: s.excluded) or not kept or size == 1:
        if kept and 0 < pool.bit_count() < size:
            pool |= _take(kept, int.bit_count)
        formed = _spread(round, pool, size, standings)
    elif pool.bit_count() >= size and not 0 < changes < HIDING_SITES:
        # What is left of old cohorts stays together: parting it would show more than the sites that changed.
        formed = _spread(round, fresh, size, standings) or [fresh]
        formed[0] |= pool & loose
    else:
        return
    if formed:
        _assign(standings, pool | gone, 0)
    for cohort in formed:
        _assign(standings, cohort, (cohort & -cohort).bit_length())


def _spread(round: int, pool: int, size: int, standings: Sequence[Standing]) -> list[int]:
    """Each of the most suspect starts a cohort, and the first of them gets the least suspect partners."""
    ranked = _ranked(round, pool, standings)
    count = len(ranked) // size
    cohorts = [1 << site for site in ranked[:count]]
    for seat, site in enumerate(reversed(ranked[count:]) if count else ()):
        cohorts[seat % count] |= 1 << site
    return cohorts


def _ranked(round: int, pool: int, standings: Sequence[Standing]) -> list[int]:
    """The most suspect first. Equals fall otherwise in each round, so that suspects do not meet again and again."""
    return sorted(
        sites_of(pool),
        key=lambda site: (-standings[site].harms, keccak(round.to_bytes(4) + bytes([site]))[:4]),
    )


def _scorers(round: int, heard: int) -> int:
    """Evenly spaced, so that sites admitted together never fill the bench."""
    sites = sites_of(heard)
    count = min(len(sites), MAX_SCORERS)
    return bitmap_of(sites[(round + seat * len(sites) // count) % len(sites)] for seat in range(count))


def _those(standings: Sequence[Standing], test: Callable[[Standing], bool]) -> int:
    return bitmap_of(site for site, standing in enumerate(standings) if test(standing))


def _take(cohorts: list[int], key: Callable[[int], int]) -> int:
    cohorts.remove(first := min(cohorts, key=key))
    return first


def _assign(standings: list[Standing], sites: int, cohort: int, *, loose: bool = False) -> None:
    for site in sites_of(sites):
        standings[site] = replace(standings[site], cohort=cohort, loose=loose, suspect=False)
