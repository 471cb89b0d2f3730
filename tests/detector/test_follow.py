import gzip
import os
import random
import shutil
import time
from functools import partial

import pytest

from tests.detector.traffic import HEADER, probes
from tocsin_detector.flows import InputSettings
from tocsin_detector.live import follower as follower_module
from tocsin_detector.live.flow_reader import FlowReader
from tocsin_detector.live.follower import LogFollower, Position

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
