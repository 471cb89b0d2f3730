"""Three sites train a model on synthetic traffic. A host scans two of them, and the third blocks it."""

import json
import threading
from contextlib import ExitStack
from datetime import datetime

import pytest

from tests.node.response import wiring
from tests.node.response.wiring import (
    connect,
    echo_server,
    echoes,
    logged,
    need_nftables,
    open_vswitch,
    reaches,
    scan,
    until,
)
from tests.support.federation import Lab, Member, add_site
from tests.support.in_process import ask, run  # noqa: F401 (fixtures)
from tocsin_cli.bench.scenario import build_scenario
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_ledger.ethereum.accounts import read_account
from tocsin_ledger.terms import Terms
from tocsin_node.admin import founding
from tocsin_node.member.directory import Directory
from tocsin_node.response.service import acting
from tocsin_services.devnet.launch import run_devnet
from tocsin_services.processes import TOCSIN, Children

ROUNDS = 4
BLOCK_SECONDS = 25


def found_sites(path, devnet):
    scenario = build_scenario(ScenarioOptions(sites=3, attackers=0))
    admin = founding.create_admin(path, devnet.rpc_url, devnet.ipfs_api, read_account(devnet.faucet_key))
    paths = [add_site(admin, name, data).path for name, data in zip("abc", scenario.sites, strict=True)]
    founding.deploy(admin, scenario.charter, scenario.weights, Terms(3, 600, 0, ROUNDS))
    return admin, [Directory(path) for path in paths]


@pytest.mark.parametrize("limit", [None, pytest.param(5, marks=pytest.mark.long)])
def test_a_host_that_scans_two_sites_is_blocked_at_a_third(network, tmp_path, ask, capsys, limit):
    # The chain, IPFS and the sites' nodes run on the third site's firewall host.
    firewall, *servers, scanner, visitor = (network.add_host() for _ in range(6))
    need_nftables(firewall)
    with ExitStack() as stack:
        switches = stack.enter_context(open_vswitch(network, tmp_path / "logs"))
        stack.enter_context(firewall.inside())
        admin, sites = found_sites(
            tmp_path / "federation", stack.enter_context(run_devnet(tmp_path / "devnet"))
        )
        for port, (site, server) in enumerate(zip(sites, servers, strict=True), 6653):
            third = site is sites[2]
            site.change_settings(
                traffic={"home": [server.address]},
                sharing={"publish": True, "outside": ["10.77.0.0/24"]},
                response={
                    "nftables": third,
                    "openflow": third,
                    "seconds": BLOCK_SECONDS,
                    "controller": {"port": port},
                },
            )
            bridge = switches.put_before(server, port)
        lab = Lab(admin, None, [Member(site) for site in sites], None)
        lab.run_until(lambda history: history.finished)
        lab.settle()
        for site in sites[:2]:
            stack.enter_context(acting(site, threading.Event()))
        children = stack.enter_context(Children(tmp_path / "logs"))
        node = children.start("node", [*TOCSIN, "node", "run", "--dir", str(sites[2].path)])
        controllers = [switches.start_controller(site) for site in sites]
        for controller in controllers:
            logged(controller, "Switch")
        logged(node, "Running")
        for host in (firewall, *servers):
            stack.enter_context(echo_server(host))
        visits = [stack.enter_context(connect(visitor, host.address)) for host in (firewall, *servers)]
        assert all(map(echoes, visits))
        guarded = (firewall.address, servers[2].address)

        scan(scanner, servers[0])
        until(lambda: lab.history.alerts)
        assert ask("watchlist", "--dir", sites[2].path)["entries"] == []
        scan(scanner, servers[1])
        blocks = [logged(each, "Blocked") for each in (node, controllers[2])]
        # A block's timestamp is rounded down to the second, so these err on the long side.
        reported = next(posting.time for posting in lab.history.alerts if posting.member == 1)
        delays = [datetime.fromisoformat(block["time"]).timestamp() - reported for block in blocks]

        assert not any(reaches(scanner, address) for address in guarded)
        assert all(map(echoes, visits))
        assert all(reaches(visitor, address, 20) for address in guarded)
        alerts = [json.loads(line) for line in (sites[2].path / "alerts.json").read_text().splitlines()]
        assert scanner.address not in {alert["src_ip"] for alert in alerts}
        assert reaches(scanner, servers[0].address, 20), "blocking is off at the first site"
        lists = [ask("watchlist", "--dir", site.path)["entries"] for site in sites]
        assert lists[0] == lists[1] == lists[2]
        assert [(e["address"], sorted(w["site"] for w in e["evidence"])) for e in lists[0]] == [
            (scanner.address, ["a", "b"])
        ]
        assert scanner.address in wiring.run(firewall, "nft", "list", "table", "inet", "tocsin")
        assert len(switches.drops(bridge)) == 2

        node.kill()
        controllers[2].kill()
        until(lambda: all(reaches(scanner, address) for address in guarded), BLOCK_SECONDS + 60)
        assert all(map(echoes, visits))

    with capsys.disabled():
        print(
            f"\nFrom the second report to the block: nftables {delays[0]:.2f} s, OpenFlow {delays[1]:.2f} s"
        )
    assert limit is None or max(delays) < limit
