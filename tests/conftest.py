import subprocess
from pathlib import Path

import pytest

from tests.namespaces import network  # noqa: F401 (a fixture)
from tocsin_cli.children import TOCSIN

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public traffic data is not at ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def devnet(tmp_path_factory):
    """A chain and an IPFS node: `rpc_url`, `ipfs_api`, `chain_id`, `faucet_key`. Ordinary calls only."""
    from tocsin_cli.devnet.launch import run_devnet

    with run_devnet(tmp_path_factory.mktemp("devnet")) as running:
        yield running


@pytest.fixture(scope="session")
def anvil(tmp_path_factory):
    """A plain Anvil, for tests that move its clock or roll it back: `rpc_url`, `chain_id`, `faucet_key`."""
    from tocsin_cli.devnet.plain import run_plain_chain

    with run_plain_chain(tmp_path_factory.mktemp("anvil")) as running:
        yield running


@pytest.fixture
def tocsin(tmp_path):
    """Runs the command in `tmp_path`. Keyword arguments go to `subprocess.run`."""

    def run(*arguments, **options):
        defaults = {"cwd": tmp_path, "capture_output": True, "text": True, "check": False}
        return subprocess.run([*TOCSIN, *map(str, arguments)], **defaults | options)

    return run
