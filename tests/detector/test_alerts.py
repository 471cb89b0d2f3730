import csv
import gzip
import json
import random
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import communityid
import idmefv2
import numpy as np
import polars as pl
import pycef
import pytest
from syslog_rfc5424_parser import SyslogMessage

from tests.detector.traffic import PROVENANCE, flag_all, flows_of, model, probe, probes, received, sites
from tocsin_detector.alerts import formats, grouping
from tocsin_detector.alerts import open_alerts as groups
from tocsin_detector.alerts.community import community_id
from tocsin_detector.alerts.scoring import Threshold
from tocsin_detector.alerts.sinks import Syslog
from tocsin_detector.alerts.watchlist import ListedAddresses
from tocsin_detector.detector import Detector
from tocsin_detector.features import default_spec, feature_names, schema_of
from tocsin_detector.flows import read_flows
from tocsin_detector.model.file import Model
from tocsin_detector.model.torch_runner import initial_weights, weight_count

HOSTILE = '=cmd|"/c calc" \\ dst=6.6.6.6\r\n\u2028\x1b[2J;@SUM(1)'


def alerts_of(*lines, **options):
    return flag_all().alerts(flows_of(*lines), **options)


def test_a_scan_of_ten_thousand_ports_is_one_alert():
    scan = flows_of(*(probe(port / 5, port=port) for port in range(1, 10_001)))
    (alert,) = Detector(model(), Threshold()).alerts(scan)
    assert alert.count > 9900 and alert.ports == alert.count
    assert (alert.model_hash, alert.provenance, alert.threshold) == (model().hash, PROVENANCE, 0)


def test_many_sources_against_one_host_collapse_but_inside_hosts_never_do():
    outside = alerts_of(*(probe(n / 100, f"198.18.{n // 250}.{n % 250}") for n in range(1000)))
    assert [alert.count for alert in outside] == [1] * 5 + [995]
    assert "from 100+ addresses to 10.0.0.5" in outside[-1].description
    assert len(alerts_of(*(probe(n, f"10.0.0.{n}", "198.18.0.1") for n in range(20)))) == 20


def test_a_pause_starts_a_new_alert_and_a_long_run_does_not():
    assert [alert.count for alert in alerts_of(probe(0), probe(800), probe(2000))] == [2, 1]
    assert len(alerts_of(*(probe(600 * n) for n in range(500)))) == 1


def test_past_the_limit_of_open_groups_flows_are_still_counted(monkeypatch):
    monkeypatch.setattr(grouping, "MOST_OPEN", 10)
    alerts = alerts_of(*(probe(n, f"198.18.0.{n}", f"10.0.0.{n}") for n in range(50)))
    assert [(alert.grouped_by, alert.count) for alert in alerts] == [("source", 1)] * 10 + [("overflow", 40)]


@pytest.mark.parametrize("size", [97, 1000])
def test_every_flagged_flow_is_in_one_alert_however_the_log_is_batched(size, monkeypatch):
    monkeypatch.setattr(groups, "_GROUPS_AT_ONCE", 7)
    detector, flows = Detector(model(), Threshold()), replace(sites()[1], table=sites()[1].table.tail(1200))
    stream = detector.stream()
    alerts = [
        alert for part in flows.table.iter_slices(size) for alert in stream.feed(replace(flows, table=part))
    ]
    alerts += stream.groups.finish()
    assert sum(alert.count for alert in alerts) == detector.score(flows)["flagged"].sum() > 200
    assert sorted((a.start, a.count) for a in alerts) == sorted(
        (a.start, a.count) for a in detector.alerts(flows)
    )


def test_a_live_group_is_announced_once_and_summed_up_under_the_same_id():
    stream = flag_all().stream()
    assert not list(stream.feed(flows_of(probes(range(3)))))
    (first,) = stream.groups.announce()
    assert not [*stream.feed(flows_of(probes(range(3, 9)))), *stream.groups.announce()]
    (early,) = [*stream.feed(flows_of(probes(range(9, 12)))), *stream.groups.announce()]
    assert (early.count, early.is_summary) == (12, True)
    assert not [*stream.feed(flows_of(probes(range(12, 50)))), *stream.groups.announce()]
    (last,) = stream.groups.finish()
    assert (first.count, first.is_summary, last.count, last.is_summary, last.id) == (
        3,
        False,
        50,
        True,
        first.id,
    )
    assert json.loads(formats.eve(last))["event_type"] == "alert_summary"


