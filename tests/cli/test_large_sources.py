from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tocsin_cli.bench import sources, thinning
from tocsin_cli.bench.scenario import build_scenario
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.features import default_spec
from tocsin_detector.features.behaviour import Behaviour
from tocsin_detector.flows import files, read_flows
from tocsin_detector.training.samples import Samples


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    return ScenarioOptions(data=tuple(write_site_logs(tmp_path_factory.mktemp("sites"), 2, seed=0)))


def streamed(options, monkeypatch):
    monkeypatch.setattr(sources, "WHOLE_FLOWS", 0)
    monkeypatch.setattr(files, "BATCH_BYTES", 200_000)
    return sources.read_sources(options)


@pytest.mark.parametrize("model", ["bilstm", "gru", "autoencoder"])
@pytest.mark.parametrize("held_out", [False, True])
def test_with_room_for_all_flows_streaming_splits_as_a_whole_read_does(options, monkeypatch, model, held_out):
    options = replace(options, model=model, data=options.data[:1], test=options.data[1:] * held_out)
    whole, parts = sources.read_sources(options), streamed(options, monkeypatch)
    expected, found = ([*each.named[0][1], *each.tests] for each in (whole, parts))
    assert [len(each) for each in found] == pytest.approx([len(each) for each in expected], rel=0.15)
    assert np.allclose(found[-1].inputs[-200:], expected[-1].inputs[-200:], atol=1e-3)
    assert np.array_equal(found[-1].families[-200:], expected[-1].families[-200:])


def test_a_sample_fits_its_room_keeps_pairs_whole_and_comes_after_training(options, monkeypatch):
    everything = Samples.concatenate([split.test for _, split in streamed(options, monkeypatch).named])
    monkeypatch.setattr(thinning, "TRAINING_BYTES", 600 * 430)
    monkeypatch.setattr(thinning, "TEST_BYTES", 600 * 430)
    splits = [split for _, split in streamed(options, monkeypatch).named]
    for training, validation, test in splits:
        own = Samples.concatenate([training, validation])
        times = own.traces["time"][own.families == "benign"]
        assert 90 <= len(times) <= 110 and times.max() < test.traces["time"].min()
    test = Samples.concatenate([split.test for split in splits])
    assert 300 < len(test) < 900 < len(everything) and set(test.targets) == {0, 1}
    pairs, whole = (Counter(each.traces["pair"][each.targets == 0]) for each in (test, everything))
    assert np.mean([count == whole[pair] for pair, count in pairs.items()]) > 0.9


def test_each_flow_is_encoded_once(options, monkeypatch):
    encoded, encode = [], Behaviour.encode
    monkeypatch.setattr(thinning, "drilled_samples", lambda _, newest, *__: newest.samples()[0].held_back())
    monkeypatch.setattr(
        Behaviour, "encode", lambda self, flows: encoded.append(len(flows)) or encode(self, flows)
    )
    streamed(options, monkeypatch)
    assert sum(encoded) == read_flows(options.data).flows


def test_flows_without_hosts_or_times_are_tested_on_rows_that_training_lacks(options, monkeypatch):
    flows, given = read_flows(options.data[0]), []
    blank = [pl.lit(None, flows.table.schema[name]).alias(name) for name in ("time", "src_addr", "dst_addr")]
    table = flows.table.with_columns(*blank, label=pl.int_range(pl.len()).cast(pl.String))
    monkeypatch.setattr(sources, "site_samples", lambda _, parts, seed: given.extend(parts) or (None, None))
    tested = set(sources.split_in_time(default_spec(), replace(flows, table=table), 0).test.families)
    trained = set(given[0].table["label"])
    assert len(tested) == pytest.approx(len(table) / 4, abs=1)
    assert not tested & trained and len(tested | trained) == len(table)


def test_a_published_run_draws_its_noise_from_no_known_seed():
    scenario = build_scenario(ScenarioOptions(sites=3, model="mlp"))
    runs = (scenario, scenario.with_secret_noise(), scenario.with_secret_noise())
    assert len({site.seed for run in runs for site in run.sites}) == 9
