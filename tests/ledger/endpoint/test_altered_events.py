"""An endpoint that invents, alters, drops or repeats events gets a member to believe none of it."""

import random
import time
from contextlib import closing

import pytest

from tests.node.response.wiring import until
from tests.node.sharing.reporting import report
from tocsin_ledger.audit import audit_ledger
from tocsin_ledger.bundle import LiveLedger
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.ethereum.abi import from_hex, to_hex
from tocsin_ledger.member.follower import ChainFollower
from tocsin_ledger.member.model_store import ModelStore
from tocsin_ledger.rounds.checkpoints import hash_of
from tocsin_ledger.rules import interface
from tocsin_ledger.terms import bitmap_of, sites_of
from tocsin_node.sharing.batches import encrypt_batch
from tocsin_node.sharing.inbox import Inbox
from tocsin_node.sharing.listing import derive, trusted_sites
from tocsin_node.sharing.publisher import post_batch
from tocsin_node.sharing.reports import LIFETIME_SECONDS

distrusted = lambda: pytest.raises(LedgerError, match="cannot be trusted")  # noqa: E731


def word(number):
    return f"{number:064x}"


def true_logs(lab):
    query = {"address": list(lab.federation.addresses.emitters()), "fromBlock": "0x0"}
    return lab.federation.chain.request("eth_getLogs", query)


def follow(lab, site):
    directory = site(0)
    follower = ChainFollower(
        directory.chain(), lab.federation.addresses, founding=directory.settings.ledger.founding
    )
    return lambda: follower.poll() and follower


def test_a_chosen_roster_gets_no_update(lab, endpoint, start):
    victim = start(3)
    (victim.directory.state / "pace.journal").unlink()
    lab.federation.chain.request("evm_increaseTime", lab.history.terms.interval)
    round_ = lab.start()
    true = round_.cohorts[round_.cohort_of(3)]
    chosen = bitmap_of([3, 6, next(s for s in sites_of(true) if s != 3)])  # 6 is the aggregator
    endpoint.show(
        lambda logs: [
            log | {"data": log["data"].replace(word(true), word(chosen))}
            if int(log["blockNumber"], 16) == round_.first_block
            else log
            for log in logs
        ]
    )
    victim.loop.step()
    assert "cannot be trusted" in victim.loop.troubles["read ledger"].sentence
    assert victim.federation.history.latest.number == 1
    assert not lab.history.latest.updates

    endpoint.methods.clear()
    victim.do("submit_update")
    assert list(lab.history.latest.updates) == [3]


