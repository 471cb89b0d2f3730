"""A federation changes its members, key and admin while it runs, and still audits."""

import json

from tests.support.federation import Member, found
from tests.support.in_process import ask, refuse, run  # noqa: F401 (fixtures)
from tocsin_detector.model.file import load_model
from tocsin_ledger.terms import Ending
from tocsin_node.member.directory import Directory


def approve(ask, proposal, sites=(0, 1)):
    return [ask("member", "approve", proposal, "--dir", f"federation/site-{site}")["made"] for site in sites]


def between_rounds(lab):
    """Plays the round that is due. The test then has a quiet moment for its changes."""
    lab.skip_interval()
    lab.federation.chain.request("evm_mine")
    return lab.play()


def test_a_year_of_changes(tmp_path, devnet, ask, refuse, run):
    from tests.support.plain_chain import run_plain_chain

    with run_plain_chain(tmp_path / "chain") as chain:
        lab = found(tmp_path / "federation", devnet, chain=chain, interval=3600)
        assert lab.play().ending is Ending.COMMITTED
        lab.settle()

        name = "Université [bold]du Nord"
        request = ask("init", "--dir", "north", "--name", name)["join_request"]
        (added,) = ask("member", "add", request)["members"]
        assert ask("join", added["invitation"], "--dir", "north")["admitted"] is False
        refuse("is not a member", "node", "run", "--dir", "north")
        assert f"admit {name}" in run("status").out
        assert approve(ask, added["proposal"]) == [False, True]
        refuse("A site needs logs", "node", "run", "--dir", "north")
        failed = [
            c for c in json.loads(run("doctor", "--dir", "north", "--json").out)["checks"] if not c["ok"]
        ]
        assert "data" in [check["name"] for check in failed]
        assert all(check["fix"] for check in failed)
        north = Directory(tmp_path / "north")
        lab.scenario.sites[0].save(north.path / "flows.safetensors")
        north.change_settings(traffic={"prepared": "flows.safetensors"})
        lab.sites.append(Member(north))
        assert ask("status")["exposure"]["site-1"] == "in sums of 3 or more"
        regroup = ask("federation", "regroup")["proposal"]
        assert "regroup the federation" in run("status").out
        approve(ask, regroup)
        assert 4 in between_rounds(lab).updates

        refuse("is a keyholder", "member", "leave", "--dir", "federation/site-0")
        keyholders = [word for site in ("site-1", "site-2", name) for word in ("--keyholder", site)]
        approve(ask, ask("keygen", *keyholders)["proposal"])
        approve(ask, ask("member", "remove", "site-0")["proposal"], (1, 2))
        for site in lab.sites:
            site.do("keep_key")
        third = between_rounds(lab)
        assert (third.key.epoch, sorted(third.key.published), third.cohorts) == (2, [1, 2, 4], (0b10110,))
        assert third.judgement.opened == 1
        refuse("no longer a member", "node", "run", "--dir", "federation/site-0")

        assert ask("status")["exposure"]["site-1"] == "isolated"
        cost = ask("member", "pause", "--dir", "north", "--dry-run")
        assert not cost["paused"] and "No round could run" in cost["cost"]
        assert "paused" not in [member["state"] for member in ask("status")["members"]]
        ask("member", "pause", "--dir", "north")
        assert [m["state"] for m in ask("status")["members"] if m["name"] in ("site-0", name)] == [
            "gone",
            "paused",
        ]
        ask("member", "resume", "--dir", "north")
        approve(ask, ask("federation", "pause")["proposal"], (1, 2))
        assert ask("status")["paused"]

        heir = ask(
            "init", "--dir", "heir", "--role", "admin", "--rpc", chain.rpc_url, "--ipfs", devnet.ipfs_api
        )
        approve(ask, ask("federation", "handover", heir["account"])["proposal"], (1, 2))
        ask("federation", "accept", ask("status")["contract"], "--dir", "heir")
        refuse("not the admin", "federation", "resume")
        approve(ask, ask("federation", "resume", "--dir", "heir")["proposal"], (1, 2))
        between_rounds(lab)
        report = ask("audit", "--dir", "heir")
        assert (report["ok"], report["rounds"]) == (True, 4)


def test_a_site_pins_a_round_and_a_new_federation_continues_from_it(tmp_path, devnet, ask, refuse):
    lab = found(tmp_path / "federation", devnet, rounds=3)
    lab.play(3)
    lab.settle()
    site, first = lab.sites[0], lab.history.rounds[1].model
    assert lab.history.model.round > 1
    refuse("has not ended", "model", "pull", "--round", 4)
    assert ask("model", "pull", "--round", 1, "--dir", site.directory.path)["pinned"]
    site.restart()
    site.do("adopt_model")
    assert load_model(site.directory.model_file).hash == first.hash.hex()

    ask("init", "--dir", "next", "--sites", 3, "--devnet", devnet.faucet_key.parent)
    ask("keygen", "--dir", "next")
    ask("deploy", "--dir", "next", "--from-model", site.directory.model_file)
    status = ask("status", "--dir", "next")
    assert status["model_hash"] == first.hash.hex()
    assert status["predecessor"] == f"eip155:{devnet.chain_id}:{lab.history.addresses.rounds}/1"
    assert ask("doctor", "--dir", "next/site-1")["ok"]

    ask("model", "unpin", "--dir", site.directory.path)
    site.directory.model_file.unlink()
    site.do("adopt_model")
    assert load_model(site.directory.model_file).hash == lab.history.model.hash.hex()


def test_a_site_keeps_its_model_when_the_new_one_is_worse_for_it(tmp_path, devnet):
    from tocsin_detector.model.file import save_model

    lab = found(tmp_path / "federation", devnet, rounds=1)
    site, scenario = lab.sites[0], lab.scenario
    own = scenario.alone(scenario.sites[0], rounds=10)
    save_model(site.directory.model_file, scenario.spec, own)
    assert lab.play().ending is Ending.COMMITTED
    lab.settle()
    assert (load_model(site.directory.model_file).weights == own).all()
    assert load_model(lab.sites[1].directory.model_file).hash == lab.history.model.hash.hex()


def test_the_admin_funds_invites_again_and_withdraws(tmp_path, devnet, ask, refuse):
    lab = found(tmp_path / "federation", devnet)
    chain, site = lab.federation.chain, lab.sites[2]
    account = site.directory.account.address
    assert ask("member", "fund")["wei"] == {}
    site.federation.sender.send(lab.admin.account.address, value=chain.balance(account) * 999 // 1000)
    before = chain.balance(account)
    assert ask("member", "fund")["wei"] == {account: chain.balance(account) - before}
    assert chain.balance(account) > 10 * before

    site.directory.change_settings(ledger={"rpc_url": None})
    refuse("knows no chain", "status", "--dir", site.directory.path)
    assert ask("join", ask("member", "invite", "site-2")["invitation"], "--dir", site.directory.path)[
        "admitted"
    ]
    assert ask("status", "--dir", site.directory.path)["contract"] == lab.history.addresses.rounds
    refuse("No member is called", "member", "invite", "nobody")

    proposal = ask("federation", "pause")["proposal"]
    refuse("not the admin", "member", "withdraw", proposal, "--dir", site.directory.path)
    ask("member", "withdraw", proposal)
    assert ask("status")["proposals"] == []
    refuse("is not open", "member", "approve", proposal, "--dir", site.directory.path)
