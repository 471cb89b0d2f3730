"""Packed threshold Paillier with proofs. No I/O.

Names load on first use, because the command line imports this package's errors before it parses anything.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tocsin_sealing.errors import CannotOpen, InvalidProof, Malformed, OutOfRange, SealingError

if TYPE_CHECKING:
    from tocsin_sealing.dealing import deal_key
    from tocsin_sealing.keys import KEY_SIZES, MAX_KEYHOLDERS, MIN_KEYHOLDERS, KeyShare, ThresholdKey
    from tocsin_sealing.openings import Opening, combine, verify_opening, verify_openings
    from tocsin_sealing.packing import Packing
    from tocsin_sealing.sealer import Sealer
    from tocsin_sealing.shares import DecryptionShare, Product, give_share, multiply
    from tocsin_sealing.updates import CheckedUpdate, Context, SealedUpdate, check_update, check_updates
    from tocsin_sealing.wrapping import (
        decrypt_with,
        encrypt_to,
        new_wrapping_key,
        unwrap_share,
        wrap_share,
        wrapping_public_key,
    )
else:

    def __getattr__(name):
        if name in __all__:
            for module in (
                "packing",
                "keys",
                "updates",
                "shares",
                "openings",
                "sealer",
                "dealing",
                "wrapping",
            ):
                if name in (names := vars(import_module(f"{__name__}.{module}"))):
                    return names[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "KEY_SIZES",
    "MAX_KEYHOLDERS",
    "MIN_KEYHOLDERS",
    "CannotOpen",
    "CheckedUpdate",
    "Context",
    "DecryptionShare",
    "InvalidProof",
    "KeyShare",
    "Malformed",
    "Opening",
    "OutOfRange",
    "Packing",
    "Product",
    "SealedUpdate",
    "Sealer",
    "SealingError",
    "ThresholdKey",
    "check_update",
    "check_updates",
    "combine",
    "deal_key",
    "decrypt_with",
    "encrypt_to",
    "give_share",
    "multiply",
    "new_wrapping_key",
    "unwrap_share",
    "verify_opening",
    "verify_openings",
    "wrap_share",
    "wrapping_public_key",
]
