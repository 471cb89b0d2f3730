"""Tries a model on one file's labelled flows with the detector's own scorer."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.features import check_schema
from tocsin_detector.features.windows import Windower
from tocsin_detector.flows import Flows
from tocsin_detector.flows.batch import concatenate
from tocsin_detector.home import HomeNetwork
from tocsin_detector.measures import Outcome, count_outcomes
from tocsin_detector.model_file import Model
from tocsin_detector.samples import LONGEST_FAMILY, labelled_samples, targets_of
from tocsin_detector.scoring import Scorer
from tocsin_detector.weights import Floats

FLOWS_AT_ONCE = 200_000
"""Logs are not sorted. Up to this size a file is put in order of time as a whole, as it is for training."""
_WINDOWS_AT_ONCE = 2048


def try_all(model: Model, batches: Iterable[Flows], home: HomeNetwork | None) -> Counter[Outcome]:
    """In memory that does not grow with the file."""
    windower, scorer, outcomes = Windower(model.spec, home), Scorer(model), Counter[Outcome]()
    for flows in _joined(batches):
        check_schema(model.spec, flows)
        windows = windower.feed(flows.table)
        if len(rows := np.flatnonzero(flows.table["label"].is_not_null().to_numpy())):
            labels = flows.table["label"].gather(rows)
            names = labels.str.slice(0, LONGEST_FAMILY)
            families = names.unique().sort().to_list(), names.rank("dense").to_numpy() - 1
            predicted = _predicted(*scorer.windows(windows))[rows]
            outcomes += count_outcomes(families, targets_of(model.spec, labels), predicted)
    return outcomes


def try_last_quarter(model: Model, batches: Iterable[Flows], home: HomeNetwork | None) -> Counter[Outcome]:
    """Holds the whole file, since this must be the very split that training made."""
    samples = labelled_samples(model.spec, concatenate(list(batches)), home).split().test
    scorer, predicted = Scorer(model), np.empty_like(samples.targets)
    for start in range(0, len(samples), _WINDOWS_AT_ONCE):
        part = slice(start, start + _WINDOWS_AT_ONCE)
        predicted[part] = _predicted(*scorer.inputs(samples.inputs[part]))
    return count_outcomes(samples.family_codes, samples.targets, predicted)


def _predicted(scores: Floats, classes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.where(scores > 0, classes, 0)


def _joined(batches: Iterable[Flows]) -> Iterator[Flows]:
    held: list[Flows] = []
    for flows in batches:
        if sum(each.table.height for each in held) >= FLOWS_AT_ONCE:
            yield concatenate(held)
            held = []
        held.append(flows)
    if held:
        yield concatenate(held)
