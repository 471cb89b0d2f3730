"""What a gateway drops, on real updates from synthetic traffic."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tocsin_cli.bench.scenario import build_scenario
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_detector.training.samples import Samples
from tocsin_node.attacks import AttackSetting
from tocsin_node.devices.enrolment import FIRST_TRUST
from tocsin_node.devices.screening import DropReason, Screen
from tocsin_node.learning.view import RoundView

VIEW = RoundView(1, 0, [7], [])


@cache
def setting():
    """A gateway that carries three devices' traffic, and a model that it has trained for a while."""
    scenario = build_scenario(ScenarioOptions(sites=3, attackers=0))
    parts = {
        part: Samples.concatenate([getattr(site, part) for site in scenario.sites])
        for part in ("training", "validation")
    }
    gateway = replace(scenario.sites[0], **parts)
    weights = scenario.alone(gateway, 3)
    own = gateway.learner(scenario.charter).propose(VIEW, weights)
    screen = Screen(scenario.spec, weights, own, gateway.validation, scenario.charter.reach, 0)
    return scenario, weights, own, screen


def proposal(number, kind=None):
    scenario, weights, *_ = setting()
    site = scenario.sites[number]
    family = site.training.families[site.training.targets != 0][0]
    attack = kind and AttackSetting(kind=kind, family=str(family))
    return replace(site, attack=attack).learner(scenario.charter).propose(VIEW, weights)


def test_honest_updates_pass_and_earn_trust():
    rulings = [setting()[3].rule(proposal(number), FIRST_TRUST) for number in range(3)]
    assert all(ruling.fault is None and ruling.trust > FIRST_TRUST for ruling in rulings)


@pytest.mark.parametrize(
    "kind", ["label-flip", "hide-class", "sign-flip", "scale", "noise", "backdoor", "alie"]
)
def test_poison_is_dropped_and_costs_trust(kind):
    ruling = setting()[3].rule(proposal(1, kind), FIRST_TRUST)
    assert ruling.fault
    assert ruling.trust < FIRST_TRUST


def test_a_shift_too_small_for_the_other_checks_is_still_not_the_result_of_training():
    *_, own, screen = setting()
    assert screen.rule(own - 0.1 * abs(own), FIRST_TRUST).fault is DropReason.UNTRAINED


def test_an_empty_update_is_left_out_without_blame():
    *_, own, screen = setting()
    ruling = screen.rule(np.zeros_like(own), FIRST_TRUST)
    assert (ruling.fault, ruling.trust) == (DropReason.EMPTY, FIRST_TRUST)


def test_a_device_that_lost_its_trust_must_earn_it_back():
    *_, own, screen = setting()
    trust, faults = FIRST_TRUST, []
    for change in (own * 1e30, own + own.std(), own, own):
        ruling = screen.rule(change, trust)
        trust = ruling.trust
        faults.append(ruling.fault)
    assert faults == [DropReason.TOO_LONG, DropReason.LOPSIDED, DropReason.DISTRUSTED, None]


def test_a_long_update_counts_no_more_than_a_usual_one():
    scenario, weights, own, _ = setting()
    screen = Screen(scenario.spec, weights, own, scenario.sites[0].validation[:0], 1e-6, 0)
    ruling = screen.rule(2 * own, 1.0)
    assert ruling.fault is None
    assert np.allclose(screen.mean({"a": 2 * own}, {"a": ruling}), own)
