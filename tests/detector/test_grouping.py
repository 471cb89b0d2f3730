"""No crowd and no wrong clock may hide an attacker, or repeat an alert."""

from collections import Counter

import pytest

from tests.detector.traffic import flows_of, probe
from tocsin_detector.alerts import grouping
from tocsin_detector.alerts.open_alerts import OpenAlerts
from tocsin_detector.detector import Detector

YEAR = 365 * 86_400


@pytest.fixture(scope="module")
def detector():
    return Detector.load(threshold=-100)


def announced(stream, *batches):
    alerts = []
    for lines in batches:
        alerts += [*stream.feed(flows_of(*lines)), *stream.groups.announce()]
    return [alert for alert in alerts if not alert.is_summary]


@pytest.mark.parametrize("crowd", ["10.1", "198.18"])
def test_an_inside_attacker_is_named_however_many_groups_are_open(detector, crowd):
    others = [
        probe(n / 100, f"{crowd}.{n // 250}.{n % 250}", f"10.9.{n // 250}.{n % 250}") for n in range(2100)
    ]
    scans = [probe(30 + n / 100, f"10.66.6.{n % 5}", port=n + 1) for n in range(100)]
    alerts = detector.alerts(flows_of(*others, *scans))
    assert {f"10.66.6.{n}" for n in range(5)} <= {a.lead.src_addr for a in alerts if a.sources == 1}
    assert sum(alert.count for alert in alerts) == 2200


def test_past_the_limit_of_inside_groups_the_longest_unused_end_early(detector, monkeypatch):
    monkeypatch.setattr(grouping, "MOST_OPEN_INSIDE", 10)
    lines = [probe(2 * n + busy, "10.0.0.1" if busy else f"10.1.0.{n}") for n in range(60) for busy in (0, 1)]
    stream = detector.stream()
    alerts = list(stream.feed(flows_of(*lines)))
    assert len(stream.groups) <= 10
    named = Counter(alert.lead.src_addr for alert in [*alerts, *stream.groups.finish()])
    assert len(named) == 61 and named["10.0.0.1"] <= 2  # As a channel, and then as a scan.


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("error", [3600, YEAR, 100 * YEAR, -YEAR])
@pytest.mark.parametrize("source", ["198.18.9.9", "198.18.0.0", "10.0.0.0"])
def test_a_misdated_flow_ends_no_group(detector, source, error, size):
    lines = []
    for turn in range(3):
        lines += [probe(turn, f"198.18.0.{n}", f"10.9.0.{n}") for n in range(2)]
        lines += [probe(turn, "10.0.0.0", "10.9.0.0"), probe(turn + error, source, "10.9.0.0")]
    stream = detector.stream()
    alerts = announced(stream, *(lines[at : at + size] for at in range(0, len(lines), size)))
    assert len(stream.groups) == len(alerts)
    keys = Counter((a.lead.src_addr, a.grouped_by) for a in alerts if abs(a.lead.time - 1.7e9) < 10)
    assert set(keys.values()) == {1} and len(keys) >= 2


def test_nor_does_a_burst_from_the_future_or_one_just_after_a_restart(detector):
    stream = detector.stream()
    assert len(announced(stream, [probe(0)])) == 1
    stream.groups = OpenAlerts(stream.names, stream.groups.whole())
    announced(stream, [probe(YEAR, "198.18.9.9")], [probe(100 * YEAR + n, "198.18.9.8") for n in range(1500)])
    assert not announced(stream, [probe(1)])


def test_a_group_ends_once_the_log_has_left_it_behind(detector):
    stream = detector.stream()
    assert not list(stream.feed(flows_of(probe(0))))
    (ended,) = stream.feed(flows_of(*(probe(5000 + n, "198.18.9.9") for n in range(1000))))
    assert ended.lead.src_addr == "198.18.0.1"


def test_groups_that_are_over_take_no_room_and_make_no_crowd(detector, monkeypatch):
    monkeypatch.setattr(grouping, "MOST_OPEN", 10)
    alerts = detector.alerts(flows_of(*(probe(2000 * n, f"198.18.0.{n}") for n in range(18))))
    assert [alert.grouped_by for alert in alerts] == ["source"] * 18