def test_no_word_of_any_event_can_be_changed(lab, endpoint, site):
    logs, chance = true_logs(lab), random.Random(0)
    # The last event of each kind, with one of its words changed.
    for at in {log["topics"][0]: at for at, log in enumerate(logs)}.values():
        log = logs[at]
        words = bytearray(b"".join(map(from_hex, log["topics"][1:])) + from_hex(log["data"]))
        words[32 * chance.randrange(len(words) // 32) + 31] ^= 1
        count = len(log["topics"]) - 1
        topics = [log["topics"][0], *(to_hex(words[32 * i : 32 * i + 32]) for i in range(count))]
        altered = log | {"topics": topics, "data": to_hex(words[32 * count :])}
        endpoint.show(lambda _, shown=(*logs[:at], altered, *logs[at + 1 :]): shown)
        with distrusted():
            follow(lab, site)()


def test_rounds_that_are_read_again_for_a_model_are_checked_again(lab, endpoint, site, tmp_path):
    """Or sums made to fit would pass a false model off on a member that has been away."""
    federation = site(3).federation()
    opened = federation.history.rounds.pop(1).sums[0].data.hex()
    endpoint.show(
        lambda logs: [log | {"data": log["data"].replace(opened, word(1) + opened[64:])} for log in logs]
    )
    with distrusted():
        ModelStore.of(federation, tmp_path).weights(federation.history.model)
    endpoint.methods.clear()
    assert (
        hash_of(ModelStore.of(federation, tmp_path).weights(federation.history.model))
        == lab.history.model.hash
    )


def test_a_consequence_cannot_be_dropped(lab, endpoint, site):
    logs = true_logs(lab)
    following = {
        log["topics"][0]: at
        for at, log in enumerate(logs)
        if log["transactionHash"] == logs[at - 1]["transactionHash"]
    }
    assert len(following) > 4
    for at in following.values():
        endpoint.show(lambda _, shown=(*logs[:at], *logs[at + 1 :]): shown)
        with distrusted():
            follow(lab, site)()


def test_a_founding_that_is_not_the_invited_one_or_never_ends_is_refused(lab, endpoint, site):
    with pytest.raises(LedgerError, match="other founders"):
        ChainFollower(lab.federation.chain, lab.federation.addresses, founding="00" * 32).poll()
    # Before the first key the admin needs nobody's approval to admit whom it likes.
    last = lab.federation.follower.deployed_at + 3
    endpoint.show(lambda logs: [log for log in logs if int(log["blockNumber"], 16) <= last])
    with pytest.raises(LedgerError, match="other founders"):
        follow(lab, site)()


def test_a_member_cannot_stop_the_others_with_a_call_that_only_solidity_decodes(lab, site):
    data = interface("Members").encode_call("announce", "x")
    site(4).federation().sender.send(lab.federation.addresses.members, data[:-1] + b"\1")
    assert lab.history.members[4].peer == "x"


def test_an_impersonated_member_stops_the_others_and_the_audit_names_it(lab, site):
    chain, victim = lab.federation.chain, site(5).account.address
    data = to_hex(interface("Members").encode_call("leave"))
    chain.request("anvil_impersonateAccount", victim)
    chain.request(
        "eth_sendTransaction", {"from": victim, "to": lab.federation.addresses.members, "data": data}
    )
    until(lambda: chain.head().hash != lab.federation.follower.head.hash)
    with distrusted():
        lab.federation.poll()
    assert lab.federation.history.members[5].present
    findings = audit_ledger(LiveLedger(lab.admin.federation(wary=False))).findings
    assert ("site-5", "sender") in [(finding.member, finding.rule) for finding in findings]


def listed(directory, now=None):
    federation, now = directory.federation(), now or time.time()
    with closing(Inbox(federation, federation.me.number, directory.encryption_key, hold=False)) as inbox:
        until(lambda: inbox.update(now) or not inbox.waiting())
        assert not inbox.problems()
        return [str(each.address) for each in derive(inbox.says, trusted_sites(federation.history), now)]


def test_an_invented_batch_does_not_reach_the_watch_list(lab, endpoint, site):
    """The keys that a batch is encrypted to are public, so anyone can make one in any member's name."""
    history, swaps = lab.history, {}
    keys = {number: member.encryption_key for number, member in history.members.items()}
    for sender in (1, 2):
        post_batch(site(sender).federation(), [report("203.0.113.9")])
        false = lab.federation.ipfs.put(
            encrypt_batch([report("203.0.113.1")], history.addresses, sender, keys)
        )
        true = lab.history.alerts[-1].blob
        swaps |= {true.hash.hex(): false.hash.hex(), true.cid.encode().hex(): false.cid.encode().hex()}
    assert listed(site(0)) == ["203.0.113.9"]

    def invent(logs):
        for log in logs:
            for true, false in swaps.items():
                log["data"] = log["data"].replace(true, false)
        return logs

    endpoint.show(invent)
    with distrusted():
        listed(site(0))


def test_a_signed_batch_cannot_be_shown_twice(lab, endpoint, site):
    post_batch(site(1).federation(), [report()])
    last = lab.federation.chain.head().number

    def twice(block):
        posted = int(block["number"], 16) == last
        return block | {"transactions": block["transactions"] * (1 + posted)}

    endpoint.alter("eth_getBlockByNumber", twice)
    endpoint.show(lambda logs: [*logs, logs[-1] | {"transactionIndex": "0x1"}])
    with pytest.raises(LedgerError, match="is a replay"):
        listed(site(0))


def test_batches_that_were_held_back_do_not_count_later(lab, site):
    old = report(last=int(time.time()) - LIFETIME_SECONDS - 1)
    for sender in (1, 2):
        post_batch(site(sender).federation(), [old, report("203.0.113.1")])
    assert listed(site(0)) == ["203.0.113.1"]
