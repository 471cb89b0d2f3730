import pytest

from tests.contracts.driver import Driver
from tocsin_ledger.terms import Terms


@pytest.fixture(scope="module")
def deployed(anvil, devnet):
    return Driver.deploy(anvil, devnet, Terms(3, 100, 0, 0))


@pytest.fixture
def d(deployed):
    """Whatever a test makes the contracts do, the Python state machine must do too."""
    with deployed.undone():
        yield deployed
        deployed.replay()
