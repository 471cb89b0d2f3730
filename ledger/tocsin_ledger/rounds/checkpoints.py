"""A model as bytes: little-endian float32, each a multiple of 2**-16. Their SHA-256 is the model's hash."""

import numpy as np
from numpy.typing import NDArray

from tocsin_ledger.blobs.blob import BlobSource, sha256
from tocsin_ledger.errors import BadBlob, Unreachable
from tocsin_ledger.record.types import ModelRecord

Weights = NDArray[np.float32]


def encode_checkpoint(weights: Weights) -> bytes:
    return weights.astype("<f4").tobytes()


def hash_of(weights: Weights) -> bytes:
    return sha256(encode_checkpoint(weights))


def decode_checkpoint(data: bytes, count: int) -> Weights:
    if len(data) != 4 * count:
        raise BadBlob(f"The checkpoint does not hold {count:,} weights.")
    weights = np.frombuffer(data, "<f4").astype(np.float32)
    with np.errstate(invalid="ignore"):
        if not (np.abs(weights) < 128).all() or (weights * 2**16 % 1).any():
            raise BadBlob("The checkpoint holds a weight that is out of range or not a multiple of 2**-16.")
    return weights


def fetch_checkpoint(source: BlobSource, model: ModelRecord, count: int) -> Weights:
    """From the first posting whose bytes have the hash that the contract recorded."""
    reason = "nobody has posted one yet"
    for blob in dict.fromkeys(posting.blob for posting in model.checkpoints):
        try:
            return decode_checkpoint(source.get(blob, 4 * count), count)
        except (BadBlob, Unreachable) as error:
            reason = str(error).rstrip(".")
    raise Unreachable(f"There is no usable checkpoint of round {model.round}'s model ({reason}).")
