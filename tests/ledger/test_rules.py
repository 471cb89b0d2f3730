"""What the rules do. tests/contracts/test_rules_match.py carries all of it over to the contract."""

import random
from fractions import Fraction
from itertools import combinations, permutations
from math import floor

import numpy as np
import pytest
from pydantic import ValidationError

from tocsin_ledger import rules
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.record.isolation import is_isolated
from tocsin_ledger.rules import STEPS, Outcome, Report, Score, encode_scores
from tocsin_ledger.rules.v2.cohorts import PATIENCE
from tocsin_ledger.rules.v2.gate import DOUBTED_WEIGHT
from tocsin_ledger.rules.v2.steps import FULL_WEIGHT, LARGEST_WEIGHT, STEP_QUARTERS
from tocsin_ledger.rules.v2.trust import EXCLUSION_ROUNDS, FIRST_TRUST
from tocsin_ledger.terms import Verdict, bitmap_of, sites_of
from tocsin_node.attacks.base import DAMNATION, PRAISE

GOOD, SAME, OBJECTION, BAD = Score(-8, -8), Score(0, 0), Score(0, 20, True), Score(20, 20, True, True)


class Federation:
    """Plays rounds in which `opinion(scorer, cohort)` gives each score."""

    def __init__(self, count, size=3):
        self.standings, self.size, self.sites = [rules.newcomer()] * count, size, (1 << count) - 1
        self.number, self.opened, self.ever_excluded = 0, set(), 0

    def play(self, opinion=lambda scorer, cohort: GOOD, *, resting=0, regroup=False, missed=0, **marks):
        self.standings += [rules.newcomer()] * (self.sites.bit_length() - len(self.standings))
        standings, cohorts, self.scorers = rules.deal(
            self.number + 1, self.size, self.sites, resting, regroup, self.standings
        )
        self.cohorts, self.verdicts = cohorts, []
        if not cohorts:
            return
        self.number += 1
        whole = bitmap_of(i for i, cohort in enumerate(cohorts) if not cohort & missed)
        self.opened.update(cohorts[i] for i in sites_of(whole))
        reports = [Report(s, encode_scores(opinion(s, c) for c in cohorts)) for s in sites_of(self.scorers)]
        self.verdicts, self.weights, _ = rules.judge(cohorts, whole, reports)
        outcome = Outcome(self.sites, cohorts, self.verdicts, missed & sum(cohorts), **marks)
        self.standings = rules.settle(self.number, standings, outcome)
        self.ever_excluded |= self.excluded

    @property
    def excluded(self):
        return bitmap_of(site for site, standing in enumerate(self.standings) if standing.excluded)

    @property
    def trust(self):
        return [standing.trust for standing in self.standings]

    @property
    def isolated(self):
        return [site for site in range(len(self.standings)) if is_isolated(site, self.opened)]


def poisoned_by(attackers, lying=False):
    def opinion(scorer, cohort):
        if lying and attackers >> scorer & 1:
            return PRAISE if cohort & attackers else DAMNATION
        return BAD if cohort & attackers else GOOD

    return opinion


def anything(dice, count):
    """Any bytes, or more often the extremes."""
    extremes = [PRAISE, DAMNATION, OBJECTION, Score(None, None), Score(127, 127, False, True)]
    return dice.choice(
        [dice.randbytes(count * rules.SCORE_BYTES), encode_scores(dice.choices(extremes, k=count))]
    )


