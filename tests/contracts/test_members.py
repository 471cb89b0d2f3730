import eth_abi
import eth_utils
import pytest

from tests.contracts.driver import CID, HASH, MODULUS, Driver, ceremony_of, refused, request_of
from tocsin_ledger.ethereum.accounts import new_account
from tocsin_ledger.governance import changes
from tocsin_ledger.governance.changes import (
    describe,
    propose,
    propose_admission,
    propose_key,
    propose_removal,
)
from tocsin_ledger.member.refusals import SENTENCES
from tocsin_ledger.rules import interface
from tocsin_ledger.terms import Change, Phase, Role, Terms


@pytest.fixture(scope="module")
def deployed(anvil, devnet):
    return Driver.deploy(anvil, devnet, Terms(3, 100, 0, 0))


@pytest.fixture
def d(deployed):
    with deployed.undone():
        yield deployed


def admit(d, account, name="newcomer", role="site"):
    d.approve(propose_admission(d.admin, request_of(account, name, role)))


def test_founders_are_numbered_in_order_and_the_key_ends_the_admins_sole_rule(d):
    assert [(m.name, m.account) for m in d.history.members.values()] == [
        (f"m{i}", account.address) for i, account in enumerate(d.accounts)
    ]
    assert (d.history.key.keyholders, d.history.key.modulus) == (0b111, MODULUS)
    proposal = propose_admission(d.admin, request_of(new_account(), "late"))
    assert len(d.history.members) == 7
    assert "admit late" in describe(d.history, d.history.proposals[proposal])


def test_a_change_needs_the_admin_and_then_a_majority_of_distinct_keyholders(d):
    with refused("NotAdmin"):
        d.call(0, "Members", "propose", Change.PAUSE, b"")
    proposal = propose(d.admin, Change.PAUSE)
    with refused("NotKeyholder"):
        d.approve(proposal, [4])
    with refused("NotMember"):
        d.approve(proposal, [d.admin.sender.account])
    with refused("OtherProposal"):
        d.call(2, "Members", "approve", proposal, HASH)
    d.approve(proposal, [2])
    with refused("AlreadyApproved"):
        d.approve(proposal, [2])
    assert not d.history.paused
    d.approve(proposal, [0])
    assert d.history.paused
    for closed in (proposal, proposal + 1, 0):
        with refused("ProposalNotOpen"):
            d.approve(closed, [1])


def test_only_the_admin_withdraws_a_proposal(d):
    proposal = propose(d.admin, Change.PAUSE)
    with refused("NotAdmin"):
        d.call(0, "Members", "withdraw", proposal)
    d.admin.call("Members", "withdraw", proposal)
    with refused("ProposalNotOpen"):
        d.approve(proposal, [0])
    assert not d.history.proposals


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"name": "another name"}, "BadJoinSignature"),
        ({"role": "aggregator"}, "BadJoinSignature"),
        ({"encryption_key": b"\1" * 32}, "BadJoinSignature"),
        ({"account": "0x" + "11" * 20}, "BadJoinSignature"),
        ({"signature": b""}, "BadJoinSignature"),
        ({"name": ""}, "BadName"),
        ({"name": "x" * 65}, "BadName"),
        ({"name": "m3"}, "NameTaken"),
    ],
)
def test_an_altered_join_request_is_refused(d, change, error):
    with refused(error):
        propose_admission(d.admin, request_of(new_account(), "new").model_copy(update=change))


def test_a_proposal_is_checked_again_when_it_is_carried(d):
    with refused("AlreadyMember"):
        propose_admission(d.admin, request_of(d.accounts[4], "again"))
    first, second = (propose_admission(d.admin, request_of(new_account(), "twin")) for _ in range(2))
    d.approve(first)
    with refused("NameTaken"):
        d.approve(second)


def test_malformed_proposal_data_is_refused(d):
    for change in (Change.ADMIT, Change.REMOVE, Change.HANDOVER, Change.NEW_KEY):
        with refused("Reverted"):
            propose(d.admin, change, b"\xff" * 31)


def test_changes_take_effect_between_rounds(d):
    d.reach(Phase.SUBMIT)
    newcomer = d.stranger()
    admit(d, newcomer)
    d.approve(propose_removal(d.admin, 5))
    d.call(4, "Members", "rest", True)
    with refused("NotDue"):
        d.submit([newcomer])
    d.submit([4, 5])
    d.reach(Phase.COMMIT)
    d.vote()
    assert (d.round.number, d.round.sites) == (2, 0b10001111)
    with refused("NotDue"):
        d.submit([5])


