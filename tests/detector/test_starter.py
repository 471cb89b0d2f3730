"""The starter model on synthetic logs of the attacks that it names."""

import gzip
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.detector.traffic import HEADER, beacon, flows_of, probe, sites, talk
from tocsin_detector.detector import Detector
from tocsin_detector.flows import read_flows
from tocsin_detector.starter import CARD

ATTACKS = {
    "command and control": beacon(540),
    "scan": "".join(probe(n / 20, "10.0.0.5", f"10.0.1.{n + 1}", 445) for n in range(250)),
    "guessing": beacon(
        200, 2, src="198.18.0.1", dst="10.0.0.5", port=22, sent=1500, received=2600, seconds=2
    ),
    "flood": "".join(probe(n / 2000, f"198.18.{n // 250}.{n % 250}", port=80) for n in range(2000)),
    "tunnel": beacon(500, 0.3, dst="10.0.0.1", port=53, sent=240, received=400, seconds=0.1, proto="udp"),
    "exfiltration": talk(0, sent=20 * 10**9, received=20_000, seconds=3000),
    "spam": "".join(talk(n, dst=f"198.18.{n}.1", port=25, sent=9000, seconds=3) for n in range(200)),
}


@pytest.mark.parametrize("kind", ATTACKS)
def test_an_attack_is_found_and_named(kind):
    alerts = Detector.load().alerts(flows_of(ATTACKS[kind]))
    assert max(alerts, key=lambda alert: alert.count).category == kind
    assert len(alerts) <= 7


def test_the_reason_is_in_an_analysts_words():
    (alert,) = Detector.load().alerts(flows_of(beacon(540)))
    assert alert.reason == f"every 62 s for 9 h, {alert.count} flows of about 2 kB; no other host contacts it"


def test_a_channel_of_ten_days_with_nights_off_is_one_alert():
    days = (beacon(100, 300, start=day * 86_400) for day in range(10))
    (alert,) = Detector.load().alerts(flows_of(*days))
    assert alert.count > 900


@pytest.mark.parametrize("port", [23, 443, 2000])
@pytest.mark.parametrize(
    ("source", "targets"), [("10.0.0.5", "198.18"), ("10.0.0.5", "10.1"), ("198.18.0.1", "10.1")]
)
def test_a_scan_stays_flagged_however_large_it_grows(source, targets, port):
    lines = (probe(n / 10, source, f"{targets}.{n // 250}.{n % 250}", port) for n in range(20_000))
    assert Detector.load().score(flows_of(*lines))["flagged"][300:].all()


def test_a_scan_is_not_hidden_among_flows_that_look_like_file_sharing():
    lines = [probe(n, "10.0.0.5", f"198.18.{n}.1", 23) for n in range(100)]
    lines += [probe(n / 2, "10.0.0.5", f"198.19.{n}.1", 20_000 + 97 * n, "udp") for n in range(200)]
    assert Detector.load().score(flows_of(*lines))["flagged"][:100].mean() > 0.5


def test_ipv6_neighbour_discovery_raises_nothing():
    line = "{}\tC{}\tfe80::{}\t135\tff02::1:ff00:{}\t136\ticmp\t-\t2\tOTH\t-\t3\t216\t0\t0\n"
    lines = (line.format(1_700_000_000 + 40 * n, n, 1 + n % 3, 1 + n % 7) for n in range(600))
    assert not Detector.load().alerts(flows_of(*lines))


@pytest.mark.parametrize("port", [20, 53, 443])
def test_the_source_port_changes_no_score(port):
    flows, detector = sites()[0], Detector.load()
    moved = replace(
        flows, table=flows.table.with_columns(src_port=pl.lit(port, flows.table["src_port"].dtype))
    )
    assert detector.score(moved).equals(detector.score(flows))


@pytest.mark.parametrize("seed", range(5))
def test_padding_and_jitter_do_not_hide_a_beacon(seed):
    random = np.random.default_rng(seed)
    times, padding = random.uniform(31, 93, 60).cumsum(), random.integers(0, 101, 60) * 5
    lines = (
        talk(at, port=4443, sent=600 + more, received=900 + more)
        for at, more in zip(times, padding, strict=True)
    )
    assert Detector.load().score(flows_of(*lines))["flagged"].mean() > 0.7


NAME = "updates.example.net"
BESIDE = {
    "dns.log": f"#fields\tts\tquery\tanswers\n1\t{NAME}\tcdn.example.net,198.18.0.1\n1\tother.example\t198.18.0.10\n",
    "ssl.log.gz": f"#fields\tid.resp_h\tserver_name\r\n198.18.0.1\t{NAME}\r\n198.18.0.1\t-\r\n",
    "dns.log.gz": json.dumps({"query": NAME, "answers": ["198.18.0.1"]}) + "\n",
}


@pytest.mark.parametrize("name", BESIDE)
def test_a_peer_is_named_from_a_log_beside_the_flows(tmp_path, name):
    (tmp_path / "conn.log").write_text(HEADER + beacon(50))
    content = BESIDE[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    (alert,) = Detector.load().alerts(read_flows(tmp_path / "conn.log"))
    assert alert.peer_name == NAME and NAME in alert.description


def test_a_damaged_log_of_names_costs_no_alert(tmp_path):
    (tmp_path / "conn.log").write_text(HEADER + beacon(50))
    (tmp_path / "dns.log.gz").write_bytes(gzip.compress(BESIDE["dns.log"].encode())[:-30] + b"\xff" * 40)
    (alert,) = Detector.load().alerts(read_flows(tmp_path / "conn.log"))
    assert alert.peer_name is None


@pytest.mark.parametrize(
    "event",
    [
        {"event_type": "tls", "dest_ip": "198.18.0.1", "tls": {"sni": NAME}},
        {
            "event_type": "dns",
            "dest_ip": "10.0.0.1",
            "dns": {"rrname": NAME, "grouped": {"A": ["198.18.0.1"]}},
        },
    ],
)
def test_a_peer_is_named_from_suricatas_own_events(tmp_path, event):
    time = "2024-01-01T00:{:02}:00.000000+0000".format
    ends = {
        "src_ip": "10.0.0.5",
        "src_port": 50000,
        "dest_ip": "198.18.0.1",
        "dest_port": 4443,
        "proto": "TCP",
    }
    sizes = {
        "pkts_toserver": 5,
        "pkts_toclient": 5,
        "bytes_toserver": 670,
        "bytes_toclient": 970,
        "state": "closed",
    }
    events = [{"timestamp": time(0)} | event] + [
        {
            "timestamp": time(n),
            "event_type": "flow",
            **ends,
            "flow": sizes | {"start": time(n), "end": time(n)},
        }
        for n in range(50)
    ]
    (tmp_path / "eve.json").write_text("".join(json.dumps(each) + "\n" for each in events))
    (alert,) = Detector.load().alerts(read_flows(tmp_path / "eve.json"))
    assert alert.peer_name == NAME


def test_the_card_is_that_of_the_model():
    assert Detector.load().model.hash in CARD.read_text()