def panels(trials):
    """Dice, the honest scorers, and up to a third as many liars as there are scorers."""
    for seed in range(trials):
        dice = random.Random(seed)
        sites = dice.sample(range(20), count := dice.randint(3, rules.MAX_SCORERS))
        liars = dice.randint(1, count // 3)
        yield dice, sites[liars:], sites[:liars]


def test_what_liars_can_do_to_a_verdict_and_a_weight():
    """The first table of docs/gate.md, over arbitrary reports."""
    seen = set()
    for dice, honest, liars in panels(1500):
        count, (n, f) = dice.randint(1, 6), (len(honest) + len(liars), len(liars))
        odds = [dice.choice([0, 0, 0.3, 0.7, 1]) for _ in range(count)]
        said = {
            s: [dice.choices([BAD, dice.choice([GOOD] * 3 + [SAME, OBJECTION])], [p, 1 - p])[0] for p in odds]
            for s in honest
        }
        reports = [Report(s, encode_scores(said[s])) for s in honest] + [
            Report(s, anything(dice, count)) for s in liars
        ]
        verdicts, weights, aside = rules.judge([1] * count, (1 << count) - 1, reports)
        without = rules.judge([1] * count, (1 << count) - 1, reports[: len(honest)])[2]
        assert aside & bitmap_of(honest) == without
        for index, (verdict, weight) in enumerate(zip(verdicts, weights, strict=True)):
            harm = sum(said[s][index].worse for s in honest)
            objections = sum(said[s][index].flagged for s in honest if not aside >> s & 1)
            assert 2 * (harm + f) > n if verdict is Verdict.HARMFUL else 2 * harm <= n
            gains = sum(said[s][index].total < 0 for s in honest)
            assert weight <= (DOUBTED_WEIGHT if objections else FULL_WEIGHT) * (3 * objections <= n)
            assert weight <= DOUBTED_WEIGHT * (not objections) or 3 * (gains + f) >= n
            if 2 * (harm + f) <= n and 3 * (objections + f) <= n and 3 * gains >= n:
                assert weight >= DOUBTED_WEIGHT
            seen.add(verdict)
    assert seen >= {Verdict.HARMFUL, Verdict.ACCEPTED}


def test_what_liars_can_do_to_the_choice_of_a_model():
    steps = set()
    for dice, honest, liars in panels(1500):
        n, f = len(honest) + len(liars), len(liars)
        kinds = dice.choice([[GOOD], [GOOD] * 4 + [SAME, OBJECTION], [GOOD, SAME, BAD], [SAME, BAD]])
        said = [dice.choices(kinds, k=STEPS) for _ in honest]
        ballots = [Report(s, encode_scores(row)) for s, row in zip(honest, said, strict=True)]
        step = rules.choose(0, ballots + [Report(s, anything(dice, STEPS)) for s in liars])
        steps.add(step)
        if step:
            chosen = [row[step - 1] for row in said]
            assert 2 * sum(s.worse for s in chosen) <= n and 3 * (sum(s.total < 0 for s in chosen) + f) >= n
            assert sum(s.flagged for s in chosen) <= n // 3 * (step < STEPS)
        if kinds == [GOOD]:
            assert step >= STEPS - 1
    assert steps == set(range(STEPS + 1))


def test_a_scorer_that_objects_to_everything_is_set_aside_and_keeps_its_trust():
    federation = Federation(12)
    for _ in range(5):
        federation.play(lambda scorer, cohort: DAMNATION if scorer < 4 else GOOD)
        assert federation.weights == [FULL_WEIGHT] * 4
    assert len(set(federation.trust)) == 1


@pytest.mark.parametrize("count", [4, 6, 7, 12, 20])
def test_one_member_s_scores_and_silences_regroup_nobody_and_cost_no_other_site_trust(count):
    for seed in range(20):
        dice, federation = random.Random(seed), Federation(count)
        liar, rosters = dice.randrange(count), set()

        def opinion(scorer, cohort, dice=dice, liar=liar):
            return (
                rules.decode_report(anything(dice, 1))[0]
                if scorer == liar
                else dice.choice([GOOD, SAME, OBJECTION])
            )

        for _ in range(15):
            federation.play(opinion, faulty=(dice.random() < 0.4) << liar)
            rosters.add(tuple(federation.cohorts))
        assert len(rosters) == 1 and not federation.ever_excluded
        assert all(trust > FIRST_TRUST for site, trust in enumerate(federation.trust) if site != liar)


def test_withholding_halves_trust_and_costs_the_scorer_its_voice_for_a_while():
    federation = Federation(6)
    federation.play(faulty=1)
    assert federation.trust[0] == FIRST_TRUST // 2
    heard = []
    for _ in range(10):
        federation.play()
        heard.append(federation.scorers & 1)
    assert heard == [0] * 8 + [1] * 2


@pytest.mark.parametrize("count", [4, 5, 6, 9, 12])
def test_no_framer_gets_its_victim_excluded_or_below_its_own_trust(count):
    for framer, victim in permutations(range(count), 2):
        dice, federation = random.Random(framer * count + victim), Federation(count)
        eagerness = dice.choice([1, 0.6, 0.3])
        for _ in range(25):
            pair, strikes = 1 << framer | 1 << victim, dice.random() < eagerness

            def opinion(scorer, cohort, pair=pair, strikes=strikes, framer=framer, victim=victim):
                if scorer == framer:
                    return DAMNATION if cohort >> victim & 1 else PRAISE
                return BAD if strikes and cohort & pair == pair else GOOD

            federation.play(opinion)
            assert not federation.ever_excluded & ~(1 << framer)
            assert min(federation.trust) == federation.trust[framer]


def test_a_lone_poisoner_can_have_nobody_else_excluded_whenever_it_strikes():
    for seed in range(150):
        dice = random.Random(seed)
        federation, rate = Federation(count := dice.randint(4, 16)), dice.random()
        poisoner = dice.randrange(count)
        for _ in range(60):
            federation.play(poisoned_by((dice.random() < rate) << poisoner, lying=True))
            assert not federation.ever_excluded & ~(1 << poisoner)
            assert min(federation.trust) == federation.trust[poisoner]


@pytest.mark.parametrize("lying", [False, True])
@pytest.mark.parametrize("count", [6, 9, 12, 30])
def test_a_third_of_sites_that_poison_are_kept_out_and_mostly_excluded(count, lying):
    caught = 0
    for seed in range(20):
        attackers, federation = (
            bitmap_of(random.Random(seed).sample(range(count), count // 3)),
            Federation(count),
        )
        for _ in range(10):
            federation.play(poisoned_by(attackers, lying))
            assert not any(
                w for w, c in zip(federation.weights, federation.cohorts, strict=True) if c & attackers
            )
        assert not federation.ever_excluded & ~attackers
        caught += (attackers & ~sum(federation.cohorts) | federation.excluded).bit_count()
    assert caught >= 0.9 * 20 * (count // 3)


def test_a_partner_that_has_lost_trust_in_another_way_is_not_taken_for_the_poisoner():
    federation = Federation(9)
    federation.play()
    poisoner, partner, _ = sites_of(federation.cohorts[0])
    federation.play(faulty=1 << partner)
    for _ in range(4):
        federation.play(poisoned_by(1 << poisoner))
    assert federation.ever_excluded == 1 << poisoner


def test_a_poisoner_that_waits_for_its_trust_to_return_gets_only_one_split():
    federation, rosters = Federation(12), set()
    for number in range(40):
        federation.play(poisoned_by(number % 20 < 2))
        rosters.add(tuple(federation.cohorts))
    assert (len(rosters), federation.ever_excluded) == (3, 1)


def test_no_exclusion_changes_who_scores():
    federation = Federation(12)
    for _ in range(6):
        federation.play(poisoned_by(0b11))
    assert federation.excluded == 0b11 and federation.scorers == federation.sites


def test_three_sites_are_gated_but_nobody_is_blamed():
    federation = Federation(3)
    federation.play(poisoned_by(1))
    assert federation.verdicts == [Verdict.HARMFUL] and min(federation.trust) > FIRST_TRUST


def test_with_cohorts_of_one_only_the_poisoner_is_blamed():
    federation = Federation(4, size=1)
    for _ in range(2):
        federation.play(poisoned_by(0b10))
    assert federation.excluded == 0b10 and sorted(federation.trust)[1] > FIRST_TRUST


def test_an_excluded_site_returns_and_stays_out_longer_the_next_time():
    federation, out = Federation(4, size=1), []
    for _ in range(3 * EXCLUSION_ROUNDS + 4):
        federation.play(poisoned_by(1))
        out.append("+" if sum(federation.cohorts) & 1 else "-")
    assert "".join(out) == f"++{'-' * EXCLUSION_ROUNDS}+{'-' * 2 * EXCLUSION_ROUNDS}+"


def test_exclusion_never_stops_a_federation():
    federation = Federation(3)
    for _ in range(6):
        federation.play(invalid=1)
        assert federation.cohorts == [0b111]
    assert federation.ever_excluded == 1


@pytest.mark.parametrize("count", [6, 7, 9, 11, 12, 20])
def test_outages_joins_and_removals_isolate_nobody(count):
    for seed in range(12):
        dice, federation, accepted = random.Random(seed), Federation(count), 0
        for number in range(60):
            if number % 20 == 10:
                federation.sites |= 1 << len(federation.standings)
            if number == 25:
                federation.sites ^= 1 << dice.randrange(count)
            down = bitmap_of(s for s in sites_of(federation.sites) if number and dice.random() < 0.08)
            # The only cohort of a federation does not wait for a site that has paused.
            federation.play(**{dice.choice(["resting", "missed"][count < 9 :]): down})
            accepted += Verdict.ACCEPTED in federation.verdicts
        assert federation.isolated == [] and accepted > 35
        assert not any(standing.loose for standing in federation.standings)


def test_a_newcomer_scores_at_once_and_trains_when_it_has_partners_or_by_vote():
    federation = Federation(6)
    federation.play()
    federation.sites |= 1 << 6
    federation.play()
    assert (sum(federation.cohorts), federation.scorers) == (0b111111, 0b1111111)
    federation.play(regroup=True)
    assert (sum(federation.cohorts), federation.isolated) == (0b1111111, [6])


@pytest.mark.parametrize("count", [4, 5])
def test_a_federation_of_one_cohort_goes_on_without_a_site_that_stays_away(count):
    federation, opened = Federation(count), []
    for _ in range(3 * PATIENCE):
        federation.play(missed=1)
        opened.append(federation.verdicts == [Verdict.ACCEPTED])
    assert opened == [False] * PATIENCE + ([True] * (PATIENCE - 1) + [False]) * 2
    for _ in range(PATIENCE + 1):
        federation.play()
    assert federation.cohorts == [federation.sites] and len(set(federation.trust)) == 1


def test_scorers_rotate_through_a_large_federation():
    federation, turns = Federation(40), np.zeros(40)
    for _ in range(40):
        federation.play()
        turns[sites_of(federation.scorers)] += 1
    assert set(turns) == {rules.MAX_SCORERS}


def test_the_rank_test_finds_who_can_be_solved_for():
    assert not is_isolated(0, [0b000111, 0b111000])
    assert is_isolated(3, [0b0111, 0b1111])
    assert is_isolated(3, [0b00111, 0b11111])  # by site 4, which knows its own update
    assert all(is_isolated(site, map(bitmap_of, combinations(range(4), 3))) for site in range(4))


def test_candidates_are_the_exact_weighted_mean_on_the_grid():
    dice, charter = np.random.default_rng(0), Charter(model={}, training={}, weight_count=50)
    units = np.append(dice.integers(-(2**20), 2**20, 47), [1 - 2**19, 2**19 - 1, 2**23 - 1])
    sums = {
        0: np.append(dice.integers(-36, 37, 49), 36),
        1: np.append(dice.integers(-48, 49, 49), 48),
        2: np.full(50, 36),
    }
    parent = (units / 2**16).astype(np.float32)
    models = rules.candidates(charter.quantum, parent, [0b111, 0b1111000, 0b111 << 7], sums, [12, 2, 0])
    for model, quarters in zip(models, STEP_QUARTERS, strict=True):
        for i, weight in enumerate(model):
            mean = Fraction(int(12 * sums[0][i] + 2 * sums[1][i]), FULL_WEIGHT * 7)
            exact = int(units[i]) + floor(mean * charter.quantum * quarters / 4 + Fraction(1, 2))
            most = max(abs(int(units[i])), LARGEST_WEIGHT * 2**16)
            assert float(weight) * 2**16 == max(-most, min(exact, most))


def test_the_budget_is_spent_exactly_by_the_last_round():
    charter = Charter(model={}, training={}, weight_count=1, privacy={"epsilon": 3, "rounds": 20})
    spent = [charter.epsilon_after(rounds) for rounds in (0, 1, 19, charter.last_round)]
    assert spent[0] == 0 < spent[1] < spent[2] < spent[3] == pytest.approx(3)


@pytest.mark.parametrize(
    "field", [{"cohort_size": 2}, {"clip": 1e-6}, {"noise": float("nan")}, {"version": 2}]
)
def test_a_charter_out_of_bounds_is_refused(field):
    with pytest.raises(ValidationError):
        Charter(model={}, training={}, weight_count=1, **field)
