"""A keyholder's keys: made by its own node, replaced every day, and erased."""

import shutil
import time
from types import SimpleNamespace

import pytest

from tests.support.federation import found
from tocsin_ledger.governance import changes
from tocsin_ledger.terms import Phase
from tocsin_node.rounds import keyring
from tocsin_node.rounds.keyring import KEY_SECONDS, Keyring
from tocsin_sealing import PrivateKey


@pytest.fixture
def lab(tmp_path, devnet):
    return found(tmp_path / "federation", devnet, sites=4, interval=3600)


@pytest.fixture
def days_later(monkeypatch):
    def later(days):
        monkeypatch.setattr(keyring, "time", SimpleNamespace(time=lambda: time.time() + days * KEY_SECONDS))

    return later


def on_disk(site):
    return {PrivateKey.from_bytes(p.read_bytes()).public.modulus for p in site.directory.state.glob("keys/*")}


def published(key):
    return {site: held.modulus for site, held in key.published.items()}


def test_a_key_outlives_its_day_only_until_its_round_ends(lab, days_later):
    old = published(lab.run_to(Phase.OPEN).key)
    assert [on_disk(site) for site in lab.sites] == [{old[0]}, {old[1]}, {old[2]}, set()]
    days_later(1.01)
    for site in lab.sites:
        site.do("keep_key")
        site.restart()
        site.do("keep_key")
    new = published(lab.history.key)
    assert [on_disk(site) for site in lab.sites[:3]] == [{old[i], new[i]} for i in range(3)]
    assert len(lab.finish().sums) == 1
    for site in lab.sites:
        site.do("keep_key")
    assert set().union(*map(on_disk, lab.sites)) == set(new.values())
    assert not set(new.values()) & set(old.values())
    assert lab.audit().ok


def test_new_keyholders_make_new_keys_and_the_old_ones_erase_theirs(lab):
    old, proposal = published(lab.history.key), changes.propose_keyholders(lab.federation, [1, 2, 3])
    for site in lab.sites[:2]:
        site.federation.poll()
        changes.approve(site.federation, proposal)
    for site in lab.sites:
        site.do("keep_key")
    new = published(lab.history.key)
    assert [on_disk(site) for site in lab.sites] == [set(), {new[1]}, {new[2]}, {new[3]}]
    assert not set(new.values()) & set(old.values())
    assert len(lab.play().sums) == 1


def test_a_keyholder_that_loses_its_key_holds_nobody_up_and_makes_another(lab, caplog):
    old = published(lab.start().key)
    shutil.rmtree(lab.sites[0].directory.state / "keys")
    lab.sites[0].restart()
    ended = lab.finish()
    assert (len(ended.sums), ended.missed) == (1, 0)
    assert on_disk(lab.sites[0]) == {published(lab.history.key)[0]} != {old[0]}
    assert "has no usable key" in caplog.text


def test_no_key_survives_two_days_damage_or_a_clock_set_back(tmp_path, days_later):
    ring = Keyring(tmp_path)
    first = ring.current(1, 2048).public
    assert Keyring(tmp_path).current(1, 2048).public == first
    (path,) = tmp_path.iterdir()
    (tmp_path / f".{path.name}.draft").write_bytes(path.read_bytes())
    with path.open("rb") as still_open:
        days_later(1.99)
        ring.keep_only([first.modulus])
        ring.erase_old_keys()
        assert list(tmp_path.iterdir()) == [path]
        days_later(2.01)
        ring.erase_old_keys()
        assert not list(tmp_path.iterdir()) and not any(still_open.read()) and not ring.find(first.modulus)
    second = ring.current(1, 2048).public
    days_later(0)
    third = ring.current(1, 2048).public
    for path in tmp_path.iterdir():
        path.write_bytes(b"damaged")
    assert len({second, third, Keyring(tmp_path).current(1, 2048).public}) == 3
