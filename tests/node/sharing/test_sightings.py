import time
from contextlib import closing
from ipaddress import ip_address, ip_network

import pytest

from tests.node.sharing.reporting import HOME, OTHER, OUTSIDE, SCANNER, alert_line, append
from tocsin_node.sharing import sightings as module
from tocsin_node.sharing.addresses import Boundary, parse_address
from tocsin_node.sharing.reports import LIFETIME_SECONDS
from tocsin_node.sharing.sightings import Sightings

BOUNDARY = Boundary(
    tuple(map(ip_network, ["11.22.33.0/24", "203.0.113.128/25"])), tuple(map(ip_network, OUTSIDE))
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "alerts.json"


@pytest.fixture
def seen(path):
    with closing(Sightings(path, BOUNDARY)) as sightings:
        yield lambda later=0: {str(a): r.flows for a, r in sightings.read(time.time() + later).items()}


@pytest.mark.parametrize("text", ["11.22.34.1", "2a00::1", SCANNER, f"::ffff:{SCANNER}", "2002:b16:2201::1"])
def test_public_and_declared_addresses_are_outside(text):
    assert BOUNDARY.is_outside(parse_address(text))


@pytest.mark.parametrize(
    "text",
    [
        *("11.22.33.4", "203.0.113.200", "10.0.0.1", "100.64.0.1", "198.51.100.1", "127.0.0.1", "0.0.0.0"),
        *("224.0.1.1", "255.255.255.255", "fd00::1", "fe80::1%eth0", "fec0::1", "ff0e::1", "::"),
        *(
            "::ffff:11.22.33.4",
            "::11.22.33.4",
            "64:ff9b::11.22.33.4",
            "2002:b16:2104::1",
            "2a00::5efe:10.0.0.1",
        ),
    ],
)
def test_home_and_private_addresses_are_not_outside_in_any_spelling(text):
    assert not BOUNDARY.is_outside(parse_address(text))


def test_alerts_add_up_but_a_summary_replaces_its_alert(path, seen):
    assert seen() == {}
    append(path, alert_line(count=5, id="1"), alert_line(count=7, id="2"))
    assert seen() == {SCANNER: 12}
    append(path, alert_line(count=50, id="1", is_summary=True), alert_line(count=5, id="1"))
    assert seen() == {SCANNER: 57}
    assert seen(LIFETIME_SECONDS + 1) == {}


def test_a_crowds_flows_are_not_charged_to_its_first_member(path, seen):
    append(path, alert_line([SCANNER, OTHER, OTHER], count=9000, grouped_by="target"))
    assert seen() == {SCANNER: 1, OTHER: 2}


def test_only_the_models_own_recent_alerts_on_outside_sources_count(path, seen):
    append(
        path,
        *(alert_line(category="watched"), alert_line(category="unfamiliar")),
        *(alert_line(end=time.time() - LIFETIME_SECONDS - 5), alert_line(end=time.time() + 3600)),
        *(alert_line(HOME, SCANNER), alert_line("11.22.33.4"), alert_line("00:11:22:33:44:55")),
    )
    assert seen() == {}
    with closing(Sightings(path, BOUNDARY, outbound=True)) as both_ways:
        (found,) = both_ways.read(time.time()).values()
    assert (found.address, found.outbound, found.protocol, found.port) == (ip_address(SCANNER), True, 6, 22)


def test_bad_and_half_written_lines_cost_no_good_one(path, seen, caplog):
    good = alert_line().encode()
    bad = [b"\xff\x00", b"[1]", b'{"tocsin": {"version": 2}}', b"[" * 100_000, b"x" * (3 << 20), b""]
    path.write_bytes(
        b"\xef\xbb\xbf" + alert_line(OTHER).encode()[:-1] + b"\r\n" + b"\n".join(bad) + good[:50]
    )
    assert seen() == {OTHER: 40}
    with path.open("ab") as file:
        file.write(good[50:])
    assert seen() == {OTHER: 40, SCANNER: 40}
    assert len(caplog.records) == 1


def test_rotation_by_renaming_or_truncating_loses_nothing(path, seen):
    append(path, alert_line(count=10))
    seen()
    append(path, alert_line(count=20))
    path.rename(path.with_suffix(".1"))
    append(path, alert_line(count=30))
    assert seen() == {SCANNER: 60}
    path.write_text(alert_line(count=40) + alert_line(count=50))
    assert seen() == {SCANNER: 150}


def test_memory_is_bounded_by_keeping_the_latest(path, seen, monkeypatch):
    monkeypatch.setattr(module, "MOST_SIGHTINGS", 3)
    append(path, *(alert_line(f"203.0.113.{n}") for n in range(9)))
    assert list(seen()) == ["203.0.113.6", "203.0.113.7", "203.0.113.8"]
