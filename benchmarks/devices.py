"""Light devices against plain averaging: what a device pays, and how much poison the gateway catches.

    python benchmarks/devices.py DATA [--seeds 0 1 2 3 4] [--rounds 10] [--only cost|poison]

DATA holds iot-23/ and zeek/. The screen's limits were set on seeds 100 and 101, with validation flows.

Each IoT-23 capture is an honest device, and three more devices poison copies of the two captures richest in
attacks. The gateway carries their traffic, so it trains on every tenth of their training flows and validates
on their validation flows. It federates with two ordinary sites, through the gate.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from unittest.mock import patch
from wsgiref.types import StartResponse, WSGIEnvironment

import numpy as np

from tocsin_cli.bench.rounds import SimulatedFederation
from tocsin_cli.bench.scenario import Scenario, build_scenario
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_detector.evaluation.metrics import Evaluation
from tocsin_detector.evaluation.samples import evaluate
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import TrainingSettings
from tocsin_detector.training.local import train
from tocsin_detector.training.samples import Samples
from tocsin_ledger.terms import Terms
from tocsin_node.attacks import AttackSetting
from tocsin_node.attacks.learner import attack_of
from tocsin_node.devices.device import Device, post
from tocsin_node.devices.enrolment import FIRST_TRUST, DevicePass, Enrolment
from tocsin_node.devices.gateway import Gateway
from tocsin_node.devices.screening import Screen
from tocsin_node.devices.server import listening, serving_devices
from tocsin_node.learning.fixed_traffic import SiteData
from tocsin_node.learning.learner import Learner
from tocsin_node.learning.view import RoundView

LOOPBACK = "127.0.0.1"
ORDINARY_SITES = ("CTU-Normal-40-day1", "CTU-Normal-43-day1")
MIXES = (
    ("label-flip", "scale", "backdoor"),
    ("hide-class", "noise", "free-ride"),
    ("sign-flip", "alie", "sleeper"),
)
HONEST = "honest"
COST_ROUNDS = 150


class SimulatedGateway(Learner):
    """Without a `tally` it averages plainly. With one it screens, and counts by kind: [kept, dropped]."""

    def __init__(
        self, scenario: Scenario, devices: list[SiteData], tally: dict[str, list[int]] | None
    ) -> None:
        site = scenario.sites[0]
        super().__init__(scenario.charter, site.training, site.validation, site.seed)
        self.scenario, self.tally = scenario, tally
        self.devices = {device.name: device.learner(scenario.charter) for device in devices}
        self.trust = dict.fromkeys(self.devices, FIRST_TRUST)

    def propose(self, view: RoundView, weights: Floats) -> Floats:
        own, scenario = super().propose(view, weights), self.scenario
        changes = {name: device.propose(view, weights) for name, device in self.devices.items()}
        if self.tally is None:
            return np.mean([own, *changes.values()], axis=0)
        site = scenario.sites[0]
        screen = Screen(
            scenario.spec, weights, own, site.validation, scenario.charter.reach, site.seed + view.number
        )
        rulings = {name: screen.rule(change, self.trust[name]) for name, change in changes.items()}
        for name, ruling in rulings.items():
            attack = attack_of(self.devices[name], view)
            kind = attack.setting.kind if attack else HONEST
            self.tally[kind][ruling.fault is not None] += 1
            self.trust[name] = ruling.trust
        return screen.mean(changes, rulings)


def cast(data: Path, seed: int, rounds: int) -> tuple[Scenario, list[SiteData]]:
    """The gateway with the ordinary sites, and the honest devices."""
    captures = sorted(data.glob("iot-23/CTU-*"))
    ordinary = [path for name in ORDINARY_SITES for path in data.glob(f"zeek/{name}.*")]
    scenario = build_scenario(ScenarioOptions(data=(*captures, *ordinary), seed=seed, rounds=rounds))
    devices = [site for site in scenario.sites if site.name not in ORDINARY_SITES]
    gateway = SiteData(
        "gateway",
        seed + 7,
        None,
        Samples.concatenate([device.training[::10] for device in devices]),
        Samples.concatenate([device.validation for device in devices]),
        Samples.concatenate([device.test for device in devices]),
    )
    others = [site for site in scenario.sites if site.name in ORDINARY_SITES]
    return replace(scenario, sites=[gateway, *others]), devices


def poisoners(devices: list[SiteData], kinds: Iterable[str], seed: int) -> list[SiteData]:
    richest = sorted(devices, key=lambda device: -np.count_nonzero(device.training.targets))
    found = []
    for place, kind in enumerate(kinds):
        source = richest[(place + seed) % 2]
        family = Counter(source.training.families[source.training.targets != 0]).most_common(1)[0][0]
        attack = AttackSetting(kind=kind, family=str(family))
        found.append(replace(source, name=kind, seed=source.seed + place + 1, attack=attack))
    return found


def play(scenario: Scenario, devices: list[SiteData], tally: dict[str, list[int]] | None) -> Evaluation:
    federation = SimulatedFederation(scenario)
    federation.learners[0] = SimulatedGateway(scenario, devices, tally)
    for number in range(1, scenario.options.rounds + 1):
        federation.play(number)
    return evaluate(scenario.spec, federation.weights, scenario.sites[0].test)


def poison(data: Path, seeds: list[int], rounds: int) -> None:
    tallies: list[dict[str, list[int]]] = [defaultdict(lambda: [0, 0]) for _ in MIXES]
    models = defaultdict(list)
    for seed in seeds:
        scenario, honest = cast(data, seed, rounds)
        for kinds, tally in zip(MIXES, tallies, strict=True):
            devices = honest + poisoners(honest, kinds, seed)
            screened = play(scenario, devices, tally)
            if kinds is MIXES[0]:
                models["Screened"].append(screened)
                models["Plain averaging"].append(play(scenario, devices, None))

    def share(*counts: list[int]) -> str:
        kept, dropped = np.sum(counts, axis=0)
        return f"{dropped / max(kept + dropped, 1):.1%} ({dropped} of {kept + dropped})"

    print("| Attack | Poisoned updates caught | Honest ones dropped in the same runs |\n|---|---|---|")
    for kinds, tally in zip(MIXES, tallies, strict=True):
        for kind in kinds:
            print(f"| `{kind}` | {share(tally[kind])} | {share(tally[HONEST])} |")
    caught = [counts for tally in tallies for kind, counts in tally.items() if kind != HONEST]
    print(f"| All | {share(*caught)} | {share(*(tally[HONEST] for tally in tallies))} |\n")
    print(f"| Gateway, with {', '.join(MIXES[0])} | Recall | Worst seed | False alarms | Worst seed |")
    print("|---" * 5 + "|")
    for name, runs in models.items():
        recalls, alarms = np.array([(run.recall, run.false_alarm_rate) for run in runs]).T
        figures = (recalls.mean(), recalls.min(), alarms.mean(), alarms.max())
        print(f"| {name} | {' | '.join(f'{figure:.2%}' for figure in figures)} |")


def bytes_moved(work: Callable[[], object]) -> int:
    """Both ways, HTTP's headers included."""
    sizes, send, begin = [], HTTPConnection.send, HTTPResponse.begin

    def counted_send(connection: HTTPConnection, data: bytes) -> None:
        sizes.append(len(data))
        send(connection, data)

    def counted_begin(response: HTTPResponse) -> None:
        begin(response)
        lines = [f"HTTP/1.1 {response.status} {response.reason}", *map(": ".join, response.getheaders()), ""]
        sizes.append(sum(len(line) + 2 for line in lines) + (response.length or 0))

    with (
        patch.object(HTTPConnection, "send", counted_send),
        patch.object(HTTPResponse, "begin", counted_begin),
    ):
        work()
    return sum(sizes)


