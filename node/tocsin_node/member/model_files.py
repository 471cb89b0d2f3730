"""Between a model on the ledger and a model file. Needs no torch."""

from pathlib import Path

from pydantic import ValidationError

from tocsin_detector.errors import DetectorError
from tocsin_detector.model.file import Provenance
from tocsin_detector.spec import ModelSpec
from tocsin_ledger.governance.documents import first_problem
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import ModelRecord


def spec_of(charter: Charter) -> ModelSpec:
    try:
        return ModelSpec.model_validate(charter.model)
    except ValidationError as error:
        raise DetectorError(
            f"This release cannot run the federation's model ({first_problem(error)})."
        ) from None


def provenance_of(history: History, model: ModelRecord) -> Provenance:
    return Provenance(
        round=model.round, chain_id=history.addresses.chain_id, contract=history.addresses.rounds
    )


def pin_of(model_file: Path) -> Path:
    """While this file exists, the node leaves the model file alone."""
    return model_file.with_suffix(".pinned")
