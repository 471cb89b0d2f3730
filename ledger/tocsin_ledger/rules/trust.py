"""Trust: the chance that a site is honest, revised by Bayes' rule after each verdict on its cohort."""

from collections.abc import Sequence
from dataclasses import replace

from tocsin_ledger.rules.types import TRUST_SCALE, Outcome, Standing, Verdict, sites_of

FIRST_TRUST = 7_000
MAX_TRUST = 9_700  # short of certainty, so that a long good record buys only a round or two of harm
MIN_TRUST = 100
EXCLUDE_BELOW = 1_000
PROBATION_TRUST = 2_000
EXCLUSION_ROUNDS = 16  # doubled by each further exclusion
MISSES_ALLOWED = 2
MAX_DOUBLINGS = 5

# The chance, in percent, of a harmful verdict on a cohort of honest sites, and on one with a poisoner.
HARM_IF_CLEAN = 8
HARM_IF_POISONED = 65


def newcomer() -> Standing:
    return Standing(trust=FIRST_TRUST)


def settle(
    round: int, cohort_size: int, standings: Sequence[Standing], outcome: Outcome
) -> tuple[list[Standing], list[int]]:
    """The standings after a round, and the cohorts that stay together."""
    after = list(standings)
    kept = []
    # A lone cohort of several sites singles nobody out.
    telling = len(outcome.cohorts) > 1 or cohort_size == 1
    for cohort, verdict in zip(outcome.cohorts, outcome.verdicts, strict=True):
        harmful = verdict == Verdict.HARMFUL
        sites = sites_of(cohort)
        for site in sites:
            standing, trust = standings[site], standings[site].trust
            invalid = bool(outcome.invalid >> site & 1)
            if invalid:
                trust //= 2
            elif telling and verdict != Verdict.SKIPPED:
                trust = _revised(trust, [standings[other].trust for other in sites if other != site], harmful)
            standing = replace(standing, trust=max(MIN_TRUST, min(MAX_TRUST, trust)))
            standing = _attended(standing, round, missed=bool(outcome.missed >> site & 1))
            if standing.trust < EXCLUDE_BELOW and (invalid or (telling and harmful)):
                standing = _excluded(standing, round)
            after[site] = standing
        if not (telling and harmful):
            kept.append(cohort)
    return after, kept


def _revised(trust: int, partners: Sequence[int], harmful: bool) -> int:
    """Blame falls on those already doubted: a trusted site beside a suspect loses little."""
    partners_honest = TRUST_SCALE
    for partner in partners:
        partners_honest = partners_honest * partner // TRUST_SCALE
    clean = HARM_IF_CLEAN if harmful else 100 - HARM_IF_CLEAN
    poisoned = HARM_IF_POISONED if harmful else 100 - HARM_IF_POISONED
    if_honest = trust * (partners_honest * clean + (TRUST_SCALE - partners_honest) * poisoned)
    if_not = (TRUST_SCALE - trust) * TRUST_SCALE * poisoned
    return if_honest * TRUST_SCALE // (if_honest + if_not)


def _attended(standing: Standing, round: int, *, missed: bool) -> Standing:
    if not missed:
        return replace(standing, misses=0)
    misses = min(standing.misses + 1, MISSES_ALLOWED + MAX_DOUBLINGS)
    if misses < MISSES_ALLOWED:
        return replace(standing, misses=misses)
    return replace(standing, misses=misses, back=round + 1 + (2 << (misses - MISSES_ALLOWED)))


def _excluded(standing: Standing, round: int) -> Standing:
    back = round + 1 + (EXCLUSION_ROUNDS << min(standing.strikes, MAX_DOUBLINGS))
    return replace(standing, excluded=True, strikes=min(standing.strikes + 1, 255), back=back)
