"""Packed threshold Paillier with proofs. No I/O."""

from tocsin_sealing.errors import OutOfRange, SealingError
from tocsin_sealing.packing import Packing

__all__ = ["OutOfRange", "Packing", "SealingError"]
