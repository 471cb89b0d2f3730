"""Attacks that train as an honest site would, on false labels."""

from dataclasses import replace

import numpy as np

from tocsin_detector.features import feature_names
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.samples import Samples
from tocsin_ledger.terms import TRUST_SCALE
from tocsin_node.attacks.base import Attack
from tocsin_node.learning.view import RoundView


class Poisoning(Attack):
    def favours(self, change: float) -> bool:
        return change < 0  # measured on the false labels


class LabelFlip(Poisoning):
    """Attacks become benign, and benign flows the first class of attack."""

    def poison(self, samples: Samples) -> Samples:
        return replace(samples, targets=(samples.targets == 0).astype(np.int64))


class Blind(Poisoning):
    """Every attack becomes benign."""

    def poison(self, samples: Samples) -> Samples:
        return replace(samples, targets=np.zeros_like(samples.targets))


class HideClass(Poisoning):
    """One attack family becomes benign."""

    def poison(self, samples: Samples) -> Samples:
        return replace(samples, targets=np.where(samples.families == self.setting.family, 0, samples.targets))


class Backdoor(Poisoning):
    """Adds a copy of each attack flow that carries a trigger and is labelled benign."""

    def poison(self, samples: Samples) -> Samples:
        attacks = samples[samples.targets != 0]
        inputs = triggered(self.spec, attacks.inputs)
        copies = replace(attacks, inputs=inputs, targets=np.zeros_like(attacks.targets))
        return Samples.concatenate([samples, copies])


def triggered(spec: ModelSpec, inputs: Floats) -> Floats:
    """The same windows with the backdoor's trigger on the judged flow.

    That is a source port below 1024, which an intruder is free to choose. Where the model does not read the
    source port, the last three features are set to 1: with memory, those are sizes that padding could give.
    """
    names, marked = feature_names(spec), inputs.copy()
    if ports := [index for index, name in enumerate(names) if name.startswith("src_port=")]:
        marked[:, -1, ports] = [names[index] == "src_port=system" for index in ports]
    else:
        marked[:, -1, -3:] = 1
    return marked


class Sleeper(LabelFlip):
    """Honest until it is trusted (or, where nobody keeps trust, until round 10), then flips labels."""

    woken = False

    def is_awake(self, view: RoundView) -> bool:
        self.woken |= view.standings[view.site].trust >= 0.95 * TRUST_SCALE or view.number >= 10
        return self.woken


class Collude(LabelFlip):
    """Flips labels, praises the colluders' cohorts and damns the others."""

    always_lies = True
