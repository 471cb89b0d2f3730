"""The Python rules and Rules.sol give the same answer to everything, on a real chain."""

import random
from collections import Counter
from dataclasses import astuple, is_dataclass

import pytest

from tests.ledger.test_rules import BAD, GOOD, OBJECTION, SAME, anything
from tocsin_ledger import rules
from tocsin_ledger.ethereum.accounts import read_account
from tocsin_ledger.ethereum.rpc import Chain
from tocsin_ledger.member.sender import Sender
from tocsin_ledger.rules import STEPS, Outcome, Report, encode_scores, interface
from tocsin_ledger.rules.v2.contracts import pack_standing
from tocsin_ledger.terms import Verdict, bitmap_of, sites_of


def plain(value):
    if isinstance(value, rules.Standing):
        return pack_standing(value)
    if is_dataclass(value):
        return plain(astuple(value))
    if isinstance(value, dict):
        return plain(list(value.values()))
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value


class Twins:
    """Calls both, requires the same answer, and gives Python's."""

    def __init__(self, chain, address):
        self.chain, self.address, self.gas = chain, address, None

    def __call__(self, function, *arguments):
        expected = getattr(rules, function)(*arguments)
        data = interface("Rules").encode_call(function, *plain(arguments))
        found = plain(interface("Rules").decode_result(function, self.chain.call(self.address, data)))
        assert found == plain(expected if isinstance(expected, tuple) else [expected]), function
        if self.gas is not None:
            call = {"to": self.address, "data": f"0x{data.hex()}"}
            self.gas[function] = max(self.gas[function], self.chain.number("eth_estimateGas", call))
        return expected


@pytest.fixture(scope="module")
def address(anvil):
    sender = Sender(Chain(anvil.rpc_url), read_account(anvil.faucet_key))
    return sender.send(None, interface("Rules").encode_creation())["contractAddress"]


@pytest.fixture
def both(anvil, address):
    return Twins(Chain(anvil.rpc_url), address)


def some(dice, bitmap, chance):
    return bitmap_of(site for site in sites_of(bitmap) if dice.random() < chance)


def said(dice, scorers, truth):
    """Mostly the truth, or something near it, and sometimes anything."""
    noise = dice.choice([0, 0.2, 0.6])

    def near(score):
        return dice.choice([GOOD, SAME, OBJECTION, BAD]) if dice.random() < noise else score

    return [
        Report(site, anything(dice, len(truth)) if dice.random() < 0.15 else encode_scores(map(near, truth)))
        for site in sites_of(scorers)
    ]


def test_both_give_the_same_first_standing(both):
    assert both("newcomer").trust > 0


def test_both_live_the_same_lives(both):
    """Federations of all sizes, with poisoners, liars, absences and changes of membership."""
    seen = Counter()
    for seed in range(14):
        dice = random.Random(seed)
        size, count = dice.choice([1, 3, 3, 3, 4]), (3, 4, 5, 6, 9, 13, 22)[seed % 7]
        sites, standings, number = (1 << count) - 1, [rules.newcomer()] * (count + 4), 0
        poisoners, absent = some(dice, sites, 0.2), some(dice, sites, 0.15)
        for _ in range(36):
            sites ^= some(dice, (1 << len(standings)) - 1, dice.choice([0, 0, 0, 0.15]))
            terms = size, sites, some(dice, sites, 0.03), dice.random() < 0.05
            dealt, cohorts, scorers = both("deal", number + 1, *terms, standings)
            if not cohorts:
                continue
            number, missed = number + 1, some(dice, absent & sum(cohorts), 0.9)
            opened = bitmap_of(i for i, cohort in enumerate(cohorts) if not cohort & missed)
            truth = [
                BAD if c & poisoners and dice.random() < 0.8 else dice.choice([GOOD, GOOD, OBJECTION])
                for c in cohorts
            ]
            verdicts, weights, aside = both("judge", cohorts, opened, said(dice, scorers, truth))
            step = both("choose", aside, said(dice, scorers, dice.choices([GOOD, GOOD, SAME, BAD], k=STEPS)))
            both("mix", cohorts, weights, step or 1)
            marks = missed, some(dice, sum(cohorts) & ~missed, 0.03), some(dice, scorers, 0.03)
            standings = both("settle", number, dealt, Outcome(sites, cohorts, verdicts, *marks))
            seen.update([*(verdict.name for verdict in verdicts), step, *["aside"] * bool(aside)])
            seen.update(mark for s in standings for mark, value in vars(s).items() if value)
    assert seen.keys() >= {*Verdict.__members__, *range(STEPS + 1), "aside", *vars(rules.newcomer())}


@pytest.mark.parametrize("size", [1, 3])
def test_the_worst_round_of_the_largest_federation_is_far_within_a_transaction(both, size):
    both.gas, sites, standings = Counter(), (1 << 128) - 1, [rules.newcomer()] * 128
    for number in range(1, 4):
        standings, cohorts, scorers = both("deal", number, size, sites, 0, False, standings)
        reports = [Report(site, encode_scores([BAD] * len(cohorts))) for site in sites_of(scorers)]
        verdicts, _, _ = both("judge", cohorts, (1 << len(cohorts)) - 1, reports)
        standings = both("settle", number, standings, Outcome(sites, cohorts, verdicts))
    print(dict(both.gas))
    assert both.gas.total() < 0.6 * 2**24
