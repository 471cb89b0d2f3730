"""Tries a model on one file's labelled flows with the detector's own scorer."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from tocsin_detector.alerts.judge import Judge
from tocsin_detector.alerts.scoring import Threshold
from tocsin_detector.evaluation.metrics import Prediction, count_outcomes
from tocsin_detector.evaluation.samples import count_predictions
from tocsin_detector.features import check_schema
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.flows import Flows
from tocsin_detector.flows.batch import concatenate
from tocsin_detector.model.file import Model
from tocsin_detector.training.samples import LONGEST_FAMILY, labelled_samples, targets_of

FLOWS_AT_ONCE = 200_000
"""Logs are not sorted. Up to this size a file is put in order of time as a whole, as it is for training."""


def try_all(model: Model, batches: Iterable[Flows], home: HomeNetwork | None) -> Counter[Prediction]:
    """In memory that does not grow with the file."""
    judge, outcomes = Judge(model.spec, home), Counter[Prediction]()
    for flows in joined(batches):
        check_schema(model.spec, flows)
        places = judge.judge(model, Threshold(), flows.table).places
        if len(rows := np.flatnonzero(flows.table["label"].is_not_null().to_numpy())):
            labels = flows.table["label"].gather(rows)
            names = labels.str.slice(0, LONGEST_FAMILY)
            families = names.unique().sort().to_list(), names.rank("dense").to_numpy() - 1
            classes = np.minimum(places[rows], len(model.spec.classes) - 1)
            outcomes += count_outcomes(families, targets_of(model.spec, labels), classes)
    return outcomes


def try_last_quarter(model: Model, batches: Iterable[Flows], home: HomeNetwork | None) -> Counter[Prediction]:
    """Holds the whole file, since this must be the very split that training made."""
    samples = labelled_samples(model.spec, concatenate(list(batches)), home).split().test
    return count_predictions(model.spec, model.weights, samples)


def joined(batches: Iterable[Flows]) -> Iterator[Flows]:
    held: list[Flows] = []
    for flows in batches:
        if sum(each.table.height for each in held) >= FLOWS_AT_ONCE:
            yield concatenate(held)
            held = []
        held.append(flows)
    if held:
        yield concatenate(held)
