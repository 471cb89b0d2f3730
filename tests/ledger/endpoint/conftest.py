import shutil
from copy import copy

import pytest

from tests.ledger.endpoint.stand_in import standing_in
from tests.support.federation import Member, found
from tests.support.plain_chain import run_plain_chain
from tocsin_node.member.directory import Directory

INTERVAL = 3600


@pytest.fixture(scope="session")
def played(tmp_path_factory, devnet):
    """Six sites after one round, on an Anvil of their own, whose clock the tests move."""
    path = tmp_path_factory.mktemp("endpoint")
    with run_plain_chain(path / "chain") as chain:
        lab = found(path / "federation", devnet, chain=chain, sites=6, interval=INTERVAL)
        lab.play()
        lab.settle()
        yield lab


@pytest.fixture
def lab(played, tmp_path):
    """A copy of `played` whose members have yet to start: see `start`. The chain is put back afterwards."""
    lab, chain = copy(played), played.federation.chain
    lab.admin = Directory(shutil.copytree(played.admin.path, tmp_path / "federation"))
    lab.federation, lab.sites, lab.aggregator = lab.admin.federation(keep=None), [], None
    snapshot, base_fee = chain.request("evm_snapshot"), chain.head().base_fee
    yield lab
    chain.request("evm_revert", snapshot)
    chain.request("anvil_setNextBlockBaseFeePerGas", hex(base_fee))


@pytest.fixture
def endpoint(played):
    with standing_in(played.admin.settings.ledger.rpc_url) as stand_in:
        yield stand_in


@pytest.fixture
def site(lab, endpoint):
    """Gives a site's directory, set to use the stand-in."""

    def site(number):
        directory = Directory(lab.admin.path / f"site-{number}")
        directory.change_settings(ledger={"rpc_url": endpoint.url})
        return directory

    return site


@pytest.fixture
def start(site):
    return lambda number: Member(site(number))
