import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from torch import nn

from tests.detector.traffic import PROVENANCE, SPEC, model, sites, splits
from tocsin_detector import architectures
from tocsin_detector.alerts.scoring import Scorer
from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.errors import DetectorError
from tocsin_detector.evaluation.samples import evaluate
from tocsin_detector.features import default_spec
from tocsin_detector.features.windows import Windower
from tocsin_detector.flows import Schema
from tocsin_detector.model import file as model_file
from tocsin_detector.model.file import Model, load_model, save_model
from tocsin_detector.model.torch_runner import initial_weights, log_probabilities, weight_count
from tocsin_detector.model.weights import GRID
from tocsin_detector.spec import ModelSpec, TrainingSettings
from tocsin_detector.training.local import train
from tocsin_detector.training.losses import MOST_LOSS, losses, softened
from tocsin_detector.training.samples import Samples


class Linear(nn.Sequential):
    def __init__(self, spec, layout):
        super().__init__(
            nn.Flatten(), nn.Dropout(0.2), nn.Linear(spec.window * layout.width, len(spec.classes))
        )


class Stateful(nn.Sequential):
    def __init__(self, spec, layout):
        super().__init__(nn.BatchNorm1d(spec.window))


@pytest.mark.parametrize("architecture", ["bilstm", "mlp", f"{__name__}:Linear"])
def test_training_learns_stays_on_the_grid_and_depends_only_on_its_arguments(architecture, monkeypatch):
    monkeypatch.setattr(architectures, "_allowed", {architecture})
    spec, samples = ModelSpec(architecture=architecture), splits()[0].training
    start = initial_weights(spec, 1)
    first, other, again = (train(spec, start, samples, TrainingSettings(), seed) for seed in (5, 6, 5))
    assert np.array_equal(start, initial_weights(spec, 1))
    assert first.tobytes() == again.tobytes() != other.tobytes()
    assert np.array_equal(first * GRID, np.rint(first * GRID))
    assert sum(losses(spec, first, samples)) < 0.8 * sum(losses(spec, start, samples))


def test_a_plugin_is_not_imported_unless_allowed(tmp_path, monkeypatch):
    (tmp_path / "uninvited.py").write_text("class Net: ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DetectorError, match="not allowed"):
        weight_count(ModelSpec(architecture="uninvited:Net"))
    assert "uninvited" not in sys.modules


def test_an_architecture_with_state_outside_its_weights_is_refused(monkeypatch):
    monkeypatch.setattr(architectures, "_allowed", {f"{__name__}:Stateful"})
    with pytest.raises(DetectorError, match="parameters"):
        weight_count(ModelSpec(architecture=f"{__name__}:Stateful"))


@pytest.mark.parametrize(
    "spec",
    [
        SPEC,
        default_spec(),
        ModelSpec(window=7, hidden=5, embedding=9, classes=("benign", "a", "b")),
        ModelSpec(window=1),
    ],
)
def test_detection_gives_the_scores_of_the_network_that_was_trained(spec):
    weights = initial_weights(spec, 0) * 3
    windows = Windower(spec).feed(sites()[0].table)
    logs = log_probabilities(spec, weights, windows.inputs())
    expected = np.logaddexp.reduce(logs[:, 1:], axis=1) - logs[:, 0]
    scorer = Scorer(Model(spec, weights))
    np.testing.assert_allclose(scorer.rows(windows)[0][windows.judged], expected, atol=1e-4)
    np.testing.assert_allclose(scorer.inputs(windows.inputs())[0], expected, atol=1e-4)


@pytest.mark.parametrize("value", [100.0, np.nan])
def test_losses_are_bounded_and_absent_for_a_missing_class(value):
    samples = splits()[0].validation
    weights = initial_weights(SPEC, 0) * np.float32(value)
    assert all(0 <= loss <= softened(MOST_LOSS) + 1e-5 for loss in losses(SPEC, weights, samples))
    assert losses(SPEC, weights, samples[samples.targets == 0]).attack is None


def test_metrics_of_a_model_that_flags_everything():
    weights = np.zeros(weight_count(SPEC), np.float32)
    weights[-1] = 5
    samples = replace(splits()[0].test[:4], targets=np.array([0, 1, 1, 1]))
    result = evaluate(SPEC, weights, samples)
    assert (result.recall, result.false_alarm_rate, result.accuracy) == (1, 1, 0.75)
    assert result.macro_f1 == pytest.approx((0 + 6 / 7) / 2)


def test_synthetic_sites_do_much_better_together_than_alone():
    everyone = Samples.concatenate([split.test for split in splits()])
    alone = train(SPEC, initial_weights(SPEC, 0), splits()[0].training, TrainingSettings(steps=100), 0)
    together = evaluate(SPEC, model().weights, everyone)
    assert evaluate(SPEC, alone, everyone).recall < 0.75
    assert together.recall > 0.95 and together.false_alarm_rate < 0.03


def test_synthetic_logs_are_seeded_and_say_what_they_are(tmp_path):
    a, b, c = (write_site_logs(tmp_path / str(i), 1, seed)[0].read_text() for i, seed in enumerate((3, 3, 4)))
    assert a == b != c
    assert "\n#synthetic\t" in a


def test_a_model_file_keeps_weights_spec_and_provenance(tmp_path):
    save_model(tmp_path / "m", SPEC, model().weights, PROVENANCE)
    loaded = load_model(tmp_path / "m")
    assert (loaded.spec, loaded.hash, loaded.provenance) == (SPEC, model().hash, PROVENANCE)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda data: data[:-9], "cut short"),
        (lambda data: b"", "not a Tocsin model"),
        (lambda data: data[:-3] + bytes([data[-3] ^ 1]) + data[-2:], "damaged"),
        (lambda data: data.replace(b'window\\":4', b'window\\":0'), "spec.window"),
        (lambda data: safetensors.numpy.save({"weights": np.zeros(3, np.float32)}), "not a Tocsin model"),
    ],
)
def test_a_bad_model_file_is_refused_with_its_cause(tmp_path, damage, complaint):
    path = tmp_path / "m"
    save_model(path, SPEC, model().weights)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DetectorError, match=complaint):
        load_model(path)


def test_a_model_file_of_another_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "VERSION", 99)
        save_model(tmp_path / "m", SPEC, model().weights)
    with pytest.raises(DetectorError, match="version 99"):
        load_model(tmp_path / "m")


def test_a_small_file_cannot_ask_for_a_huge_network():
    schema = Schema.of_groups("wide", {"all": " ".join(f"c{n}" for n in range(5000))})
    with pytest.raises(ValueError, match="columns"):
        ModelSpec(flow_schema="wide", window=1, own_schema=schema)
