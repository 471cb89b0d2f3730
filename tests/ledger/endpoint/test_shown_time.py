"""Block times, `advance` calls and rollbacks carry no member's signature, so an endpoint can show any."""

import io
import pickle
import random
import time

import pytest

from tests.support.in_process import ask, refuse, run  # noqa: F401 (fixtures)
from tocsin_ledger.blobs.blob import sha256
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.member import reading_cache
from tocsin_node.rounds import once_per_round, pace
from tocsin_node.rounds.once_per_round import OncePerRound


def hurry(lab, rounds=1):
    """Moves the chain's time on, and expires whatever is under way, until that many more rounds have started."""
    wanted = lab.history.latest.number + rounds
    while (latest := lab.history.latest).number < wanted:
        lab.federation.chain.request("evm_increaseTime", lab.history.terms.interval)
        lab.federation.call("Rounds", "advance", latest.number, latest.phase, despite=["TooEarly"])
    return latest


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock that the pace is kept by."""

    class HostClock:
        ahead = 0

        def time(self):
            return time.time() + self.ahead

    monkeypatch.setattr(pace, "time", clock := HostClock())
    return lambda seconds: setattr(clock, "ahead", clock.ahead + seconds)


def submits(lab, member):
    member.do("submit_update")
    return member.federation.me.number in lab.history.latest.updates


def test_rounds_are_held_to_the_interval_over_restarts(lab, start, wait, caplog):
    victim, interval = start(3), lab.history.terms.interval
    for _ in range(2):
        hurry(lab)
        assert not submits(lab, victim)
        victim.restart()
        wait(interval / 2)
        assert not submits(lab, victim)
        wait(interval / 2)
        assert submits(lab, victim)
    assert "the interval since the last has not passed" in caplog.text


def test_a_long_silence_saves_up_no_rounds_and_a_clock_set_back_costs_one(lab, start, wait):
    victim, interval = start(3), lab.history.terms.interval
    wait(100 * interval)
    hurry(lab)
    assert submits(lab, victim)
    hurry(lab)
    assert not submits(lab, victim)
    wait(-100 * interval)
    assert not submits(lab, victim)
    wait(interval)
    assert submits(lab, victim)


def test_a_round_from_the_future_does_not_silence_a_site_on_the_true_chain(lab, start, wait):
    victim, chain = start(3), lab.federation.chain
    true = chain.request("evm_snapshot")
    hurry(lab, 3)
    wait(lab.history.terms.interval)
    assert submits(lab, victim)
    chain.request("evm_revert", true)
    victim.directory.change_settings(ledger={"rpc_url": lab.admin.settings.ledger.rpc_url})
    victim.restart()
    wait(lab.history.terms.interval)
    assert hurry(lab).number == 2
    assert submits(lab, victim)


def remove(lab, ask):
    approve(lab, ask, ask("member", "remove", "site-5", "--dir", lab.admin.path))


def renew_keys(lab, ask):
    approve(lab, ask, ask("keygen", "--dir", lab.admin.path))


def approve(lab, ask, proposed):
    for keyholder in (0, 1):
        ask("member", "approve", proposed["proposal"], "--dir", lab.admin.path / f"site-{keyholder}")


def forget(lab):
    """All but site 3 are told to go along with a rollback."""
    for path in lab.admin.path.rglob("changes.seen"):
        if path.parent.parent.name != "site-3":
            path.unlink()
    lab.federation = lab.admin.federation(keep=None)


@pytest.mark.parametrize("change", [remove, renew_keys])
@pytest.mark.parametrize("lie", ["rollback", "omission"])
def test_a_change_once_seen_cannot_be_undone(lab, endpoint, start, ask, refuse, change, lie):
    victim, chain = start(3), lab.federation.chain
    before, snapshot = chain.head().number, chain.request("evm_snapshot")
    change(lab, ask)
    victim.federation.poll()
    if lie == "rollback":
        chain.request("evm_revert", snapshot)
        with pytest.raises(LedgerError, match="no longer shows"):
            victim.federation.poll()
    else:
        endpoint.show(lambda logs: [log for log in logs if int(log["blockNumber"], 16) <= before])
    refuse("no longer shows", "status", "--dir", victim.directory.path)
    (victim.directory.state / "changes.seen").unlink()
    victim.restart()
    assert victim.federation.history.members[5].present


def test_a_removal_that_is_made_again_satisfies_a_member(lab, start, ask):
    victim, chain = start(3), lab.federation.chain
    snapshot = chain.request("evm_snapshot")
    remove(lab, ask)
    victim.federation.poll()
    chain.request("evm_revert", snapshot)
    forget(lab)
    with pytest.raises(LedgerError, match="no longer shows"):
        victim.federation.poll()
    assert not victim.federation.history.members[5].present
    remove(lab, ask)
    assert victim.federation.poll()


def test_a_round_put_ahead_of_a_removal_gets_no_update(lab, site, start, wait, caplog):
    victim, chain = start(3), lab.federation.chain
    snapshot = chain.request("evm_snapshot")
    site(5).federation().call("Members", "leave")
    victim.federation.poll()
    chain.request("evm_revert", snapshot)
    forget(lab)
    assert hurry(lab).cohort_of(5) is not None
    site(5).federation().call("Members", "leave")
    wait(lab.history.terms.interval)
    assert not submits(lab, victim)
    assert "seen elsewhere" in caplog.text


def test_a_journal_answers_each_round_once_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    for most in (once_per_round.MOST_SPANS, 4):
        monkeypatch.setattr(once_per_round, "MOST_SPANS", most)
        journal, chance, answered = OncePerRound(tmp_path / str(most), "update"), random.Random(0), set()
        for attempt in range(200):
            number = chance.randrange(1, 80)
            try:
                journal.once(number, bytes([attempt]), lambda: b"said")
            except LedgerError:
                assert number in answered or most == 4
            else:
                assert number not in answered
                answered.add(number)


def test_a_journal_of_version_1_still_covers_every_earlier_round(tmp_path):
    body = b"tocsin journal 1\n" + (5).to_bytes(4) + sha256(b"roster") + b"said"
    (tmp_path / "journal").write_bytes(body + sha256(body))
    journal = OncePerRound(tmp_path / "journal", "update")
    assert journal.once(5, b"roster", lambda: b"other") == b"said"
    journal.once(9, b"roster", lambda: b"later")
    with pytest.raises(LedgerError, match="rolled back"):
        journal.once(3, b"roster", lambda: b"other")


def blocks_fetched(endpoint, directory):
    endpoint.requests.clear()
    history = directory.federation().history
    return sum(methods.count("eth_getBlockByNumber") for methods in endpoint.requests), history


def test_a_start_goes_on_from_what_was_checked(lab, endpoint, site, monkeypatch, caplog):
    monkeypatch.setattr(reading_cache, "SAVE_EVERY", 1)
    directory, chain = site(3), lab.federation.chain
    cache, snapshot = directory.state / "ledger.cache", chain.request("evm_snapshot")
    whole, _ = blocks_fetched(endpoint, directory)
    hurry(lab)
    count, history = blocks_fetched(endpoint, directory)
    assert count <= 3 < whole
    assert (history.rounds, history.members) == (lab.history.rounds, lab.history.members)

    chain.request("evm_revert", snapshot)
    assert blocks_fetched(endpoint, directory)[1].rounds == lab.history.rounds
    cache.write_bytes(cache.read_bytes()[:-1])
    assert blocks_fetched(endpoint, directory)[0] == whole

    # What one endpoint showed is not carried over to the next.
    directory.change_settings(ledger={"rpc_url": lab.admin.settings.ledger.rpc_url})
    directory.federation()
    assert blocks_fetched(endpoint, site(3))[0] == whole
    assert "cannot be used" not in caplog.text


@pytest.mark.parametrize(
    "name", ["builtins\nprint", "tocsin_ledger.rules\nfor_version", "tocsin_ledger.rules\nModuleType"]
)
def test_the_cache_builds_only_records(name):
    with pytest.raises(pickle.UnpicklingError, match="not a record"):
        reading_cache.RecordUnpickler(io.BytesIO(f"c{name}\n.".encode())).load()
