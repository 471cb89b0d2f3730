import json
import random
import resource
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from pydantic import TypeAdapter

from tests.detector.traffic import HEADER, beacon, flag_all, flows_of, model, probe, received
from tocsin_detector.alerts import grouping
from tocsin_detector.alerts.formats import FORMATS
from tocsin_detector.alerts.open_alerts import GroupChanges
from tocsin_detector.alerts.sinks import AlertFile, SinkMark, Syslog
from tocsin_detector.detector import Detector
from tocsin_detector.errors import DetectorError
from tocsin_detector.flows import InputSettings
from tocsin_detector.live import journal as journal_module
from tocsin_detector.live.flow_reader import FlowReader
from tocsin_detector.live.follower import LogFollower, Position
from tocsin_detector.live.reloader import PolicyFiles, Reloader
from tocsin_detector.live.runner import Runner
from tocsin_detector.live.state import StateFile
from tocsin_detector.model.file import load_model, save_model
from tocsin_detector.starter import STARTER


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


def sources_in(*paths):
    return [json.loads(line)["src_ip"] for path in paths for line in path.read_text().splitlines()]


@pytest.mark.parametrize("share", [0, 0.6, 1])
def test_renaming_the_output_after_a_crash_repeats_nothing_and_leaves_whole_lines(tmp_path, share):
    (tmp_path / "conn.log").write_text(
        HEADER + "".join(probe(n, f"10.0.0.{n}", "198.18.0.1") for n in range(4))
    )
    with pytest.raises(Crash):
        follow_once(tmp_path, share)
    (tmp_path / "alerts").rename(tmp_path / "old")
    follow_once(tmp_path)
    assert sources_in(tmp_path / "old", tmp_path / "alerts") == [f"10.0.0.{n}" for n in range(4)]


@pytest.mark.parametrize("room", [0, 700, 3000])
def test_moving_the_output_away_after_a_full_disk_repeats_nothing_and_leaves_whole_lines(tmp_path, room):
    (tmp_path / "conn.log").write_text(
        HEADER + "".join(probe(n, f"10.0.0.{n}", "198.18.0.1") for n in range(4))
    )
    (tmp_path / "alerts").write_text(
        earlier := json.dumps({"src_ip": "earlier", "more": "." * 500_000}) + "\n"
    )
    limits, judge = resource.getrlimit(resource.RLIMIT_FSIZE), model()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) + room, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*alerts"):
            follow_once(tmp_path, judge=judge)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    shutil.copy(tmp_path / "alerts", tmp_path / "moved")
    (tmp_path / "alerts").unlink()
    follow_once(tmp_path)
    expected = ["earlier", *(f"10.0.0.{n}" for n in range(4))]
    assert sources_in(tmp_path / "moved", tmp_path / "alerts") == expected


def test_a_save_that_a_crash_cut_short_is_dropped_and_a_damaged_one_is_refused(tmp_path):
    (tmp_path / "conn.log").write_text(HEADER + probe())
    follow_once(tmp_path)
    whole = (tmp_path / "state").read_bytes()
    for torn in (whole[:-9], whole[:-9] + bytes(9), whole + b"\0", whole + bytes(99)):
        (tmp_path / "state").write_bytes(torn)
        assert follow_once(tmp_path).stream.counts.flows == 0
    assert sources_in(tmp_path / "alerts") == ["198.18.0.1"]
    for damaged in (b"", b"text", whole[:40], whole[:40] + bytes(9) + whole[49:]):
        (tmp_path / "state").write_bytes(damaged)
        with pytest.raises(DetectorError, match="damaged"):
            follow_once(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_saved_changes_rebuild_the_open_groups(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(journal_module, "_SLACK_BYTES", 3000)
    chance, stream, journal = random.Random(seed), flag_all().stream(), StateFile(tmp_path / "state")
    monkeypatch.setattr(grouping, "PRESENT_FLOWS", 5)
    for turn in range(12):
        lines = [
            probe(
                500 * turn + n, f"198.18.0.{chance.randrange(30)}", f"10.0.0.{n % 4}", chance.randrange(1, 9)
            )
            for n in range(chance.choice([1, 5, 90]))
        ]
        list(stream.feed(flows_of(*lines)))
        stream.groups.announce()
        if chance.random() < 0.6 or turn == 11:
            journal.write(stream, Position(), [], SinkMark())
    journal.restore(restored := flag_all().stream())
    journal.close()
    assert len(stream.groups) and len(stream.groups) < next(stream.groups.whole()).opened
    adapter = TypeAdapter(list[GroupChanges])
    assert adapter.dump_json(list(restored.groups.whole())) == adapter.dump_json(list(stream.groups.whole()))


def test_an_alert_costs_the_same_to_save_however_many_groups_are_open(tmp_path):
    stream, journal, sizes = flag_all().stream(), StateFile(tmp_path / "state"), []
    for hosts in (range(1000), [1000]):
        list(stream.feed(flows_of(*(probe(0, f"10.1.{n // 250}.{n % 250}") for n in hosts))))
        journal.write(stream, Position(), [], SinkMark())
        sizes.append((tmp_path / "state").stat())
    journal.close()
    assert sizes[0].st_ino == sizes[1].st_ino and 0 < sizes[1].st_size - sizes[0].st_size < 2000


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
    assert sources_in(tmp_path / "alerts") == [f"10.0.0.{n}" for n in range(4)]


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
        with ThreadPoolExecutor() as threads:
            lines = threads.submit(received, server)
            assert follow_once(tmp_path, syslog=url).stream.counts.flows == 0
        assert ["198.18.0.1" in line for line in lines.result()] == [True]


def test_two_followers_cannot_share_a_state(tmp_path):
    journal = StateFile(tmp_path / "state")
    with pytest.raises(DetectorError, match="Another"):
        StateFile(tmp_path / "state")
    journal.close()
