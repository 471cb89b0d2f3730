"""What a site sends and reports, honest or not."""

from dataclasses import replace

import numpy as np
import pytest

from tocsin_cli.scenario import build_scenario
from tocsin_cli.scenario_options import ScenarioOptions
from tocsin_ledger import rules
from tocsin_ledger.privacy import Privacy
from tocsin_node.attacks import ATTACKS, AttackSetting
from tocsin_node.learner import BudgetSpent, RoundView
from tocsin_node.noise import gaussian

VIEW = RoundView(1, 0, [0b111, 0b111000], [rules.newcomer()] * 6, [])


@pytest.fixture(scope="module")
def scenario():
    return build_scenario(ScenarioOptions(sites=3, attackers=0, model="mlp"))


def learner(scenario, site=0, attack=None, **charter):
    return replace(scenario.sites[site], attack=attack).learner(scenario.charter.model_copy(update=charter))


def sent(scenario, each, view=VIEW):
    """The true update, and the update as sent."""
    true = each.shortened(each.propose(view, scenario.weights))
    return true, each.update(view, scenario.weights) * scenario.charter.quantum / 2**16


def test_a_restarted_site_sends_the_same_update_but_a_new_round_has_new_noise(scenario):
    first = learner(scenario).update(VIEW, scenario.weights)
    assert (learner(scenario).update(VIEW, scenario.weights) == first).all()
    assert np.corrcoef(learner(scenario).update(replace(VIEW, number=2), scenario.weights), first)[0, 1] < 0.2


def test_an_update_is_hidden_in_noise_and_more_so_while_its_site_is_isolated(scenario):
    for rosters, times in (([], 4), ([0b110], 5)):
        true, update = sent(scenario, learner(scenario), replace(VIEW, opened_rosters=rosters))
        assert np.linalg.norm(update - true) / np.linalg.norm(true) == pytest.approx(times, rel=0.08)


def test_rounding_has_no_bias(scenario):
    true, update = sent(scenario, learner(scenario, noise=0))
    assert update @ true / (true @ true) == pytest.approx(1, abs=0.04)


def test_private_updates_have_fresh_noise_of_the_accountant_s_size_and_stop_at_the_budget(scenario):
    privacy = Privacy(epsilon=4000, rounds=2)
    each = learner(scenario, privacy=privacy)
    (true, first), (_, second) = sent(scenario, each), sent(scenario, each)
    sensitivity = 2 * scenario.charter.reach * np.sqrt(len(true))
    assert (first - true).std() == pytest.approx(sensitivity * privacy.noise_multiplier, rel=0.08)
    assert abs(np.corrcoef(first - true, second - true)[0, 1]) < 0.1
    with pytest.raises(BudgetSpent):
        each.update(replace(VIEW, number=3), scenario.weights)


def test_noise_is_standard_normal():
    values = gaussian(b"key", 200_000)
    assert (values.mean(), values.std(), (abs(values) > 1.96).mean()) == pytest.approx(
        (0, 1, 0.05), abs=0.006
    )


def test_honest_sums_score_as_gains_and_their_reverse_as_losses(scenario):
    view = replace(VIEW, opened_rosters=[1, 2, 4])  # all isolated, so the noise is at its most
    total = sum(
        learner(scenario, site).update(replace(view, site=site), scenario.weights) for site in range(3)
    )
    good, bad = rules.decode_report(learner(scenario).score(view, scenario.weights, {0: total, 1: -total}))
    assert not good.flagged and good.total < 0 < bad.total
    assert good.benign_margin + good.attack_margin < 0 < bad.benign_margin + bad.attack_margin


def test_sums_out_of_range_or_too_long_are_flagged(scenario):
    sums = {0: None, 1: np.full(len(scenario.weights), scenario.charter.packing.limit)}
    assert all(
        score.flagged for score in rules.decode_report(learner(scenario).score(VIEW, scenario.weights, sums))
    )


def test_a_site_abstains_on_flows_that_it_lacks(scenario):
    site, models = scenario.sites[0], [scenario.weights] * rules.STEPS
    for kept, expected in ((site.validation.targets == 0, (0, None)), (slice(0), (None, None))):
        each = replace(site, validation=site.validation[kept]).learner(scenario.charter)
        assert {
            (s.benign, s.attack) for s in rules.decode_ballot(each.vote(VIEW, scenario.weights, models))
        } == {expected}
        assert (
            len(each.score(VIEW, scenario.weights, {0: np.zeros(len(scenario.weights), int)}))
            == 2 * rules.SCORE_BYTES
        )


@pytest.mark.parametrize("kind", ATTACKS)
def test_each_attack_changes_what_is_sent(scenario, kind):
    training, view = scenario.sites[0].training, replace(VIEW, number=10)
    setting = AttackSetting(kind=kind, family=str(training.families[training.targets != 0][0]))
    honest = learner(scenario).propose(view, scenario.weights)
    forged = learner(scenario, attack=setting).propose(view, scenario.weights)
    assert np.linalg.norm(forged - honest) > 0.1 * np.linalg.norm(honest)


def test_a_sleeper_is_honest_until_trusted(scenario):
    sleeper, honest = learner(scenario, attack=AttackSetting(kind="sleeper")), learner(scenario)
    assert (sleeper.update(VIEW, scenario.weights) == honest.update(VIEW, scenario.weights)).all()
    assert sleeper.attacking(replace(VIEW, standings=[rules.Standing(trust=9_500)])) and sleeper.attacking(
        VIEW
    )


def test_a_liar_praises_its_colluders_cohorts_and_damns_the_rest(scenario):
    liar = learner(scenario, attack=AttackSetting(kind="noise", lie=True))
    own, other = rules.decode_report(liar.score(VIEW, scenario.weights, {0: None, 1: None}))
    assert own.total < -8 and other.total > 8
