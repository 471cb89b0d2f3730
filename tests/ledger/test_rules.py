"""What the rules do. tests/contracts/test_rules_match.py carries all of it over to the contract."""

import random
from dataclasses import replace
from fractions import Fraction
from itertools import combinations
from math import floor

import numpy as np
import pytest
from pydantic import ValidationError

from tocsin_ledger import rules
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.record.isolation import is_isolated
from tocsin_ledger.rules import Outcome, Report, Score
from tocsin_ledger.rules.v1.scores import FLAGGED, encode_scores, level_of
from tocsin_ledger.rules.v1.steps import STEP_QUARTERS
from tocsin_ledger.terms import Verdict, bitmap_of, sites_of
from tocsin_node.attacks.base import DAMNATION, PRAISE

GOOD, SAME, BAD = Score(-8, -8, False, -30, -30), Score(0, 0, False, 0, 0), Score(20, 20, False, 60, 60)
GREAT = Score(-12, -12, False, -35, -35)


class Federation:
    """Plays rounds in which `opinion(scorer, cohort)` gives each score."""

    def __init__(self, count, size=3):
        self.standings, self.size, self.members = [rules.newcomer()] * count, size, (1 << count) - 1
        self.kept, self.rosters, self.number = [], [], 0

    def play(self, opinion=lambda scorer, cohort: GOOD, missed=0, invalid=0, paused=0):
        self.number += 1
        standings, self.cohorts, self.scorers = rules.deal(
            self.number, self.size, self.members & ~paused, self.standings, self.kept
        )
        opened = [i for i, cohort in enumerate(self.cohorts) if not cohort & (missed | invalid)]
        self.rosters += [self.cohorts[i] for i in opened]
        reports = [
            Report(s, encode_scores(opinion(s, c) for c in self.cohorts)) for s in sites_of(self.scorers)
        ]
        verdicts, self.weights = rules.judge(standings, self.cohorts, bitmap_of(opened), reports)
        outcome = Outcome(self.cohorts, missed, invalid, verdicts, reports, [], 0)
        self.standings, self.kept = rules.settle(self.number, self.size, standings, outcome)
        return verdicts

    @property
    def excluded(self):
        return bitmap_of(site for site, standing in enumerate(self.standings) if standing.excluded)

    def dealt(self, site):
        return bool(sum(self.cohorts) >> site & 1)


def poisoned_by(attackers, lying=False):
    def opinion(scorer, cohort):
        if lying and attackers >> scorer & 1:
            return PRAISE if cohort & attackers else DAMNATION
        return BAD if cohort & attackers else GOOD

    return opinion


def choice(*ballots):
    standings = [rules.newcomer()] * len(ballots)
    return rules.choose(standings, [Report(site, encode_scores(b)) for site, b in enumerate(ballots)])


def test_no_gain_breaks_no_cohort_and_costs_no_trust():
    federation = Federation(10)
    for _ in range(20):
        assert set(federation.play(lambda *_: SAME)) == {Verdict.NO_GAIN}
    assert len(set(federation.rosters)) == 3
    assert min(standing.trust for standing in federation.standings) >= rules.newcomer().trust


