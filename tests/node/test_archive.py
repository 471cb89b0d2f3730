import gzip
import json
import logging
import os
import random
import shutil
import stat

import numpy as np
import pytest

from tests.detector.flows import logs
from tests.detector.traffic import HEADER, START, talk
from tocsin_cli.bench.scenario import charter_for
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_detector.errors import DetectorError
from tocsin_detector.features import default_spec
from tocsin_detector.flows import InputSettings, read_flows
from tocsin_detector.model.torch_runner import weight_count
from tocsin_detector.training.samples import labelled_samples
from tocsin_detector.training.shares import PRESUMED
from tocsin_node.learning import traffic
from tocsin_node.learning.archive import catalogue, place
from tocsin_node.learning.archive.archive import LogArchive
from tocsin_node.learning.archive.saving import ArchiveState
from tocsin_node.learning.archive.window import RollingWindow

SPEC = default_spec()
DNS = "#separator \\x09\n#path\tdns\n#fields\tts\tuid\tquery\n1700000000.0\tC1\texample.org\n"


def lines(seconds):
    return "".join(talk(second) for second in seconds)


class Node:
    """An archive that is saved after each pass, as a node's is."""

    def __init__(self, folder, spec=SPEC, per_class=10_000, days=None):
        self.logs, self.state, self.notes = folder / "logs", folder / "state", []
        self.logs.mkdir()
        self.state.mkdir()
        self.spec, self.per_class, self.days = spec, per_class, days
        self.restart()

    def restart(self, **labels):
        window = RollingWindow(self.spec, None, self.per_class, self.days)
        self.archive = LogArchive(
            [self.logs], InputSettings(labels=labels), self.days, window, self.notes.append
        )
        self.saved = ArchiveState(self.state, "")
        self.saved.restore(self.archive)

    def write(self, name, text):
        data = text.encode() if isinstance(text, str) else text
        (self.logs / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return self.logs / name

    def append(self, name, text):
        with (self.logs / name).open("a") as file:
            file.write(text)

    def read(self, seconds=60):
        """How many flows were parsed."""
        before = self.archive.flows_read
        self.archive.read(seconds)
        self.saved.save(self.archive)
        return self.archive.flows_read - before

    @property
    def table(self):
        return self.archive.window.newest.table()

    def seconds(self, **which):
        table = self.table.filter(**which) if which else self.table
        return (table["time"] - START).to_list()


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


@pytest.mark.parametrize("seed", range(3))
def test_each_flow_is_read_once_however_logs_are_rotated_and_the_node_restarted(node, seed, monkeypatch):
    monkeypatch.setattr(place, "BATCH_BYTES", 3000)
    rng, written, parsed = random.Random(seed), 0, 0
    current = node.write("conn.log", HEADER)
    for step in range(25):
        count = rng.choice([0, 1, 3, 70])
        node.append("conn.log", lines(range(written, written + count)))
        written += count
        match rng.choice(["rename", "copy", "compress", "restart", "none"]):
            case "rename":
                current.rename(node.logs / f"conn.{step}.log")
                node.write("conn.log", HEADER)
            case "copy":
                shutil.copy(current, node.logs / f"conn.{step}.log")
                node.write("conn.log", HEADER)
            case "compress":
                for old in node.logs.glob("conn.*.log"):
                    node.write(f"{old.name}.gz", old.read_text())
                    if rng.random() < 0.7:
                        old.unlink()
            case "restart":
                node.restart()
        parsed += node.read(rng.choice([0, 60]))
    parsed += node.read()
    assert node.seconds() == list(range(written)) and parsed == written and not node.notes


def test_a_restart_opens_no_log_and_remembers_each_pair(node, tmp_path, monkeypatch):
    node.write("conn.log", HEADER + lines(range(50)))
    node.write("dns.log", DNS)
    node.read()
    with monkeypatch.context() as patch:
        patch.setattr(place, "opened", None)
        node.restart()
        assert node.read() == 0 and len(node.table) == 50
    node.append("conn.log", lines(range(50, 80)))
    assert node.read() == 30 and not node.notes
    at_once = labelled_samples(SPEC, read_flows(node.logs / "conn.log").presumed_benign())
    assert np.allclose(node.table["inputs"].to_numpy(), at_once.inputs[:, 0], atol=1e-4)
    assert [stat.S_IMODE(path.stat().st_mode) for path in node.state.iterdir()] == [0o600] * 2


def test_a_half_written_line_waits_for_its_end(node):
    text = lines(range(5))
    log = node.write("conn.log", HEADER + text[:-20])
    assert node.read() == 4
    node.append("conn.log", text[-20:] + talk(5).rstrip())
    assert node.read() == 1
    os.utime(log, (START, START))
    assert node.read() == 1 and node.seconds() == list(range(6)) and not node.notes


def test_the_newest_logs_come_first_and_older_attacks_later(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "STRETCH_BYTES", 1)
    node = Node(tmp_path, per_class=10)
    for hour in range(5):
        path = node.write(f"conn.{hour}.log.gz", HEADER + lines(range(100 * hour, 100 * hour + 20)))
        os.utime(path, (START + hour, START + hour))
    (ranges := tmp_path / "ranges.csv").write_text(f"start,end,label\n{START + 3},{START + 4},worm\n")
    node.restart(ranges=ranges)
    while node.table.is_empty():
        node.read(0)
    assert node.seconds() == list(range(410, 420)) and node.archive.behind
    while node.archive.behind:
        node.read(0)
    assert node.seconds() == [3, 4, *range(410, 420)] and node.archive.flows_read == 100


@pytest.mark.parametrize("restarts", [False, True])
def test_a_verdict_or_a_range_has_only_the_logs_of_its_time_read_again(tmp_path, monkeypatch, restarts):
    monkeypatch.setattr(catalogue, "STRETCH_BYTES", 1)
    node = Node(tmp_path, per_class=10)
    for hour in range(3):
        node.write(f"conn.{hour}.log", HEADER + lines(range(100 * hour, 100 * hour + 20)))
    ranges, verdicts, alerts = tmp_path / "ranges.csv", tmp_path / "verdicts.csv", tmp_path / "alerts"
    flow = {"time": START + 105, "src_addr": "10.0.0.5", "dst_addr": "198.18.0.1", "protocol": 6}
    alert = {"tocsin": {"alert_id": "a1", "flows": [flow | {"src_port": 50000, "dst_port": 443}]}}
    alerts.mkdir()
    (alerts / "alerts.json").write_text(json.dumps(alert) + "\n")
    (alerts / "cut.json.gz").write_bytes(gzip.compress(b"{}\n" * 99)[:-9])
    settings = {"ranges": ranges, "feedback": {"file": verdicts, "alerts": [alerts]}}

    def read_with(range_rows, verdict_rows):
        ranges.write_text(f"start,end,label\n{range_rows}")
        verdicts.write_text(f"alert_id,label\n{verdict_rows}")
        if restarts or not node.archive.flows_read:
            node.restart(**settings)
        return node.read()

    worm, calm = f"{START + 3},{START + 4},worm\n", f"{START + 4},{START + 5},benign\n"
    assert read_with("", "") == 60
    assert read_with("", "a1,scan\n") == 20 and node.seconds(label="scan") == [105]
    assert read_with(worm + calm, "a1,scan\n") == 20 and node.seconds(label="worm") == [3]
    assert read_with(calm + worm, "a1,scan\n") == 20 and node.seconds(label="worm") == [3, 4]
    assert read_with(calm + worm, "a1,scan\n") == 0
    assert read_with("", "") == 40 and node.seconds() == node.seconds(label=PRESUMED) == list(range(210, 220))


@pytest.mark.parametrize("apart", [False, True])
def test_a_suricata_alert_labels_a_flow_that_is_logged_after_a_restart(node, apart):
    details = {"signature_id": 1, "signature": "Example", "category": "worm", "severity": 1}
    alert = {
        "timestamp": logs.date(logs.T0),
        "event_type": "alert",
        "flow_id": logs.T0 + 10,
        "alert": details,
    }
    alert = json.dumps(alert | {"src_ip": logs.PEER, "dest_ip": logs.HOST}) + "\n"
    first, *rest = logs.json_lines(logs.eve_events()).splitlines(keepends=True)
    node.write("eve.json", first)
    node.append("alerts.json" if apart else "eve.json", alert)
    for more in ("", "".join(rest)):
        node.append("eve.json", more)
        node.restart(suricata={})
        node.read()
    expected = read_flows(node.logs, InputSettings(labels={"suricata": {}})).table["label"]
    assert node.table["label"].to_list() == expected.fill_null(PRESUMED).to_list() and "worm" in expected


@pytest.mark.parametrize("name", ["conn.log", "conn.log.gz"])
@pytest.mark.parametrize("row", [0, 100, 299])
def test_an_edited_log_replaces_what_it_held(node, name, row):
    node.write(name, HEADER + lines(range(100, 400)))
    node.read()
    seconds = [*range(100, 100 + row), 999, *range(101 + row, 400)]
    node.write(name, HEADER + lines(seconds))
    node.read()
    node.read()
    assert node.seconds() == sorted(seconds)


def test_two_logs_that_start_alike_are_both_read(node):
    for name, own in (("a.log", range(100, 110)), ("b.log", range(200, 210))):
        node.write(name, HEADER + lines(range(40)) + lines(own))
    node.read()
    assert {*range(100, 110), *range(200, 210)} <= set(node.seconds()) and node.read() == 0


def test_flows_go_with_their_log_and_older_ones_return(tmp_path):
    node = Node(tmp_path, per_class=10)
    node.write("old.log", HEADER + lines(range(10)))
    newer = node.write("new.log", HEADER + lines(range(100, 110)))
    node.read()
    newer.rename(tmp_path / "away")
    node.read()
    (tmp_path / "away").rename(newer)
    assert node.read() == 0
    newer.unlink()
    node.restart()
    node.read()
    assert node.seconds() == list(range(10))


def test_a_capture_counts_once_and_old_files_are_left_alone(tmp_path):
    node = Node(tmp_path, days=2)
    os.utime(node.write("old.log", HEADER + lines(range(9))), (START, START))
    capture = node.write("day.pcap", logs.pcap())
    assert node.read() == len(logs.FLOWS) and node.read() == 0
    node.write("day.pcap.gz", capture.read_bytes())
    node.read()
    assert len(node.table) == len(logs.FLOWS)


def test_a_cut_archive_gives_what_it_holds_and_the_rest_once_it_is_whole(node):
    whole = gzip.compress((HEADER + lines(range(3000))).encode())
    (node.logs / "conn.log.gz").write_bytes(whole[: len(whole) // 2])
    first = node.read()
    assert 1000 < first < 2000 and node.read() == 0 and ["cut short" in note for note in node.notes] == [True]
    (node.logs / "conn.log.gz").write_bytes(whole)
    assert node.read() == 3000 - first and node.seconds() == list(range(3000))


def test_a_mistyped_label_names_no_attack_and_interim_logs_are_not_counted(node):
    rows = [row | {"label": "bening"} for row in logs.zeek_rows()]
    node.write("conn.log", logs.zeek(rows))
    node.write("open_conn.log", logs.zeek(rows[::-1]))
    node.read()
    assert node.table["label"].to_list() == [PRESUMED] * 5
    assert ["did you mean 'benign'" in note for note in node.notes] == [True]


def test_flows_that_a_reader_holds_back_come_once(node):
    header, *rows = logs.table(logs.argus_rows()).splitlines(keepends=True)
    node.write("argus.csv", header)
    for row in rows:
        node.append("argus.csv", row)
        node.restart()
        node.read()
    assert len(node.table) == read_flows(node.logs).table.height == 5


def start(node, spec=SPEC, **labels):
    charter = charter_for(ScenarioOptions(), spec, weight_count(spec))
    how = {"home": None, "flows_per_class": 100, "days": None, "state": node.state}
    return traffic.LoggedTraffic(charter, spec, [node.logs], InputSettings(labels=labels), **how)


def test_no_damaged_log_or_cache_stops_a_start_and_other_logs_raise_no_warning(node, caplog):
    node.write("conn.log", HEADER + lines(range(50)))
    node.write("dns.log", DNS)
    (node.logs / "cut.log.gz").write_bytes(gzip.compress((HEADER + lines(range(50))).encode())[:30])
    assert start(node, otherwise="benign").learner()
    assert ["cut.log.gz" in each.message for each in caplog.records if each.levelno > logging.INFO] == [True]
    rng = random.Random(0)
    for path in sorted(node.state.iterdir()):
        whole = path.read_bytes()
        at = rng.randrange(len(whole))
        for content in (b"", whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            caplog.clear()
            path.write_bytes(content)
            assert (start(node, otherwise="benign").validation().families == "benign").sum() == 10
            assert f"{path} is damaged" in caplog.text


@pytest.mark.parametrize("spec", [SPEC, default_spec(architecture="bilstm-host")], ids=["memory", "window"])
def test_changed_settings_take_effect(node, spec):
    node.write("conn.log", HEADER + lines(range(50)))
    assert "benign" not in start(node, spec).validation().families
    for _ in range(2):
        assert (start(node, spec, otherwise="benign").validation().families == "benign").sum() == 10


def test_logs_of_the_wrong_kind_stop_every_start_with_the_reason(node):
    node.write("conn.log", HEADER + lines(range(50)))
    node.write("dns.log", DNS)
    for _ in range(2):
        with pytest.raises(DetectorError, match="reads the 'nsl-kdd' schema"):
            start(node, default_spec("nsl-kdd"))
