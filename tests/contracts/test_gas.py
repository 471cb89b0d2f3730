"""Gas is the same on every machine, so its bounds are tests. Run with -s to see the figures."""

import random

import pytest

from tests.contracts.driver import BETTER, FALSE_MODELS, WORSE, Driver
from tocsin_ledger.rules.v2.verifier import most_weights
from tocsin_ledger.terms import Phase, Terms

TRANSACTION_GAS, TRANSACTION_BYTES = 2**24, 2**17


def show(calls):
    for function in dict(calls):
        gas = [used for name, used in calls if name == function]
        print(f"{function:>16} {len(gas):4} calls {sum(gas):12,} in all {max(gas):12,} at most")


def test_a_site_spends_at_most_400_000_gas_a_round(anvil, devnet):
    d = Driver.deploy(anvil, devnet, Terms(3, 10_000, 0, 0), sites=12, weights=5162)
    d.commit()
    d.gas.clear()
    d.call(0, "Rounds", "postCheckpoint", d.commit().number, "b" * 59)
    show(d.gas)
    spent = sum(gas for _, gas in d.gas) // 12
    print(f"{spent:,} gas a site")
    assert spent <= 400_000


@pytest.mark.long
@pytest.mark.parametrize(
    ("sites", "weights", "charter"),
    [(100, 3162, {}), (127, 3162, {"cohort_size": 1, "slot_bits": 6}), (6, most_weights(12), {})],
    ids=["100 sites", "most cohorts and digits", "largest model"],
)
def test_every_call_fits_in_a_transaction(anvil, devnet, sites, weights, charter):
    terms, draw = Terms(charter.get("cohort_size", 3), 10_000, 0, 0), random.Random(0)
    d = Driver.deploy(anvil, devnet, terms, sites, min(sites, 7), weights, **charter)
    d.gas.clear()
    d.commit(FALSE_MODELS)
    case = d.case(1)
    for others in ([WORSE, BETTER], [WORSE]):
        d.reach(Phase.SCORE)
        d.say([BETTER] + [draw.choice(others) for _ in d.round.cohorts[1:]])
        d.say()
    spent = sum(gas for _, gas in d.gas) // (3 * sites)
    d.plead(case)
    show(d.gas)
    print(f"{spent:,} gas a site a round")
    assert d.history.model.round == 0
    assert max(gas for _, gas in d.gas) < TRANSACTION_GAS
    assert max(sum(map(len, arguments)) for _, arguments in case) < TRANSACTION_BYTES - 1000
    d.replay()