def test_a_member_that_returns_has_the_number_and_trust_it_left_with(d):
    d.reach(Phase.OPEN)
    d.share(invalid=1 << 5)
    d.call(5, "Members", "leave")
    d.score(opened=0)
    lowered = d.history.trust.levels[5]
    assert lowered < d.history.trust.levels[4]
    with refused("NotMember"):
        d.call(5, "Members", "leave")
    admit(d, d.accounts[5], "a fresh name")
    d.expire()
    assert d.history.member_of(d.accounts[5].address).number == 5
    assert d.history.trust.levels[5] == lowered


def test_a_keyholder_goes_only_after_a_new_key_leaves_it_out(d):
    with refused("StillKeyholder"):
        d.call(0, "Members", "leave")
    with refused("StillKeyholder"):
        propose_removal(d.admin, 0)
    with refused("NoSuchMember"):
        propose_removal(d.admin, 99)
    d.reach(Phase.OPEN)
    stale = propose(d.admin, Change.PAUSE)
    d.approve(propose_key(d.admin, ceremony_of(d.accounts[2:6], b"\xc5" * 384)))
    d.call(0, "Members", "leave")
    with refused("ProposalNotOpen"):
        d.approve(stale, [2])
    assert d.round.awaited() == [0, 1, 2]  # the round under way keeps its key
    d.reach(Phase.COMMIT)
    d.vote()
    assert (d.round.key.epoch, d.round.key.keyholders, d.round.key.threshold) == (2, 0b111100, 3)


@pytest.mark.parametrize(
    ("modulus", "keyholders", "cid", "error"),
    [
        (MODULUS, 0b11, CID, "BadKeyholders"),
        (MODULUS, 0b1000011, CID, "BadKeyholders"),  # the aggregator
        (MODULUS, 0b110000001, CID, "BadKeyholders"),
        (MODULUS[:128], 0b111, CID, "BadKey"),
        (b"\0" + MODULUS[1:], 0b111, CID, "BadKey"),
        (MODULUS[1:] + b"\2", 0b111, CID, "BadKey"),
        (MODULUS, 0b111, "b" * 101, "BadKey"),
    ],
)
def test_a_weak_key_is_refused(d, modulus, keyholders, cid, error):
    data = eth_abi.encode(["(bytes,uint256,bytes32,string)"], [(modulus, keyholders, HASH, cid)])
    with refused(error):
        propose(d.admin, Change.NEW_KEY, data)


def test_a_pause_lets_the_round_finish_and_starts_no_other(d):
    d.reach(Phase.COMMIT)
    d.approve(propose(d.admin, Change.PAUSE))
    d.vote()
    assert (d.round.number, d.round.phase) == (1, Phase.IDLE)
    with refused("CannotStart"):
        d.advance()
    d.approve(propose(d.admin, Change.RESUME))
    d.advance()
    assert d.round.number == 2


def test_the_admin_changes_only_when_the_nominee_accepts(d):
    heir = d.stranger()
    with refused("NotNominee"):
        d.call(heir, "Members", "acceptAdmin")
    d.approve(changes.propose_handover(d.admin, heir.address))
    stale = propose(d.admin, Change.PAUSE)
    d.call(heir, "Members", "acceptAdmin")
    assert d.history.admin == heir.address
    with refused("NotAdmin"):
        propose(d.admin, Change.PAUSE)
    with refused("ProposalNotOpen"):
        d.approve(stale, [0])
    d.call(heir, "Members", "propose", Change.PAUSE, b"")


def test_a_watcher_never_trains_and_members_announce_their_peers(d):
    watcher = d.stranger()
    admit(d, watcher, role="watcher")
    d.call(watcher, "Members", "announce", "/dns/a/tcp/1/p2p/b")
    assert (d.history.members[7].role, d.history.members[7].peer) == (Role.WATCHER, "/dns/a/tcp/1/p2p/b")
    assert d.reach(Phase.SUBMIT).sites == 0b111111
    with refused("BadPeer"):
        d.call(watcher, "Members", "announce", "x" * 385)
    with refused("NotMember"):
        d.admin.call("Members", "announce", "")


def test_a_federation_holds_128_members(d):
    sender = d.admin.sender
    members = interface("Members")
    address = sender.send(None, members.encode_creation())["contractAddress"]
    address = eth_utils.to_checksum_address(address)

    def found(number):
        sender.send(
            address, members.encode_call("propose", 0, request_of(new_account(), str(number)).abi_encoded())
        )

    for number in range(128):
        found(number)
    with refused("FederationFull"):
        found(128)


def test_every_error_of_the_contracts_has_a_sentence():
    errors = {e.name for name in ("Members", "Rounds", "Alerts") for e in interface(name).errors.values()}
    assert errors == SENTENCES.keys()
