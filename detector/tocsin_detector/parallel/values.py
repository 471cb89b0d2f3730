"""Models, tables and arrays as fields of a message, in formats that hold data and never code."""

import io
from typing import Any, Self

import numpy as np
import polars as pl
import safetensors.numpy

from tocsin_detector.architectures import allow_plugins
from tocsin_detector.features.windows import Windows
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


def windows_bytes(windows: Windows) -> bytes:
    return safetensors.numpy.save(
        {name: np.ascontiguousarray(value) for name, value in vars(windows).items()}
    )


def windows_from(data: bytes) -> Windows:
    fields: dict[str, Any] = safetensors.numpy.load(data)
    return Windows(**fields | {"length": fields["length"].item()})
