from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.ledger.audit.cast import GOOD, HARMFUL, Cast
from tocsin_ledger.governance import changes


@dataclass
class Story:
    cast: Cast
    bundle: Path
    early: Path
    """Exported part of the way."""
    head: bytes


@pytest.fixture
def new_cast(anvil, devnet):
    return lambda **options: Cast(anvil, devnet.ipfs_api, **options)


@pytest.fixture(scope="session")
def story(anvil, devnet, tmp_path_factory):
    """Six sites. Round 1 is honest, round 2 has a harmful cohort, in round 3 a site is late, and 4 is under way.

    The early bundle ends in the middle of round 2.
    """
    folder, cast = tmp_path_factory.mktemp("story"), Cast(anvil, devnet.ipfs_api, sites=6)
    cast.play()
    cast.post_alerts(4, b"an encrypted batch")
    cast.actors.append(cast.newcomer("watcher", "watcher"))
    proposal = changes.propose_admission(cast.federation, cast.actors[-1].request)
    cast.call(0, "Members", "approve", proposal, cast.history.proposals[proposal].digest)
    cast.submit()
    cast.share([0])
    early = cast.export(folder / "early.zip")
    cast.call(1, "Members", "approve", proposal, cast.history.proposals[proposal].digest)
    cast.play(scores=(GOOD, HARMFUL))
    cast.chain.request("evm_mine")
    cast.submit(cast.round.awaited()[:-1])
    cast.expire()
    cast.play()
    cast.submit(cast.round.awaited()[:2])
    bundle = cast.export(folder / "ledger.zip")
    return Story(cast, bundle, early, cast.federation.follower.head.hash)


@pytest.fixture(scope="session")
def coup(anvil, devnet, tmp_path_factory):
    """Three sites name a false model in round 2 and build on it in 3. A watcher refutes it in 4, and 5 is honest."""
    folder, cast = tmp_path_factory.mktemp("coup"), Cast(anvil, devnet.ipfs_api)
    cast.actors.append(cast.newcomer("watcher", "watcher"))
    cast.approve(changes.propose_admission(cast.federation, cast.actors[-1].request))
    cast.play(), cast.play(lying=True), cast.play()
    cast.submit()
    cast.share()
    cast.open()
    cast.say()
    cast.pledge()
    cast.reveal([0])
    *evidence, last = cast.case(2)
    cast.plead(3, evidence)
    early = cast.export(folder / "early.zip")
    cast.plead(3, [last])
    cast.play()
    return Story(cast, cast.export(folder / "ledger.zip"), early, cast.federation.follower.head.hash)
