"""What scorers can tell from noise, and what a site does about harm that only it can see."""

from dataclasses import replace
from itertools import groupby, permutations

import numpy as np
import pytest

from tocsin_cli.bench.scenario import build_scenario
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_detector.model.torch_runner import network_with
from tocsin_detector.training.losses import entropies, false_pulls
from tocsin_detector.training.shares import STRESS, is_simulated, own_families, shares_of, stressing
from tocsin_ledger import rules
from tocsin_ledger.rules import Score
from tocsin_node.attacks import Attack, AttackSetting
from tocsin_node.learning.lies import Lies
from tocsin_node.learning.scoring import Trial
from tocsin_node.learning.validation import Validator
from tocsin_node.learning.view import RoundView

VIEW = RoundView(1, 0, [0b111], [rules.newcomer()] * 3)


@pytest.fixture(scope="module")
def scenario():
    return build_scenario(ScenarioOptions(sites=3, attackers=0))


def blames(scenario, total):
    reports = (
        site.learner(scenario.charter).score(VIEW, scenario.weights, {0: total}) for site in scenario.sites
    )
    return sum(rules.decode_report(report)[0].worse for report in reports)


@pytest.mark.parametrize("target", [0, 1])
def test_poison_far_shorter_than_the_noise_is_blamed_whichever_class_it_lies_about(scenario, target):
    charter, (liar, *_) = scenario.charter, scenario.sites
    honest = sum(site.learner(charter).update(VIEW, scenario.weights) for site in scenario.sites)
    pull = false_pulls(scenario.spec, scenario.weights, liar.validation)[target]
    poison = 0.15 * np.linalg.norm(honest) * pull / np.linalg.norm(pull)
    dither = np.random.default_rng(0).random(len(poison))
    assert (blames(scenario, honest), blames(scenario, honest + np.floor(poison + dither).astype(int))) == (
        0,
        3,
    )


def test_a_sum_that_loses_more_than_honest_ones_is_objected_to_long_before_it_is_blamed(scenario):
    site, weights = scenario.sites[0], scenario.weights
    # With drills alone, no objection can be on behalf of the scorer's own traffic.
    drills = site.validation[is_simulated(site.validation)]
    trial = Trial(scenario.spec, drills, weights, Lies(scenario.charter, scenario.spec, drills, weights))
    noise = trial.lies.upright(np.random.default_rng(0).normal(size=len(weights)))
    scores = [trial.of_cohort(np.float32(size) * noise, 3) for size in np.geomspace(0.005, 0.5, 25)]
    said = [marks for marks, _ in groupby((score.flagged, score.worse) for score in scores)]
    assert said == [(False, False), (True, False), (True, True)]


def test_a_flow_that_is_drawn_twice_counts_twice_and_keeps_its_own_label(scenario):
    flows = scenario.sites[0].validation[np.random.default_rng(0).integers(50, size=400)]
    flows = replace(flows, targets=np.arange(len(flows)) % 2)
    measured = Validator(scenario.spec, flows).measure(scenario.weights).entropies
    assert measured == pytest.approx(entropies(scenario.spec, scenario.weights, flows), abs=1e-4)


def test_an_attacker_need_not_train_as_the_charter_says(scenario, monkeypatch):
    def length():
        liar = replace(scenario.sites[0], attack=AttackSetting(kind="blind")).learner(scenario.charter)
        return np.linalg.norm(liar.propose(VIEW, scenario.weights))

    usual = length()
    monkeypatch.setattr(Attack, "training", lambda _, settings: settings.model_copy(update={"steps": 1}))
    assert length() < usual / 2


def test_whatever_an_honest_site_is_given_to_send_does_not_lean(scenario):
    site, level = scenario.sites[0], scenario.charter.quantum / rules.WEIGHT_SCALE
    lies = Lies(scenario.charter, scenario.spec, scenario.sites[1].validation, scenario.weights)
    liar = replace(site, attack=AttackSetting(kind="blind")).learner(scenario.charter)
    poison = liar.propose(VIEW, scenario.weights)
    leans = [
        lies.lean(level * learner.quantise(VIEW, scenario.weights, poison))
        for learner in (site.learner(scenario.charter), liar)
    ]
    assert leans[0] < 1 < leans[1]


def test_a_site_teaches_again_what_the_shared_model_has_lost_of_its_own(scenario):
    site = scenario.sites[0]
    family = next(name for name in own_families(site.validation) if name != "benign")
    good = scenario.alone(site, 3)
    hider = replace(site, attack=AttackSetting(kind="hide-class", family=family)).learner(scenario.charter)
    poisoned = good + hider.propose(VIEW, good)
    validator = Validator(scenario.spec, site.validation[own_families(site.validation)[family]])

    def missed(in_use):
        change = site.learner(scenario.charter).trained(replace(VIEW, in_use=in_use), poisoned)
        return validator.measure(poisoned + change).errors[0]

    assert missed(good) < 0.8 * missed(None)


def test_stressed_families_get_their_part_of_the_draws(scenario):
    flows = scenario.sites[0].training
    name, rows = list(own_families(flows).items())[-1]
    plain, stressed = shares_of(flows), stressing(flows, [name, "not among them"])
    assert stressed.sum() == pytest.approx(1)
    assert stressed[rows].sum() == pytest.approx(STRESS + (1 - STRESS) * plain[rows].sum())
    assert stressing(flows, ["not among them"]) is plain


def test_a_model_that_judges_as_well_but_swaps_the_names_of_kinds_is_refused(scenario):
    network = network_with(scenario.spec, scenario.weights)
    for parameter in network.module.naming.parameters():
        parameter.data.copy_(parameter.data.roll(1, dims=0))
    swapped, learner = network.weights.numpy().copy(), scenario.sites[0].learner(scenario.charter)
    ballots = (learner.vote(VIEW, a, [b]) for a, b in permutations([scenario.weights, swapped]))
    assert [rules.decode_ballot(ballot) for ballot in ballots] == [[Score(0, 0, worse=True)], [Score(0, 0)]]
