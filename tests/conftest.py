import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.namespaces import network  # noqa: F401 (a fixture)
from tocsin_services.processes import TOCSIN

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LACKING = re.compile("could not import|is not installed|is not on the PATH|is not at")


def _fail_if_lacking(report):
    """CI installs all that the tests need, so there a lack is a fault. What its kernel forbids is not."""
    if report.skipped and os.environ.get("CI") == "true" and LACKING.search(reason := str(report.longrepr)):
        report.outcome, report.longrepr = "failed", f"With CI=true this may not be skipped: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_lacking((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_lacking((yield))


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public traffic data is not at ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def devnet(tmp_path_factory):
    """A chain and an IPFS node: `rpc_url`, `ipfs_api`, `chain_id`, `faucet_key`. Ordinary calls only."""
    from tocsin_services.devnet.launch import run_devnet

    with run_devnet(tmp_path_factory.mktemp("devnet")) as running:
        yield running


@pytest.fixture(scope="session")
def anvil(tmp_path_factory):
    """A plain Anvil, for tests that move its clock or roll it back: `rpc_url`, `chain_id`, `faucet_key`."""
    from tests.support.plain_chain import run_plain_chain

    with run_plain_chain(tmp_path_factory.mktemp("anvil")) as running:
        yield running


@pytest.fixture
def tocsin(tmp_path):
    """Runs the command in `tmp_path`. Keyword arguments go to `subprocess.run`."""

    def run(*arguments, **options):
        defaults = {"cwd": tmp_path, "capture_output": True, "text": True, "check": False}
        return subprocess.run([*TOCSIN, *map(str, arguments)], **defaults | options)

    return run
