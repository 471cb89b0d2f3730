import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from tests.detector.traffic import HEADER, model, probes
from tocsin_cli.bench.rounds import SimulatedFederation
from tocsin_cli.bench.scenario import build_scenario
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_cli.main import app
from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.features import spec_for
from tocsin_detector.flows import Flows, InputSettings, Schema
from tocsin_detector.model.file import load_model, save_model
from tocsin_detector.model.torch_runner import initial_weights
from tocsin_detector.training.decoys import for_validation
from tocsin_detector.training.losses import losses
from tocsin_detector.training.samples import labelled_samples
from tocsin_node.learning.traffic import LoggedTraffic


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_a_tuned_model_claims_no_ledger_and_exports(tmp_path):
    shared, own = tmp_path / "model.safetensors", tmp_path / "own.safetensors"
    save_model(shared, model().spec, initial_weights(model().spec, 0), model().provenance)
    logs = write_site_logs(tmp_path, 3, seed=1)
    tuned = run("model", "tune", "-m", shared, "-o", own, "--passes", 2, *logs)
    assert tuned["tuned"]["loss"] < tuned["shared"]["loss"]
    assert (load_model(own).hash, load_model(own).provenance) == (tuned["model_hash"], None)
    assert load_model(shared).hash == tuned["shared_hash"]
    exported = run("model", "export", "-m", own, "-o", tmp_path / "own.onnx")
    assert exported["model_hash"].encode() in (tmp_path / "own.onnx").read_bytes()


@pytest.mark.parametrize("architecture", ["gru", "autoencoder"])
def test_sites_with_no_labels_train_through_the_gate(architecture, tmp_path):
    logs = tuple(tmp_path / f"{site}.log" for site in range(3))
    for site, log in enumerate(logs):
        log.write_text(HEADER + probes(range(1000 * site, 1000 * site + 100)))
    scenario = build_scenario(ScenarioOptions(data=logs, model=architecture))
    federation = SimulatedFederation(scenario)
    assert all(federation.play(number).step for number in (1, 2, 3))
    flows = for_validation(scenario.spec, scenario.test)
    before, after = (losses(scenario.spec, w, flows) for w in (scenario.weights, federation.weights))
    assert after.benign < 0.9 * before.benign

    traffic = LoggedTraffic(
        scenario.charter, scenario.spec, logs[:1], InputSettings(), home=None, flows_per_class=100, days=None
    )
    assert traffic.learner() and len(traffic.validation()) == 20


def test_the_order_of_a_tables_repeated_rows_changes_no_sample():
    schema = Schema.of_groups("own", {"all": "size"})
    table = pl.DataFrame({"size": [1.0, 1.0, 1.0, 2.0], "label": ["scan", "dos", "benign", "dos"]})
    first, second = (
        labelled_samples(spec_for(flows := Flows("test", schema, rows)), flows)
        for rows in (table, table.reverse())
    )
    assert np.array_equal(first.families, second.families)