def cost(data: Path) -> None:
    """The plain device fetches and sends bare float32 over the same HTTP, and knows its settings already."""
    scenario, devices = cast(data, 0, 1)
    spec, weights, samples = scenario.spec, scenario.weights, devices[0].training
    settings = TrainingSettings.model_validate(scenario.charter.training)

    def bare(environ: WSGIEnvironment, start: StartResponse) -> list[bytes]:
        body = b"" if environ["wsgi.input"].read() else weights.tobytes()
        start("200 OK", [("Content-Length", str(len(body)))])
        return [body]

    with tempfile.TemporaryDirectory() as folder:
        enrolment = Enrolment(Path(folder))
        enrolment.enrol("camera", key := enrolment.new_key("camera"))
        gateway = Gateway(enrolment, scenario.charter, lambda: scenario.sites[0].validation, 60)
        with serving_devices(gateway, LOOPBACK, 0) as port, listening(bare, LOOPBACK, 0, 2**23) as bare_port:
            device = Device(DevicePass(name="camera", host=LOOPBACK, port=port, key=key), lambda _: samples)

            def plain() -> None:
                model = np.frombuffer(post(LOOPBACK, bare_port, "camera", b""), np.float32).copy()
                post(
                    LOOPBACK,
                    bare_port,
                    "camera",
                    (train(spec, model, samples, settings, 0) - model).tobytes(),
                )

            works: dict[str, Callable[[], object]] = {"plain": plain, "ours": device.step}
            seconds = defaultdict(list)
            for number in range(COST_ROUNDS):
                gateway.gather(number, weights, 0, Terms(3, 300, 0, 0))
                for name in sorted(works, reverse=number % 2 == 0):
                    began = time.thread_time()
                    works[name]()
                    seconds[name].append(time.thread_time() - began)
            gateway.gather(COST_ROUNDS, weights, 0, Terms(3, 300, 0, 0))
            sizes = [bytes_moved(work) for work in works.values()]
    times = [1000 * statistics.median(seconds[name]) for name in works]
    print("| A device's round | Plain averaging | Through a gateway | Extra |\n|---|---|---|---|")
    print(f"| CPU time, median | {times[0]:.1f} ms | {times[1]:.1f} ms | {times[1] / times[0] - 1:.1%} |")
    print(f"| Bytes, both ways | {sizes[0]:,} | {sizes[1]:,} | {sizes[1] / sizes[0] - 1:.1%} |\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--only", choices=("cost", "poison"))
    arguments = parser.parse_args()
    if arguments.only != "poison":
        cost(arguments.data)
    if arguments.only != "cost":
        poison(arguments.data, arguments.seeds, arguments.rounds)


if __name__ == "__main__":
    main()
