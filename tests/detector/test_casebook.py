"""Alerts and verdicts in SQLite."""

import json
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing, contextmanager
from functools import cache

import pytest

from tests.detector.casework import CALLER, DAY, HOME, SCANNER, calls, lines_on, scan
from tests.detector.traffic import flows_of, probe, probes
from tocsin_detector.casebook.casebook import Casebook
from tocsin_detector.casebook.database import labels_in, revision_of, transaction
from tocsin_detector.casebook.reading import PAGE, STATES, CaseReader
from tocsin_detector.detector import Detector
from tocsin_detector.errors import DetectorError
from tocsin_detector.features.home_network import home_network
from tocsin_detector.live.reloader import PolicyFiles, Reloader
from tocsin_detector.starter import STARTER

LATEST = (float("inf"), 0)


@cache
def examples():
    """A scan, a channel, and a scan from outside of a third host."""
    inbound = probes(range(300)).replace(CALLER, "10.0.0.9")
    return [max(lines_on(log), key=len) for log in (scan(), calls(), inbound)]


def copy(kind, number, **changes):
    event = json.loads(examples()[kind])
    event["tocsin"] |= {"alert_id": f"alert-{number:04}", **changes}
    return json.dumps(event)


@pytest.fixture
def book(tmp_path):
    return Casebook(tmp_path / "console" / "casebook.sqlite")


@contextmanager
def reading(book):
    with transaction(book.path) as connection:
        yield CaseReader(connection)


def states(book):
    with reading(book) as cases:
        return {case.id: state for state in STATES for case in cases.in_state(state, LATEST)}


def ranking(book):
    with reading(book) as cases:
        return [(host.address, round(host.risk)) for host in cases.hosts()]


def test_one_channel_outranks_many_scans_from_outside_until_it_is_dismissed(book):
    book.write([copy(1, 0), *(copy(2, n) for n in range(1, 200))])
    assert [host for host, _ in ranking(book)] == [CALLER, "10.0.0.9"]
    book.judge("alert-0000", "benign")
    assert ranking(book)[1] == (CALLER, 0)
    book.judge("alert-0000", "attack")
    assert ranking(book)[0] == (CALLER, 100)
    book.write([copy(0, 500, end="2023-11-29T00:47:00Z")])
    assert dict(ranking(book))[CALLER] == 50
    assert book.path.stat().st_mode & 0o077 == 0


def test_a_dismissal_silences_the_like_that_is_there_and_that_comes_until_it_is_undone(book):
    book.write([copy(0, 0), copy(0, 1), copy(1, 2)])
    assert book.judge("alert-0000", "benign").others == 1
    book.write([copy(0, 3)])
    assert sorted(states(book).values()) == ["dismissed", "open", "silenced", "silenced"]
    assert book.judge("alert-0000", None).others == 2
    assert set(states(book).values()) == {"open"} and labels_in(book.path) == []


def test_a_running_detector_heeds_a_dismissal_at_once_and_still_hears_the_rest(book):
    book.write([copy(0, 0), copy(1, 1)])
    reloader = Reloader(PolicyFiles(STARTER, casebook=book.path), None, home_network([HOME]), print)

    def heard(day):
        reloader.update()
        at = day * DAY
        log = scan(start=at) + scan(start=at, src="10.0.0.8") + calls(at) + calls(at, dst="198.18.0.2")
        alerts = [*reloader.stream.feed(flows_of(log)), *reloader.stream.groups.finish()]
        return {alert.peer if alert.lead.src_addr == CALLER else alert.lead.src_addr for alert in alerts}

    for number in (0, 1):
        book.judge(f"alert-000{number}", "benign")
    assert heard(2) == {"10.0.0.8", "198.18.0.2"}
    book.judge("alert-0000", None)
    assert heard(4) == {SCANNER, "10.0.0.8", "198.18.0.2"}


def test_dismissing_a_crowd_silences_the_next_crowd_but_no_inside_host(book):
    def crowd(network):
        return "".join(probe(n / 9, f"{network}.{n // 9}", port=1024 + n) for n in range(1800))

    book.write([line := max(lines_on(crowd("198.18.1")), key=len)])
    rule = book.judge(json.loads(line)["tocsin"]["alert_id"], "benign").rule
    assert str(rule).startswith(f"inbound traffic to {CALLER} that")
    detector = Detector.load(home=home_network([HOME]))
    assert not detector.alerts(flows_of(crowd("198.18.2")), [rule])
    assert detector.alerts(flows_of(crowd("10.0.2")), [rule])


def test_a_verdict_follows_its_alert_as_it_grows_and_a_repeat_changes_nothing(book):
    book.write([copy(0, 0, flow_count=30)])
    assert book.judge("alert-0000", "attack").label == "scan"
    before = revision_of(book.path)
    book.write([copy(0, 0, flow_count=30), copy(0, 0, flow_count=1)])
    assert revision_of(book.path) == before
    book.write([grown := copy(0, 0, flow_count=900)])
    assert revision_of(book.path) > before and labels_in(book.path) == [(grown.encode(), "scan")]


def test_retention_keeps_an_alert_as_long_as_its_verdict(book, monkeypatch):
    book.write([copy(n % 3, n) for n in range(9)])
    book.judge("alert-0000", "benign")
    book.tidy(days=90, most=5, verdict_days=400)
    assert sorted(states(book)) == [f"alert-000{n}" for n in (0, 4, 5, 6, 7, 8)]
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 399 * DAY)
    book.write([copy(0, 9)])
    book.tidy(days=90, most=5, verdict_days=400)
    assert states(book) == {"alert-0000": "dismissed", "alert-0009": "silenced"}
    monkeypatch.setattr(time, "time", lambda: now + 401 * DAY)
    book.tidy(days=90, most=5, verdict_days=400)
    assert states(book) == {"alert-0009": "open"} and len(ranking(book)) == 1


def test_the_counts_stay_true_whatever_happens(book):
    rng = random.Random(0)
    for step in range(60):
        number = rng.randrange(12)
        book.write([copy(number % 3, number, flow_count=step + 21)])
        book.judge(f"alert-{number:04}", rng.choice(["benign", "attack", None, None]))
        book.tidy(days=90, most=rng.randrange(3, 12))
        true = Counter(states(book).values())
        with reading(book) as cases:
            assert all(cases.counts[state] == true[state] for state in STATES)
            assert sum((host.states for host in cases.hosts()), Counter()) == true
            for state in ("open", "silenced"):
                for case in cases.in_state(state, LATEST):
                    assert bool(cases.dismissal_of(case)) == (state == "silenced")


def test_pages_lose_and_repeat_no_alert_of_the_same_moment(book):
    book.write([copy(n % 2, n) for n in range(130)])
    seen, before = [], LATEST
    with reading(book) as cases:
        while page := cases.in_state("open", before)[:PAGE]:
            seen, before = seen + [case.id for case in page], (page[-1].last, page[-1].number)
    assert len(seen) == len(set(seen)) == 130


def test_another_file_is_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("not a database, and long enough to tell\n" * 9)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE alerts (theirs)")
    for path in (tmp_path / "text", tmp_path / "other"):
        content = path.read_bytes()
        with pytest.raises(DetectorError, match="casebook"):
            Casebook(path).write([copy(0, 0)])
        assert path.read_bytes() == content
