"""A cohort of three sites under real keys, with vectors short enough to be quick."""

import random
from functools import cache

from hypothesis import settings

from tocsin_sealing import CohortPlan, PrivateKey, Sealer, add_points, check_update, give_total
from tocsin_sealing.commitments import ORDER, commit

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)

SITES = (1, 4, 200)


@cache
def key_of(holder, bits=2048):
    return PrivateKey.generate(bits)


def plan_of(keyholders=3, count=8, keyless=(), bits=2048, sites=SITES):
    keys = tuple(None if holder in keyless else key_of(holder, bits).public for holder in range(keyholders))
    return CohortPlan(31337, b"\x11" * 20, 7, b"\x22" * 32, sum(1 << site for site in sites), keys, count)


class Cohort:
    """Sites that have sealed random scalars, and every keyholder's total."""

    def __init__(self, keyholders=3, **plan):
        self.plan, rng = plan_of(keyholders, **plan), random.Random(0)
        self.keys = {holder: key_of(holder, plan.get("bits", 2048)) for holder in self.plan.holders}
        rows = [[rng.randrange(ORDER) for _ in range(self.plan.count)] for _ in self.plan.sites]
        self.sums = [sum(column) % ORDER for column in zip(*rows, strict=True)]
        self.sealed = [Sealer().seal(self.plan, s, row) for s, row in zip(self.plan.sites, rows, strict=True)]
        self.commitment = add_points(update.commitments[0] for update in self.sealed)
        self.totals = {holder: self.total(holder, self.sealed) for holder in self.keys}

    def total(self, holder, sealed):
        return give_total(self.keys[holder], holder, [check_update(update, holder) for update in sealed])


cohort_of = cache(Cohort)


def tampered(plan, site, holder, change, scalars=None):
    """An update with sound proofs, in which `change` has altered the plaintexts for one keyholder."""
    vector = [*(scalars or [0] * plan.count), 5]
    seeds = {seeded: 1000 + seeded for seeded in plan.seeded}
    committed = [vector, *map(plan.expand, seeds.values())]
    plaintexts = {
        h: [seeds[h]] if h in seeds else plan.pad(plan.share_from(committed, h), h) for h in plan.holders
    }
    for each in holder if isinstance(holder, list) else [holder]:
        plaintexts[each] = change(plaintexts[each])
    return Sealer().encrypt(plan, site, vector, tuple(map(commit, committed)), plaintexts)
