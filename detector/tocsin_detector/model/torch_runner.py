"""Runs an architecture on a flat vector of weights."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from tocsin_detector.architectures import find_architecture
from tocsin_detector.errors import DetectorError
from tocsin_detector.features import layout_of
from tocsin_detector.model.weights import Floats, on_grid
from tocsin_detector.spec import ModelSpec

_BATCH = 1024
"""Windows in one pass: small enough that the activations stay in the processor's cache."""

_generator_lock = threading.RLock()


class Network:
    """A module whose parameters and gradients are views of two flat vectors."""

    def __init__(self, spec: ModelSpec, seed: int = 0) -> None:
        # Sums split over threads round differently, and a seed must always give the same bytes.
        torch.set_num_threads(1)
        with seeded(seed):
            self.module = find_architecture(spec.architecture)(spec, layout_of(spec))
        parameters = list(self.module.parameters())
        if not parameters or len(self.module.state_dict()) != len(parameters):
            raise DetectorError(
                f"The architecture {spec.architecture!r} must keep all its state in parameters of its own, "
                "since only those are shared."
            )
        self.weights = nn.utils.parameters_to_vector(parameters).detach()
        self.gradient = torch.zeros_like(self.weights)
        start = 0
        for parameter in parameters:
            part = slice(start, start + parameter.numel())
            parameter.data = self.weights[part].view_as(parameter)
            parameter.grad = self.gradient[part].view_as(parameter)
            start = part.stop
        self.module.eval()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch's generator, which initialisers and dropout draw from, and restores it afterwards."""
    with _generator_lock:
        state = torch.get_rng_state()
        torch.default_generator.manual_seed(seed % 2**63)
        try:
            yield
        finally:
            torch.set_rng_state(state)


@functools.lru_cache(maxsize=32)
def _kept(spec: ModelSpec, thread: int) -> Network:
    return Network(spec)


def network_with(spec: ModelSpec, weights: Floats) -> Network:
    """This thread's network for the spec, holding these weights until the next call."""
    network = _kept(spec, threading.get_ident())
    if weights.shape != network.weights.shape:
        raise DetectorError(
            f"The model has {weights.size} weights, but its architecture takes {len(network.weights)}."
        )
    network.weights.numpy()[:] = weights
    return network


def initial_weights(spec: ModelSpec, seed: int) -> Floats:
    return on_grid(Network(spec, seed).weights.numpy())


def weight_count(spec: ModelSpec) -> int:
    return len(_kept(spec, threading.get_ident()).weights)


def log_probabilities(spec: ModelSpec, weights: Floats, inputs: Floats) -> Floats:
    module = network_with(spec, weights).module
    result = np.empty((len(inputs), len(spec.classes)), np.float32)
    with torch.inference_mode():
        for start in range(0, len(inputs), _BATCH):
            part = slice(start, start + _BATCH)
            result[part] = module(torch.from_numpy(inputs[part])).log_softmax(dim=1).numpy()
    return result


def probabilities(spec: ModelSpec, weights: Floats, inputs: Floats) -> Floats:
    return np.exp(log_probabilities(spec, weights, inputs))
