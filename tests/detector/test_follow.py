import gzip
import json
import os
import random
import shutil
import socket
import time
from functools import partial

import pytest

from tests.detector.traffic import HEADER, beacon, flows_of, model, probe, probes
from tocsin_detector.alerts.formats import FORMATS
from tocsin_detector.alerts.sinks import AlertFile, Syslog
from tocsin_detector.detector import Detector
from tocsin_detector.errors import DetectorError
from tocsin_detector.flows import InputSettings
from tocsin_detector.live import follower as follower_module
from tocsin_detector.live.flow_reader import FlowReader
from tocsin_detector.live.follower import LogFollower, Position
from tocsin_detector.live.reloader import PolicyFiles, Reloader
from tocsin_detector.live.runner import Runner
from tocsin_detector.live.state import StateFile
from tocsin_detector.model.file import load_model, save_model
from tocsin_detector.starter import STARTER

ROTATIONS = ("rename", "copytruncate", "gzip", "archive")


class Sensor:
    """Writes numbered flows to a log, rotates it, and keeps the numbers that a follower has read."""

    def __init__(self, directory, whole_directory=False):
        self.log, self.archive = directory / "logs" / "conn.log", directory / "archive"
        self.log.parent.mkdir()
        self.archive.mkdir()
        self.log.write_text(HEADER)
        self.sources = [self.log.parent if whole_directory else self.log]
        self.written, self.rotations, self.read, self.notes = 0, 0, [], []
        self.follower = None
        self.restart()

    def restart(self):
        progress = None
        if self.follower:
            progress = Position.model_validate_json(self.follower.progress.model_dump_json())
            self.follower.close()
        self.follower = LogFollower(
            self.sources, [self.archive], partial(FlowReader, InputSettings()), progress, self.notes.append
        )

    def append(self, text):
        with self.log.open("a") as file:
            file.write(text)

    def write(self, count):
        self.append(probes(range(self.written, self.written + count)))
        self.written += count

    def rotate(self, how):
        self.rotations += 1
        old = self.log.with_name(f"conn.log.{self.rotations}")
        if how == "copytruncate":
            shutil.copy(self.log, old)
            os.truncate(self.log, 0)
            return
        if how == "rename":
            self.log.rename(old)
        else:
            place = self.archive if how == "archive" else self.log.parent
            (place / f"conn.{self.rotations}.log.gz").write_bytes(gzip.compress(self.log.read_bytes()))
            self.log.unlink()
        self.log.write_text(HEADER)

    def poll(self):
        self.follower._next_scan = 0
        for flows in self.follower.poll():
            assert not flows.skipped
            self.read += (flows.table["dst_port"] - 1024).to_list()
        return self.read


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("how", ROTATIONS)
def test_flows_written_just_before_a_rotation_are_read_once_and_in_order(tmp_path, how, stopped):
    sensor = Sensor(tmp_path)
    sensor.write(100)
    sensor.poll()
    sensor.write(5)
    sensor.rotate(how)
    sensor.write(120)
    if stopped:
        sensor.restart()
    sensor.poll()
    sensor.restart()
    assert sensor.poll() == list(range(225))


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_writes_rotations_and_restarts_reads_each_flow_once(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(follower_module, "BATCH_BYTES", 3000)
    chance, sensor = random.Random(seed), Sensor(tmp_path, whole_directory=seed % 2)
    for _ in range(30):
        chance.choice(
            [
                lambda: sensor.write(chance.choice([1, 3, 70])),
                lambda: sensor.write(2),
                lambda: sensor.rotate(chance.choice(ROTATIONS)),
                sensor.poll,
                sensor.restart,
            ]
        )()
    assert sorted(sensor.poll()) == list(range(sensor.written))
    assert not sensor.notes


def test_half_a_line_waits_for_the_rest(tmp_path):
    sensor, line = Sensor(tmp_path), probes([0])
    sensor.append(line[:-2])
    assert sensor.poll() == []
    sensor.restart()
    sensor.append(line[-2:])
    assert sensor.poll() == [0]


def test_a_deleted_log_is_read_to_its_end(tmp_path):
    sensor = Sensor(tmp_path)
    sensor.poll()
    sensor.write(3)
    sensor.log.unlink()
    assert sensor.poll() == [0, 1, 2]


def test_logs_rotated_before_the_first_start_are_left_alone(tmp_path):
    sensor = Sensor(tmp_path)
    old = sensor.log.with_name("conn.log.1")
    old.write_text(HEADER + probes([9]))
    os.utime(old, (0, time.time() - 60))
    sensor.write(1)
    assert sensor.poll() == [0]


def test_a_gzip_file_that_is_still_being_written_is_read_when_whole(tmp_path):
    sensor, content = Sensor(tmp_path), gzip.compress((HEADER + probes(range(300))).encode())
    for end in (1, 20, len(content) // 2, len(content)):
        (sensor.archive / "conn.1.log.gz").write_bytes(content[:end])
        sensor.poll()
    assert sensor.read == list(range(300))


def test_a_directorys_other_logs_are_passed_over_once(tmp_path):
    sensor = Sensor(tmp_path, whole_directory=True)
    for rows in (1, 2):
        sensor.log.with_name("dns.log").write_text("#fields\tts\tuid\tquery\n" + "1\tC\tx\n" * rows)
        sensor.write(1)
        sensor.poll()
    assert sensor.read == [0, 1] and len(sensor.notes) == 1


class Crash(Exception):
    pass


class CrashingFile(AlertFile):
    share = None

    def write(self, lines):
        if lines and self.share is not None:
            text = "".join(f"{line}\n" for line in lines).encode()
            self._append(text[: int(len(text) * self.share)])
            raise Crash
        super().write(lines)


def follow_once(directory, crash_after=None, syslog=None, judge=None, threshold=-1000):
    judge = judge or model()
    save_model(directory / "model", judge.spec, judge.weights)
    reloader = Reloader(PolicyFiles(directory / "model"), threshold, None, print)
    sink = CrashingFile(directory / "alerts", None)
    sink.share = crash_after
    sink = Syslog(syslog) if syslog else sink
    runner, journal = (
        Runner(reloader.stream, FORMATS["eve"], sink, reloader, print),
        StateFile(directory / "state"),
    )

    def stop_when_stuck(sentence):
        runner.stopping |= "Alerts wait" in sentence

    runner.notify = stop_when_stuck

    class Once(LogFollower):
        def poll(self):
            yield from super().poll()
            runner.stopping = True

    try:
        runner.follow(
            journal,
            lambda place: Once(
                [directory / "conn.log"], [], partial(FlowReader, InputSettings()), place, print
            ),
        )
    finally:
        journal.close()
    return runner


@pytest.mark.parametrize("share", [0, 0.6, 1])
def test_a_crash_while_writing_alerts_loses_and_repeats_none(tmp_path, share):
    lines = [probe(n, f"10.0.0.{n}", "198.18.0.1") for n in range(4)]
    (tmp_path / "conn.log").write_text(HEADER + "".join(lines[:3]))
    with pytest.raises(Crash):
        follow_once(tmp_path, share)
    # The first host's group is still open after the restart, so its second flow raises nothing.
    (tmp_path / "conn.log").write_text(HEADER + "".join(lines) + probe(9, "10.0.0.0", "198.18.0.1"))
    runner = follow_once(tmp_path)
    assert (runner.stream.counts.flows, len(runner.stream.judge.windower.history.table)) == (2, 5)
    follow_once(tmp_path)
    sources = [json.loads(line)["src_ip"] for line in (tmp_path / "alerts").read_text().splitlines()]
    assert sources == [f"10.0.0.{n}" for n in range(4)]


def test_evidence_adds_up_over_restarts_and_a_channel_stays_one_alert(tmp_path):
    starter, log = load_model(STARTER), tmp_path / "conn.log"
    for count in range(1, 30):
        log.write_text(HEADER + beacon(count))
        follow_once(tmp_path, judge=starter, threshold=0)
    events = [json.loads(line)["tocsin"] for line in (tmp_path / "alerts").read_text().splitlines()]
    (whole,) = Detector.load().alerts(flows_of(beacon(29)))
    assert whole.count < 29, "the first flow alone must not be enough"
    assert len({event["alert_id"] for event in events}) == 1
    assert events[0]["flows"][0]["time"] == whole.start


def test_alerts_wait_over_restarts_for_a_syslog_server_that_is_down(tmp_path):
    (tmp_path / "conn.log").write_text(HEADER + probe())
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        url = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        follow_once(tmp_path, syslog=url)
        follow_once(tmp_path, syslog=url)
        server.listen()
        assert follow_once(tmp_path, syslog=url).stream.counts.flows == 0
        with server.accept()[0] as connection:
            assert b"198.18.0.1" in connection.recv(65536)


def test_two_followers_cannot_share_a_state(tmp_path):
    journal = StateFile(tmp_path / "state")
    with pytest.raises(DetectorError, match="Another"):
        StateFile(tmp_path / "state")
    journal.close()