def test_the_reason_for_a_tables_row_is_the_feature_that_the_model_uses():
    spec = default_spec("nsl-kdd", "shallow")
    weights = np.zeros(weight_count(spec), np.float32)
    weights[feature_names(spec).index("service=telnet")] = 1
    weights[-len(spec.classes) - spec.embedding] = 5
    weights[-len(spec.classes)] = 2
    row = dict.fromkeys(schema_of(spec).numeric, 1.0) | dict.fromkeys(schema_of(spec).categorical, "telnet")
    (alert,) = Detector(Model(spec, weights), Threshold()).alerts(
        pl.DataFrame([row, row | {"service": "http"}])
    )
    assert [reason.feature for reason in alert.reasons] == ["service"]


def test_community_ids_match_the_reference_package():
    chance = random.Random(0)
    for _ in range(2000):
        ends = chance.choices(chance.choice([("10.0.0.1", "9.0.0.200"), ("fe80::1", "ff02::fb", "::")]), k=2)
        protocol = chance.choice([1, 6, 17, 47, 58, 132])
        ports = chance.choices([0, 3, 8, 128, 129, 135] if protocol in (1, 58) else [0, 80, 256, 65535], k=2)
        ports = [None, None] if protocol == 47 else ports
        names = ("protocol", "src_addr", "dst_addr", "src_port", "dst_port", "icmp_type", "icmp_code")
        expected = communityid.CommunityID().calc(communityid.FlowTuple(protocol, *ends, *ports))
        assert community_id(dict(zip(names, (protocol, *ends, *ports, *ports), strict=True))) == expected


def test_community_ids_match_suricatas(shared_data):
    path = shared_data / "pcap" / "test7-malicious.eve.json.gz"
    events = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    theirs = [event["community_id"] for event in events if event["event_type"] == "flow"]
    # IPv4 only: the Suricata that wrote this file puts some pairs of IPv6 addresses in the wrong order.
    rows = (
        read_flows(path)
        .table.with_columns(theirs=pl.Series(theirs))
        .filter(~pl.col("src_addr").str.contains(":"))
    )
    assert len(rows) > 300
    assert [community_id(row) for row in rows.iter_rows(named=True)] == rows["theirs"].to_list()


def test_a_watch_list_marks_the_models_alerts_and_raises_its_own(tmp_path):
    path, flows = tmp_path / "watchlist.json", flows_of(probe(0), probe(1, "198.18.0.2"))
    quiet = Detector(model(), Threshold(1000))
    assert not quiet.alerts(flows, watch=ListedAddresses(path))
    entries = [
        {"address": f"198.18.0.{n}", "expires": time.time() + t, "sites": 2} for n, t in ((1, 999), (2, -1))
    ]
    path.write_text(json.dumps({"version": 1, "entries": entries}))
    (raised,) = quiet.alerts(flows, watch=ListedAddresses(path))
    assert (raised.by_model, raised.evidence) == (False, ["198.18.0.1 was reported by 2 sites"])
    marked = flag_all().alerts(flows, watch=ListedAddresses(path))
    assert [(alert.by_model, len(alert.evidence)) for alert in marked] == [(True, 1), (True, 0)]


@pytest.fixture(scope="module")
def varied():
    """Alerts on IPv4, IPv6, ICMP, port 0, hostile text, a summary and a table's row."""
    flows = flows_of(
        probe(0),
        probe(1, "2001:db8::1", "fd00::1"),
        probe(2, "198.18.0.2", proto="icmp", port=0).replace("40000", "8"),
        probe(3, "198.18.0.3", port=0),
        probe(4, "198.18.0.4"),
    )
    last = pl.int_range(pl.len()) == 4
    text = {
        name: pl.when(last).then(pl.lit(HOSTILE)).otherwise(name)
        for name in ("src_addr", "service", "flow_id")
    }
    alerts = flag_all().alerts(replace(flows, table=flows.table.with_columns(**text)))
    spec = default_spec("nsl-kdd")
    row = dict.fromkeys(schema_of(spec).numeric, 1.0) | dict.fromkeys(schema_of(spec).categorical, HOSTILE)
    alerts += Detector(Model(spec, initial_weights(spec, 0)), Threshold(-1000)).alerts(pl.DataFrame([row]))
    assert len(alerts) == 6
    return [*alerts, alerts[0].model_copy(update={"is_summary": True})]


