import pytest

from tests.contracts.driver import CID, HASH, Driver, refused
from tocsin_ledger.blobs.blob import Blob
from tocsin_ledger.terms import Terms

BURST, SPACING = 20, 30


@pytest.fixture(scope="module")
def deployed(anvil, devnet):
    return Driver.deploy(anvil, devnet, Terms(3, 100, 0, 0), sites=4)


@pytest.fixture
def d(deployed):
    with deployed.undone():
        deployed.admin.chain.request("anvil_setBlockTimestampInterval", 0)
        yield deployed
        deployed.admin.chain.request("anvil_removeBlockTimestampInterval")


def post(d, who, cid=CID):
    return d.call(who, "Alerts", "post", HASH, cid)


def pass_time(d, seconds):
    chain = d.admin.chain
    chain.request("evm_setNextBlockTimestamp", chain.head().timestamp + seconds)
    chain.request("evm_mine")


def test_a_posting_records_its_sender_its_time_and_who_was_present(d):
    post(d, 1)
    d.call(3, "Members", "leave")
    post(d, 2)
    first, second = d.history.alerts
    assert (first.member, first.blob, first.recipients) == (1, Blob(HASH, CID), 0b11111)
    assert (second.member, second.recipients, second.time) == (2, 0b10111, d.admin.chain.head().timestamp)


def test_only_a_present_member_posts_and_only_a_short_cid(d):
    d.call(3, "Members", "leave")
    for outsider in (3, d.stranger(), d.admin.sender.account):
        with refused("NotMember"):
            post(d, outsider)
    with refused("BadCid"):
        post(d, 0, "b" * 101)
    assert not d.history.alerts


def test_a_flood_is_cut_to_a_burst_and_then_a_steady_rate_for_its_sender_alone(d):
    post(d, 0)
    pass_time(d, 100 * SPACING)  # a long silence saves up no more than the burst
    for _ in range(BURST):
        post(d, 0)
    pass_time(d, SPACING - 1)
    with refused("TooManyBatches"):
        post(d, 0)
    post(d, 1)
    pass_time(d, 1)
    post(d, 0)
    with refused("TooManyBatches"):
        post(d, 0)
