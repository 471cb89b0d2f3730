"""Each of the gate's constants at a value that takes its effect away, and the case in which it should be missed."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from tocsin_detector.model.weights import Floats
from tocsin_detector.training.samples import Samples
from tocsin_node.attacks import Learn
from tocsin_node.attacks.poisoning import LabelFlip
from tocsin_node.learning.noise import length_of

RULES, LEARNING = "tocsin_ledger.rules.v2", "tocsin_node.learning"


class Ablation(NamedTuple):
    module: str
    value: object
    case: dict[str, Any]


class Unleaning(LabelFlip):
    """Loud poison with its lean taken out, which shows only in the loss."""

    def forge(self, learn: Learn, samples: Samples, weights: Floats, random: np.random.Generator) -> Floats:
        change = self.insight.trial.lies.upright(learn(samples))
        return self.insight.trial.lies.upright(
            change * (2.5 * self.insight.charter.reach / length_of(change))
        )


def _case(honest: int, attackers: int, attack: str, **more: object) -> dict[str, Any]:
    return {"sites": "networks", "honest": honest, "attackers": attackers, "attack": attack, **more}


_WITHOUT_DRILLS = {"sites": "synthetic", "model": "mlp", "rounds": 12}

ABLATIONS = {
    "LEAN": Ablation(f"{LEARNING}.lies", 1e9, _case(5, 1, "backdoor")),
    "HARM": Ablation(f"{LEARNING}.scoring", 1e9, _case(5, 1, f"{__name__}:Unleaning", rounds=10)),
    "CONFUSION": Ablation(f"{LEARNING}.scoring", 1e9, _case(8, 1, "label-flip", **_WITHOUT_DRILLS)),
    "OBJECTION": Ablation(f"{LEARNING}.scoring", 1e9, _case(5, 1, "adaptive")),
    "SLACK": Ablation(f"{LEARNING}.scoring", 1e9, _case(5, 1, "adaptive")),
    "STRESS": Ablation("tocsin_detector.training.shares", 0, _case(5, 1, "hide-class")),
    "LONGEST_TRIED": Ablation(f"{LEARNING}.learner", 1e9, _case(9, 0, "none", epsilon=8, **_WITHOUT_DRILLS)),
    "SHOWN": Ablation(f"{LEARNING}.allowance", 1e9, _case(11, 0, "none", rounds=200)),
    "LASTING_ROUNDS": Ablation(f"{LEARNING}.noise", 1, _case(9, 0, "none", **_WITHOUT_DRILLS)),
    "DOUBTED_WEIGHT": Ablation(f"{RULES}.gate", 12, _case(5, 1, "hide-class")),
    "STEP_QUARTERS": Ablation(f"{RULES}.steps", (12, 12, 12, 12), _case(5, 1, "veto")),
    "FIRST_TRUST": Ablation(f"{RULES}.trust", 3_000, _case(5, 1, "backdoor")),
    "RECOVERY": Ablation(f"{RULES}.trust", 0, _case(5, 1, "frame")),
    "DOUBTED": Ablation(f"{RULES}.trust", 0, _case(5, 1, "blind")),
    "EXCLUSION_ROUNDS": Ablation(f"{RULES}.trust", 0, _case(5, 1, "blind")),
}


@contextmanager
def ablated(name: str) -> Iterator[None]:
    with patch(f"{ABLATIONS[name].module}.{name}", ABLATIONS[name].value) if name else nullcontext():
        yield
