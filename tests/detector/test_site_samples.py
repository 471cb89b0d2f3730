from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.detector.traffic import beacon, flows_of, probe, sites
from tocsin_detector.alerts.scoring import Scorer
from tocsin_detector.features import default_spec
from tocsin_detector.features.behaviour import LAYOUT, MEASURES
from tocsin_detector.kinds import KINDS, kind_of
from tocsin_detector.model.file import load_model
from tocsin_detector.starter import STARTER
from tocsin_detector.training.padding import padded
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.shares import DRILL, PRESUMED, judging_sample, shares_of
from tocsin_detector.training.site_samples import site_samples

SPEC = default_spec()


def calm(label=None):
    flows = sites()[0]
    return replace(
        flows, table=flows.table.filter(label="benign").with_columns(label=pl.lit(label, pl.String))
    )


def with_attack(flows, lines, label):
    more = flows_of(lines).table.with_columns(label=pl.lit(label, pl.String))
    return replace(flows, table=pl.concat([flows.table, more]))


def flood(count=5000):
    return "".join(probe(30_000 + n / 1000, port=80) for n in range(count))


@pytest.mark.parametrize("label", [None, "benign"])
def test_a_site_without_attacks_trains_and_validates_on_drills_of_every_kind(label):
    for samples in site_samples(SPEC, [calm(label)], seed=0):
        hostile = set(samples.families[samples.targets != 0])
        assert all(name.startswith(DRILL) for name in hostile)
        assert {kind_of(name) for name in hostile} == set(KINDS)
        assert np.bincount(judging_sample(SPEC, samples, 50).targets).tolist() == [50, 50]


def test_the_same_seed_gives_the_same_drills():
    first, again, other = (site_samples(SPEC, [calm()], seed=seed)[0].inputs.tobytes() for seed in (1, 1, 2))
    assert first == again != other


def test_an_attack_in_unlabelled_traffic_is_not_taught_as_benign():
    def presumed(flows):
        parts = site_samples(SPEC, [flows], reference=load_model(STARTER), seed=0)
        return sum(np.count_nonzero(part.families == PRESUMED) for part in parts)

    clean = presumed(calm())
    assert clean > 0.8 * len(calm().table)
    assert presumed(with_attack(calm(), beacon(300, src="10.9.9.9", dst="198.19.0.1"), None)) == clean


def test_a_flood_at_the_end_of_a_log_leaves_benign_flows_to_validate_on():
    _, validation = site_samples(SPEC, [with_attack(calm("benign"), flood(), "flood")], seed=0)
    assert {"benign", "flood"} <= set(validation.families)


def test_a_flood_is_drawn_no_more_often_than_a_short_channel():
    flows = with_attack(with_attack(calm("benign"), flood(), "flood"), beacon(12), "channel")
    training, _ = site_samples(SPEC, [flows], seed=0)
    shares = shares_of(training)
    assert shares[training.families == "flood"].sum() == pytest.approx(
        shares[training.families == "channel"].sum()
    )


def test_padding_changes_only_the_measures_of_attacks_and_seeks_what_fools_the_model():
    samples, model = Samples.concatenate(site_samples(SPEC, [calm()], seed=0)), load_model(STARTER)
    samples = samples.capped(200)
    hostile = samples.targets != 0
    blind, aimed = (padded(samples.inputs, hostile, 1, np.random.default_rng(0), m) for m in (None, model))
    changed = aimed != samples.inputs
    assert changed[hostile].any() and not changed[~hostile].any()
    assert set(np.array(LAYOUT.names)[changed.any(axis=(0, 1))]) == set(MEASURES)
    assert Scorer(model).inputs(aimed)[0].mean() < Scorer(model).inputs(blind)[0].mean()
