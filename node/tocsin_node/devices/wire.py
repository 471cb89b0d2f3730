"""The messages between a device and its gateway, each under AES-256-GCM.

    message   version (1 byte), salt (24), ciphertext, tag (16)
    request   counter (8); to send an update, also the offer's id (16) and the change as float32
    answer    status (1), the last counter taken (8), seconds to rest (4), and perhaps an offer
    offer     id (16), round (4), length of the recipe (4), the recipe as JSON, the weights as float32

Integers and floats are little-endian. An answer is bound to its request's salt, so it cannot be replayed.
"""

import secrets
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from pydantic import BaseModel

from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec, TrainingSettings
from tocsin_node.devices.errors import DeviceError

VERSION = b"\x01"
OFFER_ID_BYTES = 16
_HEAD_BYTES, _TAG_BYTES = 25, 16
_COUNTER, _ANSWER, _OFFER = struct.Struct("<Q"), struct.Struct("<BQI"), struct.Struct("<16sII")


class Status(IntEnum):
    NOTHING_DUE = 0
    OFFER = 1
    TAKEN = 2
    TOO_LATE = 3
    REPLAYED = 4


class Recipe(BaseModel):
    """What a device needs from the charter."""

    model: ModelSpec
    training: TrainingSettings


@dataclass(frozen=True, eq=False)
class Offer:
    id: bytes
    round: int
    recipe: Recipe
    weights: Floats


@dataclass(frozen=True, eq=False)
class Request:
    counter: int
    offer_id: bytes = b""
    change: Floats | None = None

    def to_bytes(self) -> bytes:
        change = b"" if self.change is None else self.change.astype("<f4").tobytes()
        return _COUNTER.pack(self.counter) + self.offer_id + change

    @classmethod
    def from_bytes(cls, data: bytes, weight_count: int) -> Self:
        start = _COUNTER.size + OFFER_ID_BYTES
        if len(data) == _COUNTER.size:
            return cls(*_COUNTER.unpack(data))
        if len(data) != start + 4 * weight_count:
            raise DeviceError("The update does not have the model's size.")
        change = np.frombuffer(data, "<f4", offset=start)
        return cls(_COUNTER.unpack_from(data)[0], data[_COUNTER.size : start], change)


@dataclass(frozen=True)
class Answer:
    status: Status
    counter: int
    rest_seconds: int = 0
    offer: Offer | None = None

    def to_bytes(self) -> bytes:
        head = _ANSWER.pack(self.status, self.counter, self.rest_seconds)
        if (offer := self.offer) is None:
            return head
        recipe, weights = offer.recipe.model_dump_json().encode(), offer.weights.astype("<f4").tobytes()
        return head + _OFFER.pack(offer.id, offer.round, len(recipe)) + recipe + weights

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            status, counter, rest = _ANSWER.unpack_from(data)
            if Status(status) is not Status.OFFER:
                return cls(Status(status), counter, rest)
            offer_id, number, length = _OFFER.unpack_from(data, _ANSWER.size)
            start = _ANSWER.size + _OFFER.size
            recipe = Recipe.model_validate_json(data[start : start + length])
            weights = np.frombuffer(data, "<f4", offset=start + length).copy()
        except (struct.error, ValueError):
            raise DeviceError("The gateway's answer is not one that this release can read.") from None
        return cls(Status.OFFER, counter, rest, Offer(offer_id, number, recipe, weights))


def largest_request(weight_count: int) -> int:
    return _HEAD_BYTES + _COUNTER.size + OFFER_ID_BYTES + 4 * weight_count + _TAG_BYTES


class Channel:
    """One device's key, as either end uses it. `request` is given for an answer: the message it answers."""

    def __init__(self, name: str, key: bytes) -> None:
        self._name, self._key = name, key

    def encrypt(self, content: bytes, request: bytes = b"") -> bytes:
        head = VERSION + secrets.token_bytes(_HEAD_BYTES - 1)
        return head + self._cipher(head).encrypt(head[-12:], content, self._context(request))

    def decrypt(self, message: bytes, request: bytes = b"") -> bytes:
        head = message[:_HEAD_BYTES]
        if len(head) == _HEAD_BYTES and head.startswith(VERSION):
            try:
                return self._cipher(head).decrypt(head[-12:], message[_HEAD_BYTES:], self._context(request))
            except InvalidTag:
                pass
        raise DeviceError(f"The message was changed, or was not made with the key of {self._name}.")

    def _cipher(self, head: bytes) -> AESGCM:
        # A key for each message, so that no number of messages makes a random nonce repeat under one key.
        return AESGCM(HKDFExpand(SHA256(), 32, b"tocsin device" + head[:-12]).derive(self._key))

    def _context(self, request: bytes) -> bytes:
        return self._name.encode() + b"\0" + request[:_HEAD_BYTES]
