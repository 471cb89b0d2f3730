from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.detector.traffic import HEADER, SPEC, beacon, flows_of, model, probe, sites, talk
from tocsin_detector.alerts.calibration import Budget, Calibration, beside
from tocsin_detector.alerts.scoring import Threshold
from tocsin_detector.detector import Detector
from tocsin_detector.errors import DetectorError
from tocsin_detector.features import default_spec, schema_of
from tocsin_detector.flows import Flows
from tocsin_detector.model.file import Model, load_model, save_model
from tocsin_detector.model.torch_runner import initial_weights
from tocsin_detector.starter import STARTER


def benign(site):
    return replace(sites()[site], table=sites()[site].table.filter(label="benign"))


def wary(bias=6):
    """A model that takes much benign traffic for attacks."""
    weights = model().weights.copy()
    weights[-1] += bias
    return Model(SPEC, weights)


def fit(flows, judge=None, most=50_000, **budget):
    judge = judge or model()
    return Calibration.gather(judge, [flows], Budget(**budget), most=most).fit(judge)


@pytest.mark.parametrize("rate", [0.005, 0.01, 0.1])
def test_a_rate_is_kept_and_the_threshold_rises_no_further_than_that_needs(rate):
    flagged = Detector(wary(), fit(benign(0), wary(), false_alarm_rate=rate).threshold).score(benign(0))[
        "flagged"
    ]
    assert rate * len(flagged) * 0.8 - 2 <= flagged.sum() <= rate * len(flagged)


@pytest.mark.parametrize("budget", [{"false_alarm_rate": 0.5}, {"alerts_per_day": 1e6}])
def test_a_budget_is_never_spent_on_flows_that_the_model_thinks_benign(budget):
    assert fit(benign(0), **budget).threshold == Threshold()


def test_alerts_per_day_are_counted_after_grouping():
    result = fit(benign(0), wary(), alerts_per_day=20)
    alerts = Detector(wary(), result.threshold).alerts(benign(0))
    assert 0 < len(alerts) / result.days == pytest.approx(result.alerts_per_day)
    assert result.alerts_per_day <= 20


def test_labelled_attacks_do_not_raise_the_threshold():
    assert fit(sites()[0], false_alarm_rate=0.01).flows == len(benign(0).table)


def test_identical_flows_cannot_break_the_budget():
    flows = flows_of(*(probe(n, dst=f"10.0.{n // 250}.{n % 250}") for n in range(500)))
    assert not Detector(model(), fit(flows, false_alarm_rate=0.1).threshold).score(flows)["flagged"].any()


def test_too_few_flows_never_lower_the_threshold():
    result = fit(replace(benign(0), table=benign(0).table.head(20)), false_alarm_rate=0.01)
    assert not result.enough and result.threshold.score >= 0 and result.threshold.familiar is None


def test_a_kind_of_flow_that_the_site_never_had_is_flagged_whatever_its_score():
    threshold = replace(fit(benign(0), false_alarm_rate=0.01, unfamiliar=True).threshold, score=1000)
    (alert,) = Detector(model(), threshold).alerts(flows_of(probe(0, "10.0.0.5", "198.18.0.1", 6667)))
    assert alert.category == "unfamiliar" and "port 6667" in str(alert.reasons[0])
    assert not Detector(model(), threshold).alerts(benign(0))


def test_where_new_kinds_are_common_only_the_highest_scoring_are_flagged():
    ports = (21, 23, 25, 53, 123, 135, 1883, 1900, 6667, 8080)
    oddities = flows_of(*(probe(n, "10.0.0.99", "10.0.0.98", port) for n, port in enumerate(ports))).table
    flows = replace(benign(0), table=pl.concat([benign(0).table.head(1000), oddities]))
    result = fit(flows, false_alarm_rate=0.01, unfamiliar=True)
    assert result.threshold.familiar and np.isfinite(result.threshold.unfamiliar_score)
    assert result.false_alarm_rate <= 0.01


