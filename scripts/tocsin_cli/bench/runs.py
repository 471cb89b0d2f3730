"""Each `--defence` as a sequence of rounds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tocsin_cli.bench.defences import DEFENCES, Defence
from tocsin_cli.bench.leakage import Leakage
from tocsin_cli.bench.rounds import PlayedRound, SimulatedFederation
from tocsin_cli.bench.scenario import Scenario
from tocsin_cli.errors import CliError
from tocsin_detector.model.weights import Floats, on_grid
from tocsin_detector.spec import TrainingSettings
from tocsin_detector.training.local import train
from tocsin_detector.training.samples import Samples
from tocsin_ledger.rules import WEIGHT_SCALE, Standing, newcomer
from tocsin_ledger.terms import sites_of
from tocsin_node.attacks.learner import attack_of
from tocsin_node.attacks.loading import find_class
from tocsin_node.learning.learner import Learner
from tocsin_node.learning.view import RoundView

TOCSIN, LOCAL, POOLED = "tocsin", "local", "pooled"


@dataclass(frozen=True)
class State:
    """Where a federation stands after a round. Only Tocsin has the last four."""

    models: Sequence[Floats]
    """One, or under `local` one for each honest site."""
    attacking: Sequence[int] = ()
    standings: Sequence[Standing] = field(default=())
    played: PlayedRound | None = None
    in_use: Sequence[Floats | None] = ()
    """The model that each site detects with."""
    leakage: Leakage | None = None


def rounds_of(scenario: Scenario, defence: str) -> Iterator[State]:
    whole: dict[str, Callable[[Scenario], Iterator[State]]] = {TOCSIN: gated, LOCAL: _local, POOLED: _pooled}
    if defence != TOCSIN and scenario.charter.privacy:
        raise CliError(f"--epsilon is a setting of Tocsin's federations; the {defence} defence has none.")
    if defence in whole:
        return whole[defence](scenario)
    return _in_the_clear(scenario, find_class("defence", defence, DEFENCES, Defence, also=whole)(scenario))


def gated(
    scenario: Scenario,
    paused: Callable[[int], int] = lambda round: 0,
    gone: Callable[[int], int] = lambda round: 0,
) -> Iterator[State]:
    """`paused` gives the bitmap of the sites that sit a round out, and `gone` of those that are not members in it."""
    federation, leakage = SimulatedFederation(scenario), Leakage(len(scenario.sites), len(scenario.weights))
    for number in _numbers(scenario):
        played = federation.play(number, paused(number), gone(number))
        for cohort in played.cohorts:
            sites = sites_of(cohort)
            leakage.add(
                cohort, [played.updates[site] for site in sites], [played.true[site] for site in sites]
            )
        yield State(
            [federation.weights], played.attacking, federation.standings, played, federation.in_use, leakage
        )


def _in_the_clear(scenario: Scenario, defence: Defence) -> Iterator[State]:
    learners = [site.learner(scenario.charter) for site in scenario.sites]
    weights, standings = scenario.weights, [newcomer()] * len(learners)
    for number in _numbers(scenario):
        pairs = [(each, RoundView(number, site, [], standings)) for site, each in enumerate(learners)]
        updates = np.stack([_sent(scenario, learner, view, weights) for learner, view in pairs])
        change = np.asarray(defence.aggregate(updates, weights.copy(), number))
        if change.shape != weights.shape or not np.isfinite(change).all():
            raise CliError(f"The defence must give one finite number for each of the {len(weights)} weights.")
        weights = on_grid(weights + change)
        yield State([weights], [view.site for learner, view in pairs if attack_of(learner, view)])


def _sent(scenario: Scenario, learner: Learner, view: RoundView, weights: Floats) -> Floats:
    """What training gives or the attacker forges, or what the levels are worth if the attack is on those."""
    if attack := attack_of(learner, view):
        proposal = learner.propose(view, weights)
        level = scenario.charter.quantum / WEIGHT_SCALE
        levels = np.rint(proposal / level).astype(np.int64)
        tampered = attack.tamper(levels.copy(), scenario.charter.packing)
        return np.where(tampered == levels, proposal, tampered * level).astype(np.float32)
    return learner.trained(view, weights)


def _local(scenario: Scenario) -> Iterator[State]:
    settings = TrainingSettings.model_validate(scenario.charter.training)
    models = [scenario.weights] * len(scenario.honest)
    for number in _numbers(scenario):
        models = [
            train(scenario.spec, model, site.training, settings, site.seed + number - 1)
            for model, site in zip(models, scenario.honest, strict=True)
        ]
        yield State(models)


def _pooled(scenario: Scenario) -> Iterator[State]:
    """The honest sites' flows in one place, with as many steps as they take between them."""
    settings = TrainingSettings.model_validate(scenario.charter.training)
    pooled, weights = Samples.concatenate([site.training for site in scenario.honest]), scenario.weights
    for number in _numbers(scenario):
        for site in scenario.honest:
            weights = train(scenario.spec, weights, pooled, settings, site.seed + number)
        yield State([weights])


def _numbers(scenario: Scenario) -> range:
    return range(1, scenario.options.rounds + 1)
