"""Three real nodes train a model. A host scans two of the sites, and the third blocks it."""

import json
from contextlib import ExitStack
from datetime import datetime

import pytest

from tests.federation import add_site
from tests.node.response.wiring import (
    connect,
    echo_server,
    echoes,
    logged,
    need_nftables,
    open_vswitch,
    reaches,
    run,
    scan,
    until,
)
from tocsin_cli import founding
from tocsin_cli.children import TOCSIN, Children
from tocsin_cli.devnet.launch import run_devnet
from tocsin_cli.directory import Directory
from tocsin_cli.scenario import build_scenario
from tocsin_cli.scenario_options import ScenarioOptions
from tocsin_ledger.accounts import read_account
from tocsin_ledger.records import Terms

ROUNDS = 4
BLOCK_SECONDS = 25


def found_sites(path, devnet):
    scenario = build_scenario(ScenarioOptions(sites=3, attackers=0))
    admin = founding.create_admin(path, devnet.rpc_url, devnet.ipfs_api, read_account(devnet.faucet_key))
    paths = [add_site(admin, name, data).path for name, data in zip("abc", scenario.sites, strict=True)]
    founding.hold_first_ceremony(admin)
    federation = founding.deploy(admin, scenario.charter, scenario.weights, Terms(3, 600, 0, ROUNDS))
    return federation, [Directory(path) for path in paths]


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later["time"]) - datetime.fromisoformat(earlier["time"])).total_seconds()


@pytest.mark.parametrize("limit", [None, pytest.param(5, marks=pytest.mark.long)])
def test_a_host_that_scans_two_sites_is_blocked_at_a_third(network, tmp_path, tocsin, limit):
    # The chain and all three nodes run on the third site's firewall host.
    firewall, *servers, scanner, visitor = (network.add_host() for _ in range(6))
    need_nftables(firewall)
    with ExitStack() as stack:
        switches = stack.enter_context(open_vswitch(network, tmp_path / "logs"))
        stack.enter_context(firewall.inside())
        federation, sites = found_sites(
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
        children = stack.enter_context(Children(tmp_path / "logs"))
        nodes = [children.start(s.path.name, [*TOCSIN, "node", "run", "--dir", str(s.path)]) for s in sites]

        def trained():
            for node in nodes:
                node.check()
            federation.poll()
            return federation.history.finished and all(site.model_file.exists() for site in sites)

        until(trained, 300)
        controllers = [switches.start_controller(site) for site in sites]
        for controller in controllers:
            logged(controller, "Switch")
        for host in (firewall, *servers):
            stack.enter_context(echo_server(host))
        visits = [stack.enter_context(connect(visitor, host.address)) for host in (firewall, *servers)]
        assert all(map(echoes, visits))
        guarded = (firewall.address, servers[2].address)

        scan(scanner, servers[0])
        logged(nodes[0], "Reported")
        assert json.loads(tocsin("watchlist", "--dir", sites[2].path, "--json").stdout)["entries"] == []
        scan(scanner, servers[1])
        report = logged(nodes[1], "Reported")
        delays = [seconds_between(report, logged(each, "Blocked")) for each in (nodes[2], controllers[2])]

        assert not any(reaches(scanner, address) for address in guarded)
        assert all(map(echoes, visits))
        assert all(reaches(visitor, address, 20) for address in guarded)
        alerts = [json.loads(line) for line in (sites[2].path / "alerts.json").read_text().splitlines()]
        assert scanner.address not in {alert["src_ip"] for alert in alerts}
        assert reaches(scanner, servers[0].address, 20), "blocking is off at the first site"
        lists = [json.loads((site.path / "watchlist.json").read_text())["entries"] for site in sites]
        assert lists[0] == lists[1] == lists[2]
        assert [(e["address"], sorted(w["site"] for w in e["evidence"])) for e in lists[0]] == [
            (scanner.address, ["a", "b"])
        ]
        assert scanner.address in run(firewall, "nft", "list", "table", "inet", "tocsin")
        assert len(switches.drops(bridge)) == 2

        nodes[2].kill()
        controllers[2].kill()
        until(lambda: all(reaches(scanner, address) for address in guarded), BLOCK_SECONDS + 60)
        assert all(map(echoes, visits))

    print(f"From the second report to the block: nftables {delays[0]:.2f} s, OpenFlow {delays[1]:.2f} s")
    assert limit is None or max(delays) < limit
