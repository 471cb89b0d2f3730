"""Models and tables as fields of a message, in formats that hold data and never code."""

import io
from typing import Self

import numpy as np
import polars as pl

from tocsin_detector.architectures import allow_plugins
from tocsin_detector.model.file import Model
from tocsin_detector.parallel.tasks import Message
from tocsin_detector.spec import ModelSpec


class SentModel(Message):
    spec: ModelSpec
    weights: bytes

    @classmethod
    def of(cls, model: Model) -> Self:
        """The model must have passed `Scorer.check`, which refuses a plug-in that the user has not allowed."""
        return cls(spec=model.spec, weights=model.weights.astype("<f4").tobytes())

    def model(self) -> Model:
        allow_plugins([self.spec.architecture])
        return Model(self.spec, np.frombuffer(self.weights, "<f4").astype(np.float32))


def table_bytes(table: pl.DataFrame) -> bytes:
    table.write_ipc(buffer := io.BytesIO(), compression="lz4")
    return buffer.getvalue()


def table_from(data: bytes) -> pl.DataFrame:
    return pl.read_ipc(io.BytesIO(data))
