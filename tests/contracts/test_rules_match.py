"""The Python rules and Rules.sol give the same answer to everything, on a real chain."""

import random
from collections import Counter
from dataclasses import astuple, is_dataclass, replace
from itertools import product

import pytest

from tocsin_ledger import rules
from tocsin_ledger.ethereum.accounts import read_account
from tocsin_ledger.ethereum.rpc import Chain
from tocsin_ledger.member.sender import Sender
from tocsin_ledger.rules import Outcome, Report, Score, Standing, interface
from tocsin_ledger.rules.v1 import gate, panel, trust
from tocsin_ledger.rules.v1.scores import encode_scores
from tocsin_ledger.terms import TRUST_SCALE, Verdict, bitmap_of, sites_of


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
        self.findings, self.compared = None, []

    def __call__(self, function, *arguments, theirs=None):
        """`theirs` are the contract's arguments, where they differ."""
        expected = getattr(rules, function)(*arguments)
        data = interface("Rules").encode_call(function, *plain(theirs or arguments))
        found = self.raw(function, data)
        if function == "judge":
            found, self.findings = found[:2], found[2:]
        assert found == plain(expected if isinstance(expected, tuple) else [expected]), function
        self.compared.append((function, arguments, expected))
        if self.gas is not None:
            self.gas[function] = self.chain.number(
                "eth_estimateGas", {"to": self.address, "data": f"0x{data.hex()}"}
            )
        return expected

    def judge(self, number, *arguments):
        return self("judge", *arguments, theirs=(number, *arguments))

    def settle(self, number, size, standings, outcome):
        """In place of the reports, the contract takes what its last `judge` found in them."""
        theirs = (outcome.cohorts, outcome.missed, outcome.invalid, *self.findings)
        return self("settle", number, size, standings, outcome, theirs=(number, size, standings, theirs))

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


def divided(dice, count):
    """Five scorers who differ on benign flows and attacks apart. One gains far more from attacks at times,
    and one mostly sees the reverse."""
    reach, margin, spread = dice.choice([14, 18, 28]), dice.choice([15, 40, 50]), dice.choice([3, 8])
    centres = [[dice.randint(-m, m) for m in (reach // 2, reach, margin, margin)] for _ in range(count)]

    def score(site, centre):
        sign = -1 if site == 0 and dice.random() < 0.8 else 1
        benign, attack, *margins = (sign * level + round(dice.gauss(0, spread)) for level in centre)
        gain = dice.randint(0, 70) if site == 1 and dice.random() < 0.3 else 0
        return Score(benign, attack - gain, False, *margins)

    return [Report(site, encode_scores(score(site, centre) for centre in centres)) for site in range(5)]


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
    verdicts, _ = both.judge(number, standings, cohorts, opened, reports)
    step = both("choose", standings, ballots)
    outcome = Outcome(cohorts, missed, invalid, verdicts, reports, ballots, step)
    standings, cohorts = both.settle(number, size, standings, outcome)
    seen.update([*(v.name for v in verdicts), f"step {step}"])
    seen.update("excluded" if s.excluded else "resting" for s in standings if s.back)
    for cohort, verdict in zip(outcome.cohorts, verdicts, strict=True):
        if verdict != Verdict.HARMFUL and any(standings[s].excluded for s in sites_of(cohort & ~invalid)):
            seen["excluded for dissent"] += 1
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
    assert set(seen) == {*Verdict.__members__, *steps, "excluded", "excluded for dissent", "resting"}


LIMITS = {
    gate: "HARM_LOSS PLAIN_GAIN GREAT_GAIN MARGIN_GAIN LESSON_COST MAJORITY_COST CONTESTED MOST_GAIN",
    panel: "BENIGN_GAIN_CAP BENIGN_LOSS_CAP CONTRARY_ITEMS CONTRARY_LOSS CONTRARY_MARGIN",
    trust: "SUSPECT CLEAR GRAVE",
}


def test_divided_panels_are_the_same_and_every_limit_decides_one(both, monkeypatch):
    """Agreement says nothing of a limit that no answer depends on, so each is moved to see that one does."""
    dice, standings = random.Random(0), [rules.newcomer()] * 12
    cohorts = [1 << site for site in range(12)]
    for _ in range(50):
        reports = divided(dice, len(cohorts))
        verdicts, _ = both.judge(20, standings, cohorts, sum(cohorts), reports)
        both.settle(20, 1, standings, Outcome(cohorts, 0, 0, verdicts, reports, [], 0))
    # At one step a minority sees the reverse of the rest, and outweighs them in the mean.
    for step, level in product(range(2), range(-18, 28, 2)):
        ballots = [
            Report(site, encode_scores(Score(0, own * (i == step)) for i in range(rules.STEPS)))
            for site, own in enumerate([level, level, -2 * level])
        ]
        both("choose", standings, ballots)

    def decides(module, name, factor):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, int(getattr(module, name) * factor))
            return any(getattr(rules, call)(*given) != answer for call, given, answer in both.compared)

    limits = [(module, name) for module, names in LIMITS.items() for name in names.split()]
    assert [name for module, name in limits if not all(decides(module, name, f) for f in (0.7, 1.4))] == []


@pytest.mark.parametrize("seed", range(16))
def test_rounds_from_any_standings_are_the_same(both, seed):
    dice = random.Random(seed)
    count, size = dice.choice([4, 9, 30, 256]), dice.choice([1, 3, 4])
    standings = [
        Standing(
            trust=dice.choice([0, 100, TRUST_SCALE, dice.randint(0, TRUST_SCALE)]),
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
    verdicts, _ = both.judge(1, standings, cohorts, (1 << len(cohorts)) - 1, reports)
    standings, cohorts = both.settle(1, size, standings, Outcome(cohorts, 0, 0, verdicts, reports, [], 0))
    assert not cohorts
    both("deal", 2, size, members, standings, cohorts)
    assert sum(both.gas.values()) < budget
