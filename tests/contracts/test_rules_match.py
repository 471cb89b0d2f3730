"""The Python rules and Rules.sol give the same answer to everything, on a real chain."""

import random
from collections import Counter
from dataclasses import astuple, is_dataclass, replace

import pytest

from tocsin_ledger import rules
from tocsin_ledger.abi import interface
from tocsin_ledger.accounts import read_account
from tocsin_ledger.chain import Chain
from tocsin_ledger.rules import Outcome, Report, Score, Standing, Verdict, bitmap_of, sites_of
from tocsin_ledger.rules.scores import encode_scores
from tocsin_ledger.sender import Sender


def plain(value):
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
        found = self.raw(function, data)
        assert found == plain(expected if isinstance(expected, tuple) else [expected]), function
        if self.gas is not None:
            self.gas[function] = self.chain.number(
                "eth_estimateGas", {"to": self.address, "data": f"0x{data.hex()}"}
            )
        return expected

    def raw(self, function, data):
        return plain(interface("Rules").decode_result(function, self.chain.call(self.address, data)))


@pytest.fixture(scope="module")
def address(anvil):
    sender = Sender(Chain(anvil.rpc_url), read_account(anvil.faucet_key))
    return sender.send(None, interface("Rules").encode_creation())["contractAddress"]


@pytest.fixture
def both(anvil, address):
    return Twins(Chain(anvil.rpc_url), address)


def some(dice, bitmap, chance):
    return bitmap_of(site for site in sites_of(bitmap) if dice.random() < chance)


def opinions(dice, scorers, count):
    """Mostly scores round a shared opinion, near enough to every limit to cross it; sometimes
    the reverse, or any bytes."""
    centres = [(dice.randint(-20, 20), dice.randint(-45, 45), dice.random() ** 4) for _ in range(count)]

    def level(centre):
        return None if dice.random() < 0.15 else centre + dice.randint(-6, 6)

    def score(loss, margin, marks):
        flagged, stuck = dice.random() < marks, dice.random() < 2 * marks
        return Score(level(loss), level(loss), flagged, level(margin), level(margin), stuck)

    return [
        Report(site, dice.randbytes(count * rules.SCORE_BYTES))
        if dice.random() < 0.2
        else Report(site, encode_scores(score(sign * loss, sign * margin, m) for loss, margin, m in centres))
        for site in sites_of(some(dice, scorers, dice.choice([1, 1, 0.6, 0.1])))
        for sign in dice.choices([1, -1], [5, 1])
    ]


def play(both, dice, number, size, members, standings, cohorts, seen):
    standings, cohorts, scorers = both("deal", number, size, members, standings, cohorts)
    if not cohorts:
        assert members.bit_count() < size
        return standings, cohorts
    dealt = sum(cohorts)
    assert sum(c.bit_count() for c in cohorts) == dealt.bit_count() and not dealt & ~members
    assert all(size <= c.bit_count() <= rules.largest_cohort(size) for c in cohorts)
    assert scorers.bit_count() == min(rules.MAX_SCORERS, dealt.bit_count()) and not scorers & ~dealt

    missed = some(dice, dealt, dice.choice([0, 0, 0.4]))
    invalid = some(dice, dealt & ~missed, 0.03)
    opened = bitmap_of(i for i, cohort in enumerate(cohorts) if not cohort & (missed | invalid))
    reports, ballots = opinions(dice, scorers, len(cohorts)), opinions(dice, scorers, rules.STEPS)
    verdicts, _ = both("judge", standings, cohorts, opened, reports)
    step = both("choose", standings, ballots)
    outcome = Outcome(cohorts, missed, invalid, verdicts, reports, ballots, step)
    standings, cohorts = both("settle", number, size, standings, outcome)
    seen.update([*(v.name for v in verdicts), f"step {step}"])
    seen.update("excluded" if s.excluded else "resting" for s in standings if s.back)
    return standings, cohorts


def test_the_constants_are_the_same(both):
    both("newcomer")
    for name in ("SCORE_BYTES", "BALLOT_BYTES", "STEPS"):
        assert both.raw(name, interface("Rules").encode_call(name)) == [getattr(rules, name)]


def test_whole_histories_are_the_same(both):
    seen = Counter()
    for seed, (count, size) in enumerate([(3, 3), (5, 3), (7, 3), (12, 3), (20, 3), (17, 4), (4, 1)]):
        dice, standings, cohorts = random.Random(seed), [rules.newcomer()] * count, []
        for number in (*range(1, 16), *range(60, 70)):
            members = some(dice, (1 << count) - 1, dice.choice([1, 1, 1, 0.8]))
            standings, cohorts = play(both, dice, number, size, members, standings, cohorts, seen)
    steps = {f"step {step}" for step in range(rules.STEPS + 1)}
    assert set(seen) == {*Verdict.__members__, *steps, "excluded", "resting"}


@pytest.mark.parametrize("seed", range(16))
def test_rounds_from_any_standings_are_the_same(both, seed):
    dice = random.Random(seed)
    count, size = dice.choice([4, 9, 30, 256]), dice.choice([1, 3, 4])
    standings = [
        Standing(
            trust=dice.choice([0, 100, rules.TRUST_SCALE, dice.randint(0, rules.TRUST_SCALE)]),
            excluded=dice.random() < 0.2,
            strikes=dice.choice([0, 3, 255]),
            marks=dice.choice([0, 0, 2, dice.getrandbits(8)]),
            back=dice.choice([0, 0, 64, 65, 900]),
            partners=dice.getrandbits(count) & dice.getrandbits(count),
        )
        for _ in range(count)
    ]
    members, cohorts = some(dice, (1 << count) - 1, min(0.9, 30 / count)) | 1 << count - 1, []
    for number in (64, 65):
        standings, cohorts = play(both, dice, number, size, members, standings, cohorts, Counter())


@pytest.mark.parametrize(("count", "size", "budget"), [(100, 3, 7_000_000), (100, 1, 14_000_000)])
def test_a_round_at_its_worst_leaves_room_in_a_transaction(both, count, size, budget):
    """Scores and trust come in the order slowest to sort, and every cohort is broken up."""
    members = (1 << count) - 1
    standings = [replace(rules.newcomer(), trust=9_000 - site) for site in range(count)]
    standings, cohorts, scorers = rules.deal(1, size, members, standings, [])
    reports = [
        Report(site, encode_scores([Score(*[60 - seat] * 2, False, *[60 - seat] * 2)] * len(cohorts)))
        for seat, site in enumerate(sites_of(scorers))
    ]
    both.gas = {}
    verdicts, _ = both("judge", standings, cohorts, (1 << len(cohorts)) - 1, reports)
    standings, cohorts = both("settle", 1, size, standings, Outcome(cohorts, 0, 0, verdicts, reports, [], 0))
    assert not cohorts
    both("deal", 2, size, members, standings, cohorts)
    assert sum(both.gas.values()) < budget
