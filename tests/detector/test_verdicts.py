"""What a verdict means, and which flows it reaches."""

import itertools
import json
import random
import time

import polars as pl
import pytest

from tests.detector.casework import CALLER, HOME, SCANNER, alerts_on, browsing, calls, lines_on, scan
from tests.detector.traffic import HEADER, beacon, flag_all, flows_of, probe, talk
from tocsin_detector.detector import Detector
from tocsin_detector.features.home_network import home_network
from tocsin_detector.flows import FlowError, InputSettings, read_flows
from tocsin_detector.flows.families import family
from tocsin_detector.flows.labels.scope import MOST_PORT_RANGES, port_ranges, rows_within
from tocsin_detector.flows.labels.verdict_words import verdict_label

MEANINGS = {
    "benign": "false alarm|False-Alarm|FALSE_ALARM.|false alert|false positive|FP|dismiss|Dismissed|not an attack",
    "attack": "confirm|Confirmed|true positive|real|true alarm|yes|attack: benign",
    None: "unknown|unlabelled",
}
REMARKS = (
    "fasle alarm|false alarms|not a scan|our scanner|ignore|noise|whitelisted|expected|nightly backup|dismis|maybe"
    "|scan?|no attack|authorised scan|it was the printer|wasn't a flood|duplicate|known good"
)


def test_no_word_for_no_attack_and_no_remark_names_an_attack():
    for label, words in MEANINGS.items():
        assert {verdict_label(word, any_name=True) for word in words.split("|")} == {label}
    for remark in REMARKS.split("|"):
        with pytest.raises(FlowError, match=r"did you mean|does not say"):
            verdict_label(remark, any_name=True)
    assert family("False Alarm") == "benign"


def test_a_verdict_may_name_the_attack():
    for word in ("scan", "Port scan", "C&C", "ransomware", "Mirai"):
        assert verdict_label(word, any_name=True) == word
    assert verdict_label("attack: False data injection") == "False data injection"
    with pytest.raises(FlowError):
        verdict_label("Mirai")


@pytest.mark.parametrize("with_scope", [True, False])
def test_confirming_a_scan_labels_all_of_it(tmp_path, with_scope):
    log = scan(3609) + browsing() + scan(5, start=9000, src="10.0.0.8")
    (event,) = [each for each in map(json.loads, lines_on(log)) if each["src_ip"] == SCANNER]
    details = event["tocsin"]
    if not with_scope:
        del details["scope"]
    (tmp_path / "conn.log").write_text(HEADER + log)
    early = {"tocsin": details | {"flow_count": 1, "flows": details["flows"][:1]}}
    (tmp_path / "alerts.json").write_text("".join(json.dumps(each) + "\n" for each in (early, event, early)))
    (tmp_path / "verdicts.csv").write_text(f"alert_id,label\n{details['alert_id']},scan\n")
    feedback = {"file": tmp_path / "verdicts.csv", "alerts": [tmp_path / "alerts.json"]}
    table = read_flows(
        tmp_path / "conn.log", InputSettings(labels={"feedback": feedback, "otherwise": "benign"})
    ).table
    probes = table.filter(src_addr=SCANNER, bytes=52)
    assert (probes["label"] == "scan").sum() == details["flow_count"] > 3500
    assert set(table.filter(src_addr="10.0.0.8")["label"]) == {"benign"}
    if with_scope:
        assert set(table.filter(pl.col("bytes") > 52)["label"]) == {"benign"}


@pytest.mark.parametrize("seed", range(3))
def test_a_scope_holds_every_flow_of_its_alert_however_the_log_is_cut(seed):
    rng = random.Random(seed)
    lines = [
        rng.choice([probe, talk])(
            at=n * 7.3,
            src="10.0.0.5",
            dst=f"198.18.0.{rng.randrange(1, 60 * seed + 2)}",
            port=rng.randrange(1, 3000),
        )
        for n in range(400)
    ]
    stream, cuts = flag_all().stream(), [0, *sorted(rng.sample(range(1, 400), 5)), 400]
    parts = [alert for a, b in itertools.pairwise(cuts) for alert in stream.feed(flows_of(*lines[a:b]))]
    parts, whole = parts + stream.groups.finish(), flag_all().alerts(flows_of(*lines))
    assert [(a.scope, a.activity) for a in parts] == [(a.scope, a.activity) for a in whole]
    covered = [rows for _, rows in rows_within([alert.scope for alert in whole], flows_of(*lines).table)]
    assert {row for rows in covered for row in rows} == set(range(400))
    for alert, rows in zip(whole, covered, strict=True):
        assert len(rows) >= alert.count == sum(alert.activity.flows) and len(alert.activity.flows) <= 65


def test_a_channels_scope_leaves_out_the_hosts_other_peers():
    (alert,) = [each for each in alerts_on(calls(), browsing(src="10.0.0.5")) if each.count > 20]
    table = flows_of(calls(), browsing(src="10.0.0.5")).table
    ((_, rows),) = rows_within([alert.scope], table)
    assert len(rows) == alert.count and set(table[rows]["dst_port"]) == {4443}


def test_a_live_alert_covers_the_flows_that_come_before_its_next_summary(monkeypatch):
    stream, now = Detector.load(home=home_network([HOME])).stream(), time.time()

    def told(log, later):
        assert not list(stream.feed(flows_of(log)))
        monkeypatch.setattr(time, "time", lambda: now + later)
        return {alert.lead.src_addr: alert for alert in stream.groups.announce()}

    first = told(scan() + calls(), 0)
    assert not told(scan(100, start=150) + beacon(20, start=150 * 62), 6)
    ((_, rows),) = rows_within([first[CALLER].scope], flows_of(beacon(20, start=150 * 62)).table)
    assert len(rows) == 20
    monkeypatch.setattr(time, "time", lambda: now + 40)
    (summary,) = stream.groups.announce()
    assert summary.id == first[SCANNER].id and summary.count > first[SCANNER].count + 90


def test_port_ranges_cover_every_port_and_are_exact_while_they_are_few():
    rng = random.Random(0)
    for count in (0, 1, 2, 30, 500, 20_000):
        ranges = port_ranges(ports := rng.sample(range(65536), count))
        covered = {port for low, high in ranges for port in range(low, high + 1)}
        assert len(ranges) <= MOST_PORT_RANGES
        assert covered >= set(ports) if count > MOST_PORT_RANGES else covered == set(ports)
