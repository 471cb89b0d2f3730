"""Trust halves with each harm and comes back slowly, alike for all the sites of a cohort.

A lone poisoner is in every harmful cohort, so no partner is ever in more of them. Only a site that has been in more
than all its partners is excluded for harm. So one member cannot have another excluded.
"""

from collections.abc import Sequence
from dataclasses import replace

from tocsin_ledger.rules.v2.types import Outcome, Standing
from tocsin_ledger.terms import TRUST_SCALE, Verdict, bitmap_of, sites_of

FIRST_TRUST = 8_000
RECOVERY = 500  # in each round without blame; trust stops this far short of certainty
DOUBTED = 3_000
EXCLUSION_ROUNDS = 24  # times the number of exclusions so far
HIDING_SITES = 3  # with fewer, one site that knows its own update can work out the other's
_MOST = 255


def newcomer() -> Standing:
    return Standing(trust=FIRST_TRUST)


def settle(round: int, standings: Sequence[Standing], outcome: Outcome) -> list[Standing]:
    """The standings after a round."""
    harmful = harmful_cohorts(outcome)
    spoilt, senders = sum(harmful), sum(outcome.cohorts)
    blamed = spoilt | outcome.invalid | outcome.faulty
    after = list(standings)
    for site in sites_of(outcome.sites):
        was = standings[site]
        if blamed >> site & 1:
            trust = was.trust // 2
        else:
            trust = min(was.trust + RECOVERY * (not was.excluded), TRUST_SCALE - RECOVERY)
        absences = min(was.absences + 1, _MOST) * (outcome.missed >> site & 1)
        after[site] = replace(
            was,
            trust=trust,
            muted=bool(outcome.faulty >> site & 1) or (was.muted and trust < FIRST_TRUST),
            absences=absences if senders >> site & 1 else was.absences,
            harms=min(was.harms + (spoilt >> site & 1), _MOST),
        )
    doubted = bitmap_of(site for site in sites_of(blamed & outcome.sites) if after[site].trust < DOUBTED)
    culprits = outcome.invalid & doubted
    for cohort in harmful:
        most = max(after[site].harms for site in sites_of(cohort))
        likeliest = bitmap_of(site for site in sites_of(cohort) if after[site].harms == most)
        if likeliest.bit_count() == 1:
            culprits |= likeliest & doubted
        elif likeliest & doubted:
            for site in sites_of(likeliest):
                after[site] = replace(after[site], suspect=True)
    # A culprit explains the harm so far, so those who only shared a cohort with it are doubted no longer.
    unexplained = sum(cohort for cohort in harmful if not cohort & culprits) | outcome.invalid
    for site in sites_of(outcome.sites if culprits else 0):
        was = after[site]
        if culprits >> site & 1:
            strikes = min(was.strikes + 1, _MOST)
            after[site] = replace(
                was, excluded=True, strikes=strikes, back=round + 1 + EXCLUSION_ROUNDS * strikes
            )
        elif not (unexplained >> site & 1 or was.strikes):
            after[site] = replace(was, harms=0, trust=was.trust if was.muted else max(was.trust, FIRST_TRUST))
    return after


def harmful_cohorts(outcome: Outcome) -> list[int]:
    """Those that cost trust. In the smallest federation nobody could ever be singled out, so none does."""
    return [
        cohort
        for cohort, verdict in zip(outcome.cohorts, outcome.verdicts, strict=True)
        if verdict == Verdict.HARMFUL
        and (outcome.sites.bit_count() > HIDING_SITES or cohort != outcome.sites)
    ]
