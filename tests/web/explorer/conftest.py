import pytest

from benchmarks.explorer_history import EventWatch, SyntheticHistory
from tests.fixtures.make import VERSION_1
from tests.web.explorer.pages import NAMES
from tocsin_web.explorer.app import create_app
from tocsin_web.explorer.source import BundleWatch


@pytest.fixture(scope="session")
def synthetic_events():
    return SyntheticHistory(NAMES, 60).events


@pytest.fixture(scope="session")
def synthetic_watch(synthetic_events):
    watch = EventWatch(synthetic_events)
    watch.read()
    return watch


@pytest.fixture(scope="session")
def old_watch():
    watch = BundleWatch(VERSION_1 / "ledger.zip")
    watch.read()
    return watch


@pytest.fixture(scope="session")
def client(synthetic_watch):
    return create_app(synthetic_watch, ["ledger.example"]).test_client()
