import random
from ipaddress import ip_address, ip_network

import pytest
from pydantic import ValidationError

from tests.node.sharing.reporting import HOME, OTHER, OUTSIDE, SCANNER, report
from tocsin_node.response import allowlist
from tocsin_node.response.allowlist import Allowlist, Surroundings
from tocsin_node.response.nftables import Nftables
from tocsin_node.response.policy import AddressBlock, plan_blocks
from tocsin_node.response.settings import ResponseSettings
from tocsin_node.sharing.addresses import Boundary
from tocsin_node.sharing.watchlist import Evidence, Peer, WatchEntry

NOW = 1_800_000_000
BOUNDARY = Boundary((), tuple(map(ip_network, OUTSIDE)))
NOBODY = Allowlist(BOUNDARY)


def entry(address=SCANNER, flows=(40, 40), last=NOW, expires=NOW + 20_000, handshakes=0):
    common = {"trust": 0.7, "first": last, "last": last, "handshakes": handshakes, "direction": "inbound"}
    words = [Evidence(site="s", flows=n, protocol=None, port=None, transaction="", **common) for n in flows]
    return WatchEntry(
        address=address, expires=expires, sites=len(words), trust=1.4, last=last, evidence=words
    )


def blocked(entries=(), own=(), allowed=NOBODY, lifts=(), now=NOW, **settings):
    plan = plan_blocks(entries, own, allowed, dict(lifts), ResponseSettings(**settings), now)
    return {str(block.address): block.expires - NOW for block in plan.blocks}


def test_everything_is_off_by_default():
    assert (ResponseSettings().nftables, ResponseSettings().openflow) == (False, False)


def test_a_block_needs_enough_flows_from_each_site_whose_word_it_rests_on():
    assert blocked(own=[report(last=NOW, flows=9)]) == blocked([entry(flows=(10**9, 9))]) == {}
    assert blocked(own=[report(last=NOW, flows=10)]) == blocked([entry(flows=(10, 10))]) == {SCANNER: 3600}
    assert blocked([entry()], [report(last=NOW)], min_sites=3, own_alerts=False) == {}
    assert blocked(own=[report(last=NOW, outbound=True)]) == {}
    assert blocked([entry(), entry(OTHER, handshakes=1)], [report(last=NOW)], min_handshakes=1) == {
        OTHER: 3600
    }


def test_a_block_ends_after_its_time_or_with_its_listing():
    assert blocked([entry(), entry(OTHER, expires=NOW + 5)], seconds=60) == {SCANNER: 60, OTHER: 5}
    assert blocked([entry()], [report(last=NOW)], seconds=60, now=NOW + 60) == {}


def test_a_lift_holds_for_its_time():
    lifts = {ip_address(SCANNER): NOW + 10}
    assert (blocked([entry()], lifts=lifts), blocked([entry()], lifts=lifts, now=NOW + 10)) == (
        {},
        {SCANNER: 3600},
    )


def test_past_the_cap_the_best_attested_are_blocked():
    crowd = [report(f"2001:db8::{n}", NOW, flows=10**6) for n in range(1, 9)]
    entries = [entry(flows=(10, 10**9)), entry(OTHER, flows=(20, 20))]
    assert list(blocked(entries, crowd, max_blocks=2)) == [OTHER, SCANNER]


def test_the_allowlist_and_the_cap_always_win():
    chance = random.Random(0)
    pool = [HOME, *(f"203.0.113.{n}" for n in range(32))]
    for _ in range(50):
        network, host = ip_network((chance.choice(pool), 29), strict=False), chance.choice(pool)
        entries, own = map(entry, chance.sample(pool, 20)), [report(a, NOW) for a in chance.sample(pool, 20)]
        cap = chance.randrange(1, 30)
        found = blocked(
            entries, own, Allowlist(BOUNDARY, [network], {ip_address(host): "why"}), max_blocks=cap
        )
        assert 0 < len(found) <= cap
        assert not any(address in (HOME, host) or ip_address(address) in network for address in found)


def test_resolvers_and_peers_are_spared_but_a_members_name_shelters_only_a_few(tmp_path, monkeypatch):
    (tmp_path / "resolv.conf").write_text("# nameserver 203.0.113.1\nnameserver 203.0.113.2\nnameserver\n")
    monkeypatch.setattr(allowlist, "RESOLVER_FILES", [tmp_path / "resolv.conf", tmp_path / "absent"])
    names = {"chain.test": [3, 4, 5], "member.test": range(10, 200)}

    def look_up(host, *_, **__):
        if host not in names:
            raise OSError("no such name")
        return [(0, 0, 0, "", (f"203.0.113.{n}", 0)) for n in names[host]]

    monkeypatch.setattr("socket.getaddrinfo", look_up)
    peers = [Peer(member="m", host=host) for host in ("member.test", "203.0.113.6", "gone.test")]
    surroundings = Surroundings(BOUNDARY, (), {"chain.test": "it serves the chain"})

    def spared(found):
        return [n for n in range(256) if found.reason(ip_address(f"203.0.113.{n}"))]

    assert spared(surroundings.allowlist(peers)) == [2, 3, 4, 5, 6, 10, 11]
    assert spared(surroundings.allowlist([])) == [2, 3, 4, 5]


def test_nothing_but_an_address_and_a_timeout_reaches_the_firewall():
    blocks = [
        AddressBlock(address="2001:db8::9%x }; flush ruleset", expires=NOW + 90, reasons=[]),
        AddressBlock(address=SCANNER, expires=NOW, reasons=[]),
    ]
    elements = [line for line in Nftables("tocsin").script(blocks, NOW).splitlines() if "element" in line]
    assert elements == ["add element inet tocsin blocked6 { 2001:db8::9 timeout 90s0ms }"]


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"min_flows": 1},
            {"min_sites": 1},
            {"seconds": 0},
            {"allow": ["10.0.0.0/33"]},
            {"table": "filter"},
        ),
        *({"table": "tocsin\n"}, {"controller": {"host": "0.0.0.0"}}, {"controller": {"key": "key.pem"}}),
    ],
)
def test_unsafe_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        ResponseSettings(**settings)
