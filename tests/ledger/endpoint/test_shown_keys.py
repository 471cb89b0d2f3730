"""Whatever an endpoint shows, old keys are erased and get no update, and a lost new one stops nobody for good."""

import time
from threading import Event
from types import SimpleNamespace

import pytest

from tests.ledger.endpoint.test_shown_time import hurry, submits, wait  # noqa: F401 (fixtures)
from tocsin_ledger.errors import LedgerError
from tocsin_node.process import run_node
from tocsin_node.rounds import keyring


@pytest.fixture
def days_later(monkeypatch):
    def later(days):
        clock = SimpleNamespace(time=lambda: time.time() + days * keyring.KEY_SECONDS)
        monkeypatch.setattr(keyring, "time", clock)

    return later


def lose_new_keys(lab, keyholders, witness):
    snapshot = lab.federation.chain.request("evm_snapshot")
    for keyholder in keyholders:
        keyholder.do("keep_key")
    witness.federation.poll()
    lab.federation.chain.request("evm_revert", snapshot)


def test_a_new_key_that_is_lost_and_never_sent_again_stops_nobody(lab, start, wait, days_later):
    site = start(3)
    days_later(1.01)
    lose_new_keys(lab, [start(0)], site)
    wait(lab.history.terms.interval)
    hurry(lab)
    assert submits(lab, site)


def test_retired_keys_get_no_update_until_their_holders_have_sent_the_new_ones_again(
    lab,
    start,
    wait,
    days_later,
    caplog,
):
    site, keyholders = start(3), [start(0), start(1)]
    days_later(1.01)
    lose_new_keys(lab, keyholders, site)
    wait(lab.history.terms.interval)
    hurry(lab)
    site.restart()
    assert not submits(lab, site) and "have been replaced" in caplog.text
    for keyholder in keyholders:
        keyholder.restart()
        keyholder.do("keep_key")
    assert not submits(lab, site)
    hurry(lab)
    assert submits(lab, site)


def test_keys_that_are_replaced_in_a_round_still_serve_it(lab, start, wait, days_later):
    wait(lab.history.terms.interval)
    hurry(lab)
    days_later(1.01)
    for keyholder in range(3):
        start(keyholder).do("keep_key")
    assert submits(lab, start(3))


@pytest.mark.parametrize("running", [True, False], ids=["running", "starting"])
def test_an_endpoint_that_refuses_keeps_no_key_alive(endpoint, site, days_later, running):
    directory = site(0)
    (key,) = directory.state.glob("keys/*")

    def refuse_for_two_days():
        endpoint.refuse("eth_getBlockByNumber", "no")
        days_later(2.01)

    class AfterOneMoreStep(Event):
        def wait(self, _=None):
            if endpoint.methods:
                self.set()
            refuse_for_two_days()

    if running:
        run_node(directory, AfterOneMoreStep())
    else:
        refuse_for_two_days()
        with pytest.raises(LedgerError):
            run_node(directory, Event())
    assert not key.exists()
