"""The real firewall of a host in a namespace, and `tocsin blocks`."""

import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.node.response import wiring
from tests.node.response.wiring import add_address, echo_server, need_nftables, reaches, until
from tests.node.sharing.reporting import alert_line, append, site_settings
from tests.support.in_process import ask, refuse, run  # noqa: F401 (fixtures)
from tocsin_node.member.directory import Directory
from tocsin_node.response.errors import ResponseError
from tocsin_node.response.nftables import Nftables
from tocsin_node.response.responder import REPAIR_SECONDS
from tocsin_node.response.service import acting, beside, responder_for

SCANNER6, FIREWALL6, BEHIND = "2001:db8::9", "2001:db8::1", "10.88.0.2"


@pytest.fixture
def lab(network, tmp_path):
    """This thread is on the firewall host, which also routes to a server behind it."""
    firewall, server, scanner, visitor = (network.add_host() for _ in range(4))
    need_nftables(firewall)
    for host, address in ((firewall, FIREWALL6), (scanner, SCANNER6)):
        add_address(host, f"{address}/64")
    for host, address in ((firewall, "10.88.0.1"), (server, BEHIND)):
        add_address(host, f"{address}/24")
    for host in (scanner, visitor):
        wiring.run(host, "ip", "route", "add", BEHIND, "via", firewall.address)
    wiring.run(
        firewall, "sh", "-c", "cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 | tee conf/*/send_redirects"
    )
    settings = site_settings(
        traffic={"home": ["10.88.0.0/24"]},
        sharing={"outside": ["10.77.0.0/24", "2001:db8::/32"]},
        response={"nftables": True},
    )
    site = Directory.create(tmp_path / "site", "site", settings)
    with ExitStack() as stack:
        for context in (echo_server(firewall), echo_server(server), firewall.inside()):
            stack.enter_context(context)
        lab = SimpleNamespace(site=site, firewall=firewall, scanner=scanner, visitor=visitor)
        lab.targets = (firewall.address, FIREWALL6, BEHIND)
        lab.nft = lambda *words: wiring.run(firewall, "nft", *words)
        lab.responder = lambda: responder_for(site, Nftables("tocsin"))
        lab.flag = lambda *sources: append(site.path / "alerts.json", *map(alert_line, sources))
        yield lab


def test_a_block_covers_both_versions_and_both_paths_and_leaves_other_tables_alone(lab):
    lab.nft(
        "add table inet theirs; add chain inet theirs in { type filter hook input priority -99; policy accept; }"
    )
    theirs, responder = lab.nft("list table inet theirs"), lab.responder()
    assert all(reaches(lab.scanner, target, 20) for target in lab.targets)
    lab.flag(lab.scanner.address, SCANNER6)
    responder.step(time.time())
    assert not any(reaches(lab.scanner, target, 0.5) for target in lab.targets)
    assert reaches(lab.visitor, lab.firewall.address, 20) and reaches(lab.visitor, BEHIND, 20)
    assert lab.nft("list table inet theirs") == theirs

    lab.nft("flush ruleset")
    responder.step(time.time() + REPAIR_SECONDS)
    assert not reaches(lab.scanner, BEHIND, 0.5)


def test_a_dry_run_tells_what_it_would_do_and_touches_nothing(lab, run, caplog):
    lab.site.change_settings(response={"dry_run": True})
    lab.flag(lab.scanner.address)
    lab.responder().step(time.time())
    assert lab.nft("list ruleset") == ""
    assert f"Dry run: would block {lab.scanner.address}" in caplog.text
    assert f"{lab.scanner.address}  would be blocked by nftables" in run("blocks", "--dir", "site").out


def test_gateways_peers_and_the_host_itself_are_spared(lab, ask):
    wiring.run(lab.firewall, "ip", "route", "add", "default", "via", "10.77.0.254")
    wiring.run(lab.firewall, "ip", "route", "add", "default", "via", "2001:db8::fe")
    lab.site.change_settings(
        ledger={"rpc_url": "http://[2001:db8::c]:8545"},
        ipfs={"peers": ["/ip4/10.77.0.200/tcp/4001/p2p/id"]},
        response={"allow": ["10.77.0.100/30"]},
    )
    (lab.site.path / "watchlist.json").write_text(
        '{"version": 1, "peers": [{"member": "m", "host": "10.77.0.50"}]}'
    )
    spared = {
        **dict.fromkeys(("10.77.0.254", "2001:db8::fe"), "it is this host's gateway"),
        lab.firewall.address: "it is this host",
        "2001:db8::c": "it serves the chain",
        "10.77.0.200": "the settings name it as an IPFS node",
        "10.77.0.101": "[response] allow holds 10.77.0.100/30",
        "10.77.0.50": "member m announced it",
    }
    lab.flag(*spared)
    lab.responder().step(time.time())
    shown = ask("blocks", "--dir", "site")
    assert ({row["address"]: row["spared"] for row in shown["spared"]}, shown["blocks"]) == (spared, [])
    assert "elements" not in lab.nft("list ruleset")

    lab.site.change_settings(response={"allow_members": False})
    lab.responder().step(time.time())
    assert [row["address"] for row in ask("blocks", "--dir", "site")["blocks"]] == ["10.77.0.50"]


def test_blocks_says_why_and_lifts_with_the_node_running_or_not(lab, run, ask, refuse, monkeypatch):
    scanner = lab.scanner.address
    assert run("blocks", "--dir", "site").out == "Nothing is blocked.\n"
    lab.flag(scanner, SCANNER6)
    with beside(lab.responder().run):
        until(lambda: ask("blocks", "--dir", "site")["blocks"])
        assert "    this site's model flagged 40 inbound flows" in run("blocks", "--dir", "site").out
        assert ask("blocks", "--dir", "site", "lift", scanner)["lifted"] == [scanner]
        lab.flag(scanner)
        assert reaches(lab.scanner, BEHIND, 20) and not reaches(lab.scanner, FIREWALL6, 0.5)
        ask("blocks", "lift", scanner, "--hours", "0", "--dir", "site")
        until(lambda: len(ask("blocks", "--dir", "site")["blocks"]) == 2)
    assert not reaches(lab.scanner, BEHIND, 0.5)

    monkeypatch.setattr("tocsin_cli.commands.blocks._LIFT_SECONDS", 0)
    assert ask("blocks", "lift", "--all", "--dir", "site")["lifted"] == [scanner, SCANNER6]
    assert all(reaches(lab.scanner, target, 20) for target in lab.targets)
    lab.responder().step(time.time())
    assert "elements" not in lab.nft("list ruleset")
    refuse("not an IP address", "blocks", "lift", "10.77.0.0/24", "--dir", "site")
    refuse("either", "blocks", "lift", "--dir", "site")


def test_a_node_that_cannot_block_says_so_and_does_not_start(tmp_path, monkeypatch):
    fake = tmp_path / "nft"
    fake.write_text(
        "#!/bin/sh\necho 'netlink: Error: cache initialization failed: Operation not permitted' >&2; exit 1"
    )
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    site = Directory.create(tmp_path / "site", "site", site_settings(response={"nftables": True}))
    with pytest.raises(ResponseError, match="CAP_NET_ADMIN"), acting(site, threading.Event()):
        pass
