"""Every site lies, on each kind of chain, and the one honest member is an aggregator."""

import pytest

from tests.contracts.driver import FALSE_MODELS, Driver, refused
from tocsin_ledger.terms import Ending, Phase, Terms
from tocsin_services.devnet.launch import run_devnet


@pytest.fixture(scope="module", params=["anvil", "ganache"])
def liars(request, devnet, tmp_path_factory):
    def deploy(chain):
        return Driver.deploy(chain, devnet, Terms(3, 3600, 0, 0), sites=3, weights=701)

    if request.param == "anvil":
        yield deploy(devnet)
    else:
        with run_devnet(tmp_path_factory.mktemp("ganache"), chain="ganache") as ganache:
            yield deploy(ganache)


def test_a_false_sum_is_refused_though_every_keyholder_and_scorer_offers_it(liars):
    liars.reach(Phase.OPEN)
    liars.share()
    true = liars.sums([0])[0]
    for site in range(3):
        with refused("WrongSums"):
            liars.open(sums={0: [true[0] + 1, *true[1:]]}, who=site)
    liars.open()
    round_ = liars.commit()
    assert (round_.sums[0].scalars, round_.ending) == (true, Ending.COMMITTED)
    liars.replay()


@pytest.mark.parametrize("descendants", [0, 2])
def test_a_false_model_that_every_scorer_names_falls_and_rounds_go_on_from_the_last_true_one(
    liars, descendants
):
    true = liars.commit().model
    line = [liars.commit(FALSE_MODELS), *(liars.commit() for _ in range(descendants))]
    void, trust = liars.reach(Phase.OPEN), liars.history.trust.levels
    assert liars.view("latestModel") == [line[-1].number, line[-1].model.hash]

    liars.plead(liars.case(line[0].number))
    history = liars.history
    assert liars.view("latestModel") == [true.round, true.hash]
    assert (history.model.hash, history.model.refutation) == (true.hash, None)
    assert {history.rounds[fallen.number].model.refutation.round for fallen in line} == {line[0].number}
    assert history.rounds[void.number].ending is Ending.VOID
    assert all(now < before for now, before in zip(history.trust.levels, trust, strict=True))

    after = liars.commit()
    assert (after.parent.hash, after.ending, liars.case(after.number)) == (true.hash, Ending.COMMITTED, [])
    with refused("NotStanding"):
        liars.plead([("accuse", (line[-1].model.recipe, b""))])
    liars.replay()