def test_the_threshold_is_worked_out_again_for_each_model(tmp_path):
    path = tmp_path / "model.safetensors"
    Calibration.gather(wary(), [benign(0)], Budget(false_alarm_rate=0.01)).save(beside(path))
    assert beside(path).stat().st_mode & 0o077 == 0
    thresholds = []
    for bias in (6, 9):
        save_model(path, SPEC, wary(bias).weights)
        thresholds.append(Detector.load(path).threshold.score)
    assert thresholds[1] - thresholds[0] == pytest.approx(3, abs=0.01)
    beside(path).write_bytes(beside(path).read_bytes()[:-20])
    with pytest.raises(DetectorError, match="not a calibration"):
        Detector.load(path)


def test_a_table_can_be_calibrated_by_rate_but_not_by_the_day():
    spec, random = default_spec("nsl-kdd"), np.random.default_rng(0)
    schema, tabular = schema_of(spec), Model(spec, initial_weights(spec, 0))
    tabular.weights[-1] += 5
    columns = {name: random.random(500) * 100 for name in schema.numeric}
    columns |= {name: random.choice(words, 500) for name, words in schema.categorical.items()}
    flows = Flows("test", schema, pl.DataFrame(columns).with_columns(label=pl.lit("benign")))
    threshold = Calibration.gather(tabular, [flows], Budget(false_alarm_rate=0.1)).fit(tabular).threshold
    assert 0 < len(Detector(tabular, threshold).alerts(flows)) <= 50
    with pytest.raises(DetectorError, match="span no time"):
        Calibration.gather(tabular, [flows], Budget(alerts_per_day=5)).fit(tabular)


def test_the_budget_holds_over_the_whole_period_however_few_flows_are_kept():
    starter = load_model(STARTER)
    noisy = "".join(
        beacon(40, start=host, src=f"10.0.0.{host}", dst=f"198.18.1.{host}") for host in range(1, 30)
    )
    quiet = [
        talk(5000 + 60 * n, dst="10.0.0.1", port=53, sent=70, received=150, proto="udp") for n in range(3000)
    ]
    batches = [flows_of(noisy), flows_of(*quiet[:1500]), flows_of(*quiet[1500:])]
    result = Calibration.gather(starter, batches, Budget(alerts_per_day=3), most=500).fit(starter)
    assert result.flows == 29 * 40 + 3000 and result.days > 2 and result.threshold.score > 0
    assert len(Detector(starter, result.threshold).alerts(flows_of(noisy, *quiet))) <= 3 * result.days


def test_an_infection_that_calibration_would_hide_is_listed():
    (alert,) = fit(flows_of(beacon(200)), load_model(STARTER), alerts_per_day=1).alerts
    assert (alert["hidden"], alert["category"], alert["dst_addr"]) == (
        True,
        "command and control",
        "198.18.0.1",
    )


def test_a_dataframe_scores_the_same_in_polars_pandas_and_zeeks_own_columns():
    lines = [probe(5 - n, port=20 + n) for n in range(5)]
    flows, detector = flows_of(*lines), Detector(model(), Threshold())
    zeek = pd.DataFrame([line.split() for line in lines], columns=HEADER.split("#fields")[1].split())
    typed = zeek.assign(ts=pd.to_datetime(zeek.ts.astype(float), unit="s"), service=np.nan)
    dated = flows.table.with_columns(pl.from_epoch(pl.col("time").cast(pl.Int64)))
    for frame in (flows.table, dated, pd.DataFrame(flows.table.to_dict(as_series=False)), zeek, typed):
        assert detector.score(frame).equals(detector.score(flows))
    assert detector.score(flows.table.clear()).is_empty()
    with pytest.raises(DetectorError, match="'duration'"):
        detector.score(flows.table.drop("duration"))
    with pytest.raises(DetectorError, match="'time'"):
        detector.score(flows.table.drop("time"))
