from itertools import pairwise

import numpy as np
import pytest

from tests.detector.traffic import beacon, flows_of, sites
from tocsin_detector.alerts.evidence import PairEvidence
from tocsin_detector.alerts.judge import Judge
from tocsin_detector.detector import Detector
from tocsin_detector.features import default_spec
from tocsin_detector.features.memory import Memory, combined
from tocsin_detector.features.windows import Windower


def keys_of(numbers):
    return combined(np.ones(len(numbers), np.uint64), np.asarray(numbers))


@pytest.mark.parametrize("seed", range(5))
def test_sums_are_those_of_a_plain_loop_wherever_batches_are_cut_or_saved(seed):
    random, count, keep = np.random.default_rng(seed), 500, 0.9
    numbers, times, values = (
        random.integers(12, size=count),
        random.exponential(3, count).cumsum(),
        random.random(count),
    )
    expected, last = [], {}
    for key, time, value in zip(numbers, times, values, strict=True):
        then, total = last.get(key, (time, 0))
        last[key] = time, total * keep * np.exp((then - time) / 60) + value
        expected.append(last[key][1])
    memory, found = Memory({"sum": 60}, 100), []
    for start, end in pairwise(sorted({0, count, *random.integers(count, size=20)})):
        visit = memory.visit(keys_of(numbers[start:end]), times[start:end])
        found += visit.add({"sum": values[start:end]}, keep)["sum"].tolist()
        saved, memory = memory.arrays(), Memory({"sum": 60}, 100)
        memory.restore(saved)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_flood_of_new_keys_neither_fills_the_memory_nor_flushes_a_lasting_one():
    memory = Memory({"flows": 1e9}, 1000)
    memory.visit(keys_of([0, 0, 0]), np.zeros(3)).add({"flows": 1})
    for start in range(1, 10_000, 100):
        memory.visit(keys_of(range(start, start + 100)), np.zeros(100)).add({"flows": 1})
        assert len(memory) <= 1100
    assert memory.visit(keys_of([0, 1]), np.zeros(2)).add({"flows": 1})["flows"].tolist() == [4, 1]


def evidence_of(opinions):
    traces = Windower(default_spec()).feed(flows_of(beacon(len(opinions))).table).traces
    return PairEvidence().scores(traces, np.array(opinions, np.float32))


def test_one_odd_flow_flags_nothing_but_many_do():
    assert (evidence_of([-4] * 5 + [1000] + [-4] * 5) < 0).all()
    assert (evidence_of([1.7] * 10) > 0).tolist() == [False] * 3 + [True] * 7


def test_a_long_harmless_past_does_not_hide_a_pair_for_long():
    assert evidence_of([-1000] * 5000 + [5] * 20)[-1] > 0


def test_scores_use_only_the_past_and_do_not_depend_on_batches():
    detector, flows = Detector.load(), sites()[0]
    judge = Judge(detector.model.spec)
    parts = [
        judge.judge(detector.model, detector.threshold, part).scores for part in flows.table.iter_slices(97)
    ]
    np.testing.assert_allclose(np.concatenate(parts), detector.score(flows)["score"], atol=1e-2)