@pytest.mark.parametrize("lying", [False, True])
@pytest.mark.parametrize("count", [12, 16, 40])
def test_a_third_of_sites_that_poison_are_found_and_kept_out_of_the_model(count, lying):
    caught = wronged = 0
    for seed in range(5):
        attackers = bitmap_of(random.Random(seed).sample(range(count), count // 3))
        federation, out = Federation(count), 0
        for _ in range(10):
            federation.play(poisoned_by(attackers, lying))
            out |= federation.excluded
            if count <= 16:  # with more, a bench of 15 may happen to hold a majority of liars
                assert not any(
                    w for c, w in zip(federation.cohorts, federation.weights, strict=True) if c & attackers
                )
        caught += (out & attackers).bit_count()
        wronged += (federation.excluded & ~attackers).bit_count()
    assert caught >= 0.9 * 5 * (count // 3) and wronged <= 0.02 * 5 * count


def test_liars_who_damn_everything_block_nothing_and_lose_trust():
    federation = Federation(9)
    assert set(federation.play(lambda scorer, _: DAMNATION if scorer < 3 else GOOD)) == {Verdict.ACCEPTED}
    trust = [standing.trust for standing in federation.standings]
    assert max(trust[:3]) < min(trust[3:])
    assert choice(*[[DAMNATION] * 4] * 3, *[[SAME, GOOD, SAME, BAD]] * 6) == 2


def test_the_one_site_with_a_problem_is_heard():
    helped, hurt = Score(level_of(-0.3), level_of(-0.3)), Score(0, level_of(0.8))
    assert set(Federation(9).play(lambda scorer, _: SAME if scorer else helped)) == {Verdict.ACCEPTED}
    assert set(Federation(9).play(lambda scorer, _: Score(-2, -2) if scorer else hurt)) == {Verdict.NO_GAIN}
    assert choice([Score(None, level_of(-4))] * 4, *[[Score(2, 2)] * 4] * 8) == 1
    assert choice([Score(None, level_of(4))] * 4, *[[Score(-2, -2)] * 4] * 8) == 0


def test_scorers_who_see_the_reverse_of_everyone_are_excluded_though_no_sum_shows_harm():
    reverse, shifted = Score(12, 12, False, 35, 35), Score(-12, 17, False, -50, 55)
    federation = Federation(9)
    for _ in range(3):
        verdicts = federation.play(lambda scorer, _: {0: reverse, 4: reverse, 8: shifted}.get(scorer, GREAT))
        assert set(verdicts) == {Verdict.ACCEPTED}
    assert federation.excluded == 0b10001


def test_gains_on_a_few_sites_benign_flows_cannot_buy_the_loss_of_an_attack():
    hiding, hurt = Score(level_of(-0.6), None), Score(0, level_of(0.3))
    opinions = [hiding, hiding, hurt, *[SAME] * 6]
    assert set(Federation(9).play(lambda scorer, _: opinions[scorer])) == {Verdict.NO_GAIN}
    assert choice(*([opinion] * 4 for opinion in opinions)) == 0


def test_a_small_gain_for_most_overrules_one_site_s_loss_only_at_the_shortest_step():
    hurt, small, great = Score(0, level_of(2)), Score(-6, -6), Score(-12, -12)
    assert choice([hurt] * 4, *[[SAME, small, small, small]] * 8) == 0
    assert choice([hurt] * 4, *[[small] * 4] * 8) == 1
    assert choice([hurt] * 4, *[[SAME, SAME, great, SAME]] * 8) == 3


def test_a_narrower_margin_alone_is_no_harm():
    federation = Federation(9)
    for _ in range(20):
        federation.play(lambda *_: Score(3, -2, False, 50, 50))
    assert min(standing.trust for standing in federation.standings) >= rules.newcomer().trust


def test_a_minority_cannot_commit_what_harms_the_rest():
    assert choice(*[[Score(None, -127)] * 4] * 3, *[[Score(20, 20)] * 4] * 6) == 0


def test_it_takes_a_majority_of_flags_to_make_a_sum_harmful():
    assert set(Federation(9).play(lambda scorer, _: FLAGGED if scorer < 4 else GOOD)) == {Verdict.ACCEPTED}
    assert set(Federation(9).play(lambda scorer, _: FLAGGED if scorer < 5 else GOOD)) == {Verdict.HARMFUL}


def test_after_harm_a_cohort_s_sites_are_parted_and_no_pair_meets_again():
    federation = Federation(30)
    federation.play(poisoned_by(1))
    before = set(federation.cohorts)
    federation.play()
    new = set(federation.cohorts) - before
    assert len(new) == 3 and all((a & b).bit_count() <= 1 for a in new for b in before)


def test_a_stuck_model_regroups_without_blame_but_only_at_first():
    federation, stuck = Federation(9), replace(SAME, stuck=True)
    federation.play(lambda *_: stuck)
    assert not federation.kept and {s.trust for s in federation.standings} == {rules.newcomer().trust}
    federation.number = 10
    federation.play(lambda *_: stuck)
    assert federation.kept == federation.cohorts


@pytest.mark.parametrize("count", [3, 5])
def test_a_lone_cohort_is_gated_but_nobody_is_blamed(count):
    federation = Federation(count)
    for _ in range(10):
        assert federation.play(poisoned_by(1, lying=True)) == [Verdict.HARMFUL]
    assert {standing.trust for standing in federation.standings} == {rules.newcomer().trust}


def test_with_cohorts_of_one_only_the_poisoner_is_blamed():
    federation = Federation(4, size=1)
    federation.play(poisoned_by(0b100))
    assert federation.excluded == 0b100
    assert all(federation.standings[site].trust > rules.newcomer().trust for site in (0, 1, 3))


def test_an_excluded_site_returns_on_probation_and_stays_out_longer_the_next_time():
    federation, rounds = Federation(4, size=1), []
    for _ in range(40):
        federation.play(poisoned_by(1))
        rounds += [federation.number] * federation.dealt(0)
    assert rounds == [1, 8, 33]


def test_exclusion_never_stops_a_federation():
    federation = Federation(6)
    for _ in range(30):
        federation.play(lambda *_: BAD, invalid=0b1001 * (federation.number % 2))
        assert federation.cohorts


def test_a_site_that_keeps_missing_rests_ever_longer_and_keeps_its_trust():
    federation, rounds = Federation(9), []
    for _ in range(20):
        verdicts = federation.play(missed=1)
        rounds += [federation.number] * federation.dealt(0)
        assert verdicts.count(Verdict.SKIPPED) == federation.dealt(0)
    assert rounds == [1, 2, 5, 10, 19]
    assert federation.standings[0].trust == rules.newcomer().trust


@pytest.mark.parametrize("count", [9, 10, 12, 30])
def test_coming_and_going_changes_few_rosters_and_isolates_nobody_else(count):
    federation = Federation(count)
    for number in range(60):
        federation.play(paused=int(number > 0 and federation.dealt(0)))
    assert len({roster & ~1 for roster in federation.rosters}) <= count // 3 + 1
    # The site knows its own updates, so only the rest of each roster is unknown to it.
    rosters = np.array(
        [[roster >> site & 1 for site in range(1, count)] for roster in set(federation.rosters)]
    )
    assert (np.linalg.pinv(rosters) @ rosters).diagonal().max() < 0.51


def test_scorers_rotate_through_a_large_federation():
    federation, seen = Federation(100), 0
    for _ in range(7):
        federation.play()
        assert federation.scorers.bit_count() == rules.MAX_SCORERS
        seen |= federation.scorers
    assert seen == federation.members


def test_the_rank_test_finds_who_can_be_solved_for():
    assert not is_isolated(0, [0b000111, 0b111000])
    assert is_isolated(3, [0b0111, 0b1111])
    assert is_isolated(3, [0b00111, 0b11111])  # by site 4, which knows its own update
    assert all(is_isolated(site, map(bitmap_of, combinations(range(4), 3))) for site in range(4))


def test_candidates_are_the_exact_weighted_mean_on_the_grid():
    dice, charter = np.random.default_rng(0), Charter(model={}, training={}, weight_count=50)
    units = np.append(dice.integers(-(2**20), 2**20, 49), 2**23 - 1)
    sums = {
        0: np.append(dice.integers(-36, 37, 49), 36),
        1: np.append(dice.integers(-48, 49, 49), 48),
        2: None,
    }
    parent = (units / 2**16).astype(np.float32)
    models = rules.candidates(charter.quantum, parent, [0b111, 0b1111000, 0b111 << 7], sums, [65535, 7, 9])
    for model, quarters in zip(models, STEP_QUARTERS, strict=True):
        for i, weight in enumerate(model):
            mean = Fraction(int(65535 * sums[0][i] + 7 * sums[1][i]), 65535 * 3 + 7 * 4)
            exact = int(units[i]) + floor(mean * charter.quantum * quarters / 4 + Fraction(1, 2))
            assert float(weight) * 2**16 == min(exact, 2**23 - 1)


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
