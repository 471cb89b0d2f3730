import math
import random
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

import tocsin_sealing as sealing
from tests.sealing.federation import SITES, context_of, dealt
from tocsin_sealing import KeyShare, Malformed, SealingError, ThresholdKey
from tocsin_sealing.dealing import split_key


@pytest.mark.parametrize("bits", [2048, pytest.param(3072, marks=pytest.mark.long)])
def test_a_real_key_carries_a_round_through_bytes(bits):
    key, dealt_shares = sealing.deal_key(bits, 3)
    key = ThresholdKey.from_bytes(key.to_bytes())
    assert (key.bits, key.threshold) == (bits, 2)
    packing = sealing.Packing(7, 3)
    values = np.random.default_rng(0).integers(-packing.limit, packing.limit + 1, (3, 700))
    count = packing.plaintext_count(700, bits)

    checked = []
    for site, row in zip(SITES, values, strict=True):
        data = sealing.Sealer(key).seal(packing.pack(row, bits), context_of(site)).to_bytes()
        checked.append(
            sealing.check_update(key, sealing.SealedUpdate.from_bytes(key, count, data), context_of(site))
        )
    product = sealing.multiply(key, checked)
    shares = {}
    for share in dealt_shares[1:]:
        private = sealing.new_wrapping_key()
        wrapped = sealing.wrap_share(share, sealing.wrapping_public_key(private), b"holder")
        data = sealing.give_share(
            key, sealing.unwrap_share(key, wrapped, private, b"holder"), product
        ).to_bytes()
        shares[share.holder] = sealing.DecryptionShare.from_bytes(key, count, data)
    opening = sealing.Opening.from_bytes(key, count, sealing.combine(key, product, shares)[0].to_bytes())
    sealing.verify_opening(key, product, opening)
    assert np.array_equal(packing.unpack(opening.plaintexts, 700, 3, bits), values.sum(axis=0))


@pytest.mark.parametrize(
    ("bits", "keyholders"), [(512, 3), (1024, 3), (2047, 3), (10**9, 3), (2048, 1), (2048, 8)]
)
def test_weak_or_unsupported_settings_are_refused(bits, keyholders):
    with pytest.raises(SealingError, match="A key has"):
        sealing.deal_key(bits, keyholders)


def test_a_small_key_cannot_be_smuggled_in():
    small, _, _ = dealt(1024, 3)
    with pytest.raises(SealingError, match="2048 or 3072"):
        ThresholdKey(small.n, 3)
    with pytest.raises(SealingError, match="2048 or 3072"):
        ThresholdKey.from_bytes(small.to_bytes())
    with pytest.raises(Malformed):
        ThresholdKey.from_bytes(small.to_bytes()[:6] + small.n.to_bytes(256))


@pytest.mark.parametrize("n", [2**2047, 2**2048 - 1, -(2**2047) - 1], ids=["even", "smooth", "negative"])
def test_a_modulus_with_a_small_factor_is_refused(n):
    with pytest.raises(Malformed):
        ThresholdKey(n, 3)


@pytest.mark.parametrize("keyholders", range(2, 8))
def test_a_minority_of_shares_fits_any_other_secret(keyholders):
    """Adding an integer polynomial that is zero at the minority's points moves the secret by Δ·n or any less.

    Its coefficients are 2**128 times narrower than the dealer's, so the minority sees the same distribution.
    """
    key, _, private = dealt(512, keyholders)
    bounds = []
    split_key(key, private.p, private.q, lambda bound: bounds.append(bound) or 1)
    assert len(bounds) == key.threshold - 1
    for points in combinations(range(1, keyholders + 1), key.threshold - 1):
        roots = np.poly(points).round().astype(int).tolist()
        shift = [Fraction(key.delta * key.n * term, roots[-1]) for term in roots[:-1]]
        assert all(term.denominator == 1 for term in shift)
        assert sum(map(abs, shift)) * 2**127 <= min(bounds)


@pytest.mark.parametrize("keyholders", range(2, 8))
def test_a_majority_interpolates_to_the_scaled_root_exponent(keyholders):
    key, _, private = dealt(512, keyholders)
    shares = split_key(key, private.p, private.q, random.Random(0).randrange)[: key.threshold]
    points = [share.holder + 1 for share in shares]
    secret = sum(
        share.secret * math.prod(Fraction(y, y - x) for y in points if y != x)
        for x, share in zip(points, shares, strict=True)
    )
    assert secret / key.delta * key.n % math.lcm(private.p - 1, private.q - 1) == 1


def test_the_largest_possible_share_fits_its_format():
    key, _, private = dealt(512, 7)
    share = split_key(key, private.p, private.q, lambda bound: bound - 1)[-1]
    assert KeyShare.from_bytes(key, share.to_bytes()) == share


def test_a_share_is_tied_to_its_key_and_never_printed():
    key, shares, _ = dealt(512, 3)
    for other in (dealt(512, 3, seed=1)[0], replace(key, keyholders=5)):
        with pytest.raises(Malformed, match="another key"):
            KeyShare.from_bytes(other, shares[0].to_bytes())
    assert str(shares[0].secret)[:20] not in repr(shares)


def test_only_the_holder_unwraps_a_share_and_only_in_its_context():
    key, shares, _ = dealt(512, 3)
    private = sealing.new_wrapping_key()
    wrapped = sealing.wrap_share(shares[1], sealing.wrapping_public_key(private), b"here")
    assert sealing.unwrap_share(key, wrapped, private, b"here") == shares[1]
    assert shares[1].to_bytes()[-32:] not in wrapped
    attempts = [
        (key, wrapped, sealing.new_wrapping_key(), b"here"),
        (key, wrapped, private[:31], b"here"),
        (key, wrapped, private, b"there"),
        (dealt(512, 3, seed=1)[0], wrapped, private, b"here"),
        *((key, wrapped[:cut], private, b"here") for cut in range(len(wrapped))),
        *(
            (key, wrapped[:i] + bytes([wrapped[i] ^ 0x80]) + wrapped[i + 1 :], private, b"here")
            for i in range(len(wrapped))
        ),
    ]
    for attempt in attempts:
        with pytest.raises(SealingError):
            sealing.unwrap_share(*attempt)


@pytest.mark.parametrize("public", [b"", bytes(32), (1).to_bytes(32, "little"), b"\x09" * 33])
def test_a_share_is_not_wrapped_to_a_key_that_anyone_could_open(public):
    with pytest.raises(Malformed):
        sealing.wrap_share(dealt(512, 3)[1][0], public, b"")


def test_every_public_name_resolves_but_none_loads_with_the_errors():
    assert all(getattr(sealing, name) for name in sealing.__all__)
    code = "import sys, tocsin_sealing.errors; print({'numpy', 'gmpy2', 'cryptography'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
