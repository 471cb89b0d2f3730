"""The model file: safetensors holding one vector, with a header that says what it is and whence."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tocsin_detector.errors import DetectorError
from tocsin_detector.model.weights import Floats, model_hash
from tocsin_detector.spec import ModelSpec
from tocsin_system.files import write_durably

VERSION = 2
"""Raised whenever the header gains a meaning. A model of an earlier version must keep its scores."""
MAX_BYTES = 256 * 2**20


class Provenance(BaseModel):
    """Where on which ledger a model was recorded."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    round: int = Field(ge=0, lt=2**32)
    chain_id: int = Field(ge=0, lt=2**63)
    contract: str = Field(pattern=r"^0x[0-9a-fA-F]{40}$")


@dataclass(frozen=True, eq=False)
class Model:
    spec: ModelSpec
    weights: Floats
    provenance: Provenance | None = None

    @property
    def hash(self) -> str:
        return model_hash(self.weights)


class _Versioned(BaseModel):
    version: int


class _Header(_Versioned):
    spec: ModelSpec
    hash: str
    provenance: Provenance | None


def save_model(
    path: Path | str, spec: ModelSpec, weights: Floats, provenance: Provenance | None = None
) -> None:
    header = _Header(version=VERSION, spec=spec, hash=model_hash(weights), provenance=provenance)
    tensors = {"weights": np.ascontiguousarray(weights, np.float32)}
    write_durably(Path(path), safetensors.numpy.save(tensors, {"tocsin": header.model_dump_json()}))


def load_model(path: Path | str) -> Model:
    path = Path(path)
    if path.is_dir():
        raise DetectorError(f"{path} is a directory, not a model file.")
    if path.stat().st_size > MAX_BYTES:
        raise DetectorError(f"{path} is larger than a model file may be ({MAX_BYTES // 2**20} MiB).")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = _read_header(path, (file.metadata() or {}).get("tocsin"))
            if file.get_slice("weights").get_dtype() != "F32":
                raise DetectorError(f"{path} is damaged: its weights are not float32.")
            weights = file.get_tensor("weights")
    except safetensors.SafetensorError as error:
        raise DetectorError(f"{path} is not a Tocsin model file, or is cut short.") from error
    if weights.ndim != 1 or not np.isfinite(weights).all() or model_hash(weights) != header.hash:
        raise DetectorError(f"{path} is damaged: its weights are not the finite ones that its hash names.")
    return Model(header.spec, weights, header.provenance)


def _read_header(path: Path, text: str | None) -> _Header:
    if text is None:
        raise DetectorError(f"{path} is a safetensors file, but not a Tocsin model.")
    try:
        version = _Versioned.model_validate_json(text).version
        if not 1 <= version <= VERSION:
            raise DetectorError(
                f"{path} is a model file of version {version}; this Tocsin reads up to {VERSION}."
            )
        return _Header.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "header"
        raise DetectorError(f"{path} has a bad model header ({where}: {fault['msg']}).") from error
