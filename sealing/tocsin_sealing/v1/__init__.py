"""What verifies a ledger of version 1, whose updates were sealed under one threshold Paillier key.

Nothing here deals a key, seals an update or gives a share.
"""

from tocsin_sealing.v1.keys import ThresholdKey
from tocsin_sealing.v1.openings import Opening, combine, verify_opening, verify_openings
from tocsin_sealing.v1.shares import DecryptionShare, Product, multiply
from tocsin_sealing.v1.updates import CheckedUpdate, Context, SealedUpdate, check_update, check_updates

__all__ = [
    "CheckedUpdate",
    "Context",
    "DecryptionShare",
    "Opening",
    "Product",
    "SealedUpdate",
    "ThresholdKey",
    "check_update",
    "check_updates",
    "combine",
    "multiply",
    "verify_opening",
    "verify_openings",
]
