"""Trust: the chance that a site is honest, revised by Bayes' rule after each round."""

from collections.abc import Sequence
from dataclasses import replace

from tocsin_ledger.rules.v1.gate import CONTESTED, HARMFUL, harm
from tocsin_ledger.rules.v1.panel import Assessment, Panel
from tocsin_ledger.rules.v1.types import ABSENCES, MISSED, REGROUP, Outcome, Standing
from tocsin_ledger.terms import TRUST_SCALE, Verdict, sites_of

FIRST_TRUST = 8_000
MAX_TRUST = 9_500  # short of certainty, so that a long good record buys only a round or two of harm
MIN_TRUST = 100
EXCLUDE_BELOW = 1_500
PROBATION_TRUST = 4_000
EXCLUSION_ROUNDS = 6  # four times as long after each further exclusion
REST_ROUNDS = 2
MAX_DOUBLINGS = 5
FORGIVE_EVERY = 64  # rounds, one absence

# How many times likelier each finding is with a poisoner in the cohort than without, or the reverse.
GRAVE_ODDS = 40
HARM_ODDS = 8
SUSPECT_ODDS = 3
CLEAR_ODDS = 10
DISSENT_ODDS = 3
GRAVE = 2 * HARMFUL
SUSPECT = 54  # a loss this much higher, in the median and in the mean
CLEAR = 18

SETTLING_ROUNDS = 10


def newcomer() -> Standing:
    return Standing(trust=FIRST_TRUST)


def settle(
    round: int, cohort_size: int, standings: Sequence[Standing], outcome: Outcome
) -> tuple[list[Standing], list[int]]:
    """The standings after a round, and the cohorts that stay together."""
    # A lone cohort of several sites singles nobody out, so there the scores change no trust.
    telling = len(outcome.cohorts) > 1 or cohort_size == 1
    judged = [i for i, verdict in enumerate(outcome.verdicts) if telling and verdict != Verdict.SKIPPED]
    panel = Panel(standings, outcome.reports, judged)
    after, kept = list(standings), []
    for index, cohort in enumerate(outcome.cohorts):
        assessment = panel.assess(index) if index in judged else None
        harmful = assessment is not None and harm(assessment) >= HARMFUL
        regroup = harmful or (assessment is not None and _doubtful(round, assessment))
        sites = sites_of(cohort)
        for site in sites:
            trust, invalid = standings[site].trust, bool(outcome.invalid >> site & 1)
            if invalid:
                trust //= 2
            elif assessment:
                partners = [standings[other].trust for other in sites if other != site]
                trust = _revised(trust, partners, *_likelihoods(round, assessment))
            if dissented := bool(panel.dissenters >> site & 1):
                trust = _revised(min(trust, standings[site].trust), [], 1, DISSENT_ODDS)
            marks = standings[site].marks | REGROUP * regroup
            standing = replace(standings[site], trust=max(MIN_TRUST, min(MAX_TRUST, trust)), marks=marks)
            after[site] = _attended(standing, round, missed=bool(outcome.missed >> site & 1))
            if trust < EXCLUDE_BELOW and (invalid or harmful or dissented):
                after[site] = _excluded(after[site], round)
        if not regroup:
            kept.append(cohort)
    return after, kept


def _doubtful(round: int, assessment: Assessment) -> bool:
    """Grounds to regroup, but not to exclude.

    With a poisoner in every cohort, the model settles early where poison and honest work cancel, and no sum
    shows harm. And a poisoner that hurts only a minority would hold its partners' work back for good.
    """
    return (
        (assessment.stuck and round <= SETTLING_ROUNDS) or assessment.mean > CONTESTED or _suspect(assessment)
    )


def _suspect(assessment: Assessment) -> bool:
    """Most scorers lose a little, and the rest do not gain enough to make up for it."""
    return assessment.median >= SUSPECT and assessment.mean > SUSPECT


def _likelihoods(round: int, assessment: Assessment) -> tuple[int, int]:
    """How likely this assessment is of a clean cohort and of a poisoned one, in proportion."""
    level = harm(assessment)
    if level >= HARMFUL:
        return 1, GRAVE_ODDS if level >= GRAVE else HARM_ODDS
    if _suspect(assessment):
        return 1, SUSPECT_ODDS
    clear = assessment.median <= CLEAR and assessment.mean <= SUSPECT and not _doubtful(round, assessment)
    return (CLEAR_ODDS, 1) if clear else (1, 1)


def _revised(trust: int, partners: Sequence[int], clean: int, poisoned: int) -> int:
    """Blame falls on those already doubted: a trusted site beside a suspect loses little."""
    partners_honest = TRUST_SCALE
    for partner in partners:
        partners_honest = partners_honest * partner // TRUST_SCALE
    if_honest = trust * (partners_honest * clean + (TRUST_SCALE - partners_honest) * poisoned)
    if_not = (TRUST_SCALE - trust) * TRUST_SCALE * poisoned
    return if_honest * TRUST_SCALE // (if_honest + if_not)


def rested(standing: Standing, first_round: int) -> Standing:
    """Coming and going changes rosters, so each absence lasts twice as long as the one before."""
    doublings = min(standing.marks & ABSENCES, MAX_DOUBLINGS)
    back = max(standing.back, first_round + (REST_ROUNDS << doublings))
    return replace(standing, marks=standing.marks & ~ABSENCES | doublings + 1, back=back)


def _attended(standing: Standing, round: int, *, missed: bool) -> Standing:
    """One miss may be a restart. From the second in a row, the site rests so that its partners can go on."""
    if not missed:
        forgiven = standing.marks & ABSENCES > 0 and round % FORGIVE_EVERY == 0
        return replace(standing, marks=(standing.marks & ~MISSED) - forgiven)
    return (
        rested(standing, round + 1)
        if standing.marks & MISSED
        else replace(standing, marks=standing.marks | MISSED)
    )


def _excluded(standing: Standing, round: int) -> Standing:
    back = round + 1 + (EXCLUSION_ROUNDS << 2 * min(standing.strikes, MAX_DOUBLINGS))
    return replace(
        standing,
        excluded=True,
        marks=standing.marks & ~REGROUP,
        strikes=min(standing.strikes + 1, 255),
        back=back,
    )
