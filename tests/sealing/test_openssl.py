import _hashlib
import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sealing.federation import Cohort, seeded
from tocsin_sealing import Sealer, open_sum, openssl
from tocsin_sealing.openssl import libcrypto, public_power, secret_power

POWERS = pytest.mark.parametrize("power", [public_power, secret_power])
needs_openssl = pytest.mark.skipif(libcrypto() is None, reason="this Python does not expose OpenSSL")


@pytest.fixture(scope="module", params=[pytest.param("OpenSSL", marks=needs_openssl), "GMP"])
def either_library(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "GMP":
            patch.setattr(openssl, "libcrypto", lambda: None)
        yield


def watch(monkeypatch, **replacements):
    """Passes calls on to OpenSSL, and lists each function's name, first argument and result."""
    calls = []

    def watched(name):
        def call(*arguments):
            result = replacements.get(name, getattr(libcrypto(), name))(*arguments)
            calls.append((name, arguments[0] if arguments else None, result))
            return result

        return call

    library = SimpleNamespace(**{name: watched(name) for name in openssl._SIGNATURES})
    monkeypatch.setattr(openssl, "libcrypto", lambda: library)
    return calls


@needs_openssl
def test_secrets_go_only_to_the_constant_time_routine(monkeypatch):
    cohort = Cohort()
    calls = watch(monkeypatch)
    Sealer().seal(cohort.plan, 1, cohort.sums)
    cohort.keys[0].decrypt(2)
    # A proof's nonce for each keyholder, and each half of a decryption.
    expected = ["BN_mod_exp_mont_consttime"] * (3 + 2)
    assert [name for name, _, _ in calls if name.startswith("BN_mod_exp")] == expected


@needs_openssl
def test_a_failure_in_openssl_is_raised_and_every_number_is_still_wiped(monkeypatch):
    calls = watch(monkeypatch, BN_mod_exp_mont_consttime=lambda *arguments: 0)
    with pytest.raises(ArithmeticError):
        secret_power(2, 3, 5)
    made = [result for name, _, result in calls if name == "BN_bin2bn"]
    assert len(made) == 4
    assert sorted(made) == sorted(first for name, first, _ in calls if name == "BN_clear_free")


@pytest.mark.parametrize(
    "module",
    [None, SimpleNamespace(), SimpleNamespace(__file__=__file__)],
    ids=["absent", "built in", "not a library"],
)
def test_a_python_without_a_usable_openssl_is_recognised(monkeypatch, module):
    monkeypatch.setitem(sys.modules, "_hashlib", module)
    assert libcrypto.__wrapped__() is None


@pytest.mark.skipif(not hasattr(_hashlib, "__file__"), reason="hashlib is built into this Python")
def test_openssl_is_used_wherever_hashlib_exposes_it():
    assert (libcrypto() is not None) == hasattr(ctypes.CDLL(_hashlib.__file__), "BN_new")


@POWERS
@pytest.mark.parametrize("numbers", [(5, 2, 5), (-1, 2, 5), (2, 0, 5), (2, -1, 5), (2, 2, 6), (0, 1, -3)])
def test_numbers_on_which_the_libraries_could_differ_are_refused(power, numbers):
    with pytest.raises(ValueError, match="reduced base"):
        power(*numbers)


@POWERS
@seeded
@given(st.integers(0, 2**600), st.integers(1, 2**600), st.integers(0, 2**600))
def test_a_power_equals_pythons(either_library, power, base, exponent, half):
    modulus = 2 * half + 1
    assert power(base % modulus, exponent, modulus) == pow(base, exponent, modulus)


@POWERS
def test_threads_do_not_disturb_each_others_powers(either_library, power):
    n = 2**521 - 1
    bases = [0, 1, *range(n * n - 30, n * n)]
    with ThreadPoolExecutor(4) as pool:
        powers = list(pool.map(lambda base: power(base, n, n * n), bases))
    assert powers == [pow(base, n, n * n) for base in bases]


def test_a_whole_round_opens_its_sum(either_library):
    cohort = Cohort()
    assert open_sum(cohort.plan, cohort.totals, cohort.commitment)[:-1] == cohort.sums