@pytest.mark.parametrize("name", formats.FORMATS)
def test_every_format_is_one_printable_line_with_the_alerts_provenance(varied, name):
    lines = [formats.FORMATS[name].line(alert) for alert in varied]
    assert all(line.isprintable() for line in lines)
    first = varied[0]
    facts = (first.id, first.lead.community_id[:-1], first.model_hash, PROVENANCE.contract, "31337", "-1000")
    assert all(fact in lines[0] for fact in (*facts, first.reasons[0].value))


def test_eve_keeps_to_suricatas_schema(varied):
    types = dict.fromkeys(("flow_id", "src_port", "dest_port", "icmp_type", "icmp_code"), int)
    types |= dict.fromkeys(
        ("timestamp", "event_type", "src_ip", "dest_ip", "proto", "app_proto", "community_id"), str
    )
    inner = dict.fromkeys(("gid", "signature_id", "rev", "severity"), int)
    inner |= dict.fromkeys(("action", "signature", "category"), str)
    events = [json.loads(formats.eve(alert)) for alert in varied]
    for event in events:
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}\+0000", event["timestamp"])
        assert {key: type(value) for key, value in event["alert"].items()} == inner
        assert all(
            type(value) is types[key] for key, value in event.items() if key not in ("alert", "tocsin")
        )
    assert events[0]["timestamp"] == "2023-11-14T22:13:20.000000+0000"
    assert events[4]["app_proto"] == HOSTILE and "src_ip" not in events[4]


def test_idmef_passes_the_working_groups_validator(varied):
    for alert in varied:
        message = idmefv2.Message()
        message.update(json.loads(formats.idmef(alert)))
        message.validate()
    assert len({json.loads(formats.idmef(alert))["ID"] for alert in varied}) == len(varied)


def test_cef_parses_and_text_cannot_add_a_field(varied):
    events = [pycef.parse(formats.cef(alert)) for alert in varied]
    assert (events[0]["src"], events[0]["dpt"], events[0]["round"]) == ("198.18.0.1", "2000", "7")
    assert events[1]["Source IPv6 Address"] == "2001:db8::1" and "src" not in events[1]
    assert events[4]["dst"] == "10.0.0.5"
    extension = re.sub(r"\\.", "", formats.cef(varied[4]).split("|", 7)[7])
    keys = re.findall(r"(\S*)=", extension)
    assert len(keys) == len(set(keys)) and all(key.isalnum() for key in keys)


@pytest.mark.parametrize("delimiter", ",;")
def test_no_csv_cell_is_a_formula(varied, delimiter):
    lines = [formats.csv_row(alert) for alert in varied]
    assert {len(row) for row in csv.reader(lines)} == {len(formats.CSV_COLUMNS)}
    cells = [cell for row in csv.reader(lines, delimiter=delimiter) for cell in row]
    assert all(re.fullmatch(r"-[\d.]+", cell) for cell in cells if cell.startswith(("=", "+", "-", "@")))


@pytest.mark.parametrize("scheme", ["udp", "tcp"])
def test_syslog_messages_are_rfc_5424(varied, scheme):
    line = formats.cef(varied[4])
    with socket.socket(type=socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        if scheme == "tcp":
            server.listen()
        with ThreadPoolExecutor() as threads:
            sent = threads.submit(Syslog(f"{scheme}://127.0.0.1:{server.getsockname()[1]}").write, [line])
            text = received(server)[0] if scheme == "tcp" else server.recv(65536).decode()
        sent.result()
    message = SyslogMessage.parse(text)
    assert (message.appname, message.msg) == ("tocsin", line)
