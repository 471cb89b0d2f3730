"""Long exponentiations, by the OpenSSL that Python's own hashlib is linked to.

GMP runs generic code on processors newer than its release, and its constant-time routine is slow on all of them.
It stands in where Python does not expose OpenSSL's functions: on Windows, and in statically linked builds.
"""

import ctypes
from contextlib import ExitStack
from ctypes import c_char_p, c_int, c_void_p
from functools import cache
from importlib import import_module
from typing import Any

from gmpy2 import mpz, powmod, powmod_sec

# Public in every release since 1.1.0. Each is a result, then arguments; the structures stay opaque.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "BN_CTX_new": (c_void_p,),
    "BN_CTX_free": (None, c_void_p),
    "BN_bin2bn": (c_void_p, c_char_p, c_int, c_void_p),
    "BN_bn2binpad": (c_int, c_void_p, c_char_p, c_int),
    "BN_clear_free": (None, c_void_p),
    "BN_mod_exp_mont": (c_int, *[c_void_p] * 6),
    "BN_mod_exp_mont_consttime": (c_int, *[c_void_p] * 6),
}


def public_power(base: int, exponent: int, modulus: int) -> mpz:
    """The time taken depends on the numbers."""
    _require_valid(base, exponent, modulus)
    if library := libcrypto():
        return _power(library, library.BN_mod_exp_mont, base, exponent, modulus)
    return powmod(base, exponent, modulus)


def secret_power(base: int, exponent: int, modulus: int) -> mpz:
    """Time and memory accesses depend only on the lengths of the numbers."""
    _require_valid(base, exponent, modulus)
    if library := libcrypto():
        return _power(library, library.BN_mod_exp_mont_consttime, base, exponent, modulus)
    return powmod_sec(base, exponent, modulus)


@cache
def libcrypto() -> ctypes.CDLL | None:
    """Symbols are looked up through hashlib's extension module, so no search path chooses the library."""
    try:
        if (path := import_module("_hashlib").__file__) is None:
            return None
        library = ctypes.CDLL(path)
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    except (ImportError, AttributeError, OSError):
        return None
    return library


def _require_valid(base: int, exponent: int, modulus: int) -> None:
    """Both libraries agree on these inputs, and neither has to reduce the base in variable time."""
    if not (0 <= base < modulus and exponent > 0 and modulus % 2):
        raise ValueError("A power takes a reduced base, a positive exponent and an odd modulus.")


def _power(library: ctypes.CDLL, routine: Any, base: int, exponent: int, modulus: int) -> mpz:
    """Calls share nothing, because ctypes lets other threads run meanwhile."""
    with ExitStack() as stack:

        def own(pointer: int | None, free: Any) -> int:
            if pointer is None:
                raise MemoryError("OpenSSL could not allocate a number.")
            stack.callback(free, pointer)
            return pointer

        def number(value: int) -> int:
            data = int(value).to_bytes(_size(value))
            return own(library.BN_bin2bn(data, len(data), None), library.BN_clear_free)

        scratch, result = own(library.BN_CTX_new(), library.BN_CTX_free), number(0)
        output = ctypes.create_string_buffer(_size(modulus))
        done = routine(result, number(base), number(exponent), number(modulus), scratch, None)
        if done != 1 or library.BN_bn2binpad(result, output, len(output)) != len(output):
            raise ArithmeticError("OpenSSL failed to compute a power.")
        return mpz(int.from_bytes(output.raw))


def _size(value: int) -> int:
    return (value.bit_length() + 7) // 8
