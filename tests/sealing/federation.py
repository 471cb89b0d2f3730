"""A small federation on a seeded key, with phe's whole private key as the oracle."""

import random
from functools import cache

from hypothesis import settings

from tocsin_sealing import Context, Sealer, check_update, give_share, multiply
from tocsin_sealing.testing import deal_insecure_key

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
dealt = cache(deal_insecure_key)

SITES = (1, 4, 200)


def context_of(sender, sites=SITES):
    return Context(31337, b"\x11" * 20, 7, b"\x22" * 32, sum(1 << site for site in sites), sender)


class Cohort:
    """Three sites that have sealed random plaintexts, and every keyholder's share of their product."""

    def __init__(self, keyholders=3, count=4, bits=512):
        self.key, self.key_shares, self.private = dealt(bits, keyholders)
        key, rng = self.key, random.Random(count)
        self.plaintexts = [[rng.randrange(key.n) for _ in range(count)] for _ in SITES]
        self.sums = tuple(sum(column) % key.n for column in zip(*self.plaintexts, strict=True))
        self.sealed = [
            Sealer(key).seal(row, context_of(site)) for row, site in zip(self.plaintexts, SITES, strict=True)
        ]
        self.checked = [
            check_update(key, sealed, context_of(site))
            for sealed, site in zip(self.sealed, SITES, strict=True)
        ]
        self.product = multiply(key, self.checked)
        self.shares = {share.holder: give_share(key, share, self.product) for share in self.key_shares}


cohort_of = cache(Cohort)
