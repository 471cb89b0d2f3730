"""Verifiable secret sharing under each keyholder's own Paillier key. No I/O.

Names load on first use, because the command line imports this package's errors before it parses anything.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tocsin_sealing.errors import CannotOpen, InvalidProof, Malformed, OutOfRange, SealingError

if TYPE_CHECKING:
    from tocsin_sealing.commitments import SCALAR_BITS, add_points
    from tocsin_sealing.complaints import Complaint, complain, verify_complaint
    from tocsin_sealing.keys import KEY_SIZES, MAX_KEYHOLDERS, MIN_KEYHOLDERS, PrivateKey, PublicKey
    from tocsin_sealing.packing import Packing
    from tocsin_sealing.plan import CohortPlan
    from tocsin_sealing.sealer import Sealer
    from tocsin_sealing.totals import Total, give_total, open_sum, totals_hold
    from tocsin_sealing.updates import CheckedUpdate, SealedUpdate, check_update, check_updates
    from tocsin_sealing.wrapping import decrypt_with, encrypt_to, new_wrapping_key, wrapping_public_key
else:

    def __getattr__(name):
        if name in __all__:
            for module in (
                "packing",
                "wrapping",
                "commitments",
                "keys",
                "plan",
                "updates",
                "totals",
                "complaints",
                "sealer",
            ):
                if name in (names := vars(import_module(f"{__name__}.{module}"))):
                    return names[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "KEY_SIZES",
    "MAX_KEYHOLDERS",
    "MIN_KEYHOLDERS",
    "SCALAR_BITS",
    "CannotOpen",
    "CheckedUpdate",
    "CohortPlan",
    "Complaint",
    "InvalidProof",
    "Malformed",
    "OutOfRange",
    "Packing",
    "PrivateKey",
    "PublicKey",
    "SealedUpdate",
    "Sealer",
    "SealingError",
    "Total",
    "add_points",
    "check_update",
    "check_updates",
    "complain",
    "decrypt_with",
    "encrypt_to",
    "give_total",
    "new_wrapping_key",
    "open_sum",
    "totals_hold",
    "verify_complaint",
    "wrapping_public_key",
]
