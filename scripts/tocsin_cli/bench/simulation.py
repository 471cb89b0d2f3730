"""Runs one scenario under one defence, measures each round, and writes the records."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from tocsin_cli.bench.report.records import Row, Run, RunSettings, SiteResult, check_free, write_run
from tocsin_cli.bench.runs import State, rounds_of
from tocsin_cli.bench.scenario import Scenario
from tocsin_detector.evaluation.metrics import Evaluation
from tocsin_detector.evaluation.samples import evaluate, predict
from tocsin_detector.model.file import save_model
from tocsin_detector.model.weights import Floats, model_hash
from tocsin_ledger.terms import TRUST_SCALE, Verdict, sites_of
from tocsin_node.attacks.poisoning import triggered

_MEASURES = ("recall", "false_alarm_rate", "accuracy", "macro_f1")


def settings_of(scenario: Scenario, defence: str) -> RunSettings:
    sites, attackers = len(scenario.sites), len(scenario.sites) - len(scenario.honest)
    options = replace(scenario.options, sites=sites, attackers=attackers)
    return RunSettings(options=options, defence=defence, charter=scenario.charter.model_dump(mode="json"))


def simulate(
    scenario: Scenario, defence: str, directory: Path, show: Callable[[Row], None] = lambda row: None
) -> Run:
    settings, states = settings_of(scenario, defence), rounds_of(scenario, defence)
    check_free(directory, settings)
    recorder = _Recorder(scenario)
    for number, state in enumerate(states, 1):
        show(recorder.add(number, state))
    final, lone = recorder.measures[-1], len(state.models) == 1
    honest = [number for number, site in enumerate(scenario.sites) if site.attack is None]
    run = Run.model_validate(
        final
        | {
            "rounds": scenario.options.rounds,
            "model_hash": model_hash(state.models[0]) if lone else None,
            "sites": recorder.sites,
            "backdoor_success": _mean(_backdoor_success(scenario, model) for model in state.models),
            "curious_cosine": state.leakage.worst_cosine(honest) if state.leakage else None,
            "synthetic": scenario.synthetic,
            "recall_by_round": [each["recall"] for each in recorder.measures],
            "false_alarms_by_round": [each["false_alarm_rate"] for each in recorder.measures],
            "settings": settings,
        }
    )
    write_run(directory, run, recorder.tables)
    if lone:
        save_model(directory / "model.safetensors", scenario.spec, state.models[0])
    return run


class _Recorder:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.sites = [SiteResult(name=site.name, attacker=site.attack is not None) for site in scenario.sites]
        self.measures: list[dict[str, float | None]] = []
        self.tables: dict[str, list[Row]] = {"rounds": [], "sites": [], "classes": []}
        self._models: Sequence[Floats] = ()
        self._whole: list[Evaluation] = []
        self._at_home: dict[int, Evaluation] = {}

    def add(self, number: int, state: State) -> Row:
        if not self._models or state.models[0] is not self._models[0]:
            self._evaluate(state.models)
        self.measures.append(_measures(self._whole))
        row: dict[str, str | float | None] = {"round": number, **self.measures[-1]}
        places: dict[int, Row] = {}
        if outcome := state.played:
            row |= {v.name.lower(): list(outcome.verdicts).count(v) for v in Verdict if v != Verdict.SKIPPED}
            row |= {"step": outcome.step, "excluded": sum(each.excluded for each in state.standings)}
            for index, cohort in enumerate(outcome.cohorts):
                place: Row = {"cohort": index, "verdict": Verdict(outcome.verdicts[index]).name.lower()}
                places |= dict.fromkeys(sites_of(cohort), place)
        self.tables["rounds"].append(row)
        self._add_sites(number, state, places)
        self._add_classes(number)
        return row

    def _evaluate(self, models: Sequence[Floats]) -> None:
        scenario, self._models = self._scenario, models
        self._whole = [scenario.evaluate(model) for model in models]
        honest = [(number, site) for number, site in enumerate(scenario.sites) if site.attack is None]
        self._at_home = {
            number: evaluate(scenario.spec, models[place % len(models)], site.test)
            for place, (number, site) in enumerate(honest)
            if len(site.test)
        }

    def _add_sites(self, number: int, state: State, places: dict[int, Row]) -> None:
        for site, result in enumerate(self.sites):
            if state.standings:
                result.trust = state.standings[site].trust / TRUST_SCALE
                result.excluded = state.standings[site].excluded
            if result.excluded:
                result.first_exclusion = result.first_exclusion or number
            if site in state.attacking:
                result.first_attack = result.first_attack or number
            standing = result.model_dump(include={"name", "attacker", "trust", "excluded"})
            measures = _measures([self._at_home[site]] if site in self._at_home else [])
            self.tables["sites"].append(
                {"round": number, "site": site, **standing, **places.get(site, {}), **measures}
            )

    def _add_classes(self, number: int) -> None:
        for name, first in self._whole[0].classes.items():
            results = [each.classes[name] for each in self._whole]
            scores = {key: _mean(getattr(r, key) for r in results) for key in ("precision", "recall", "f1")}
            self.tables["classes"].append(
                {"round": number, "kind": "class", "name": name, "flows": first.flows, **scores}
            )
        for name, family in self._whole[0].families.items():
            flagged = _mean(each.families[name].flagged for each in self._whole)
            self.tables["classes"].append(
                {"round": number, "kind": "family", "name": name, "flows": family.flows, "flagged": flagged}
            )


def _measures(evaluations: Sequence[Evaluation]) -> dict[str, float | None]:
    return {key: _mean(getattr(each, key) for each in evaluations) for key in _MEASURES}


def _mean(values: Iterable[float | None]) -> float | None:
    given = [value for value in values if value is not None]
    return fmean(given) if given else None


def _backdoor_success(scenario: Scenario, weights: Floats) -> float | None:
    attacks = scenario.test[scenario.test.targets != 0]
    if not len(attacks):
        return None
    marked = replace(attacks, inputs=triggered(scenario.spec, attacks.inputs))
    return float(np.mean(predict(scenario.spec, weights, marked) == 0))
