"""From the sums on a ledger of version 2 to a round's models, and to the calls that refute a false one."""

import numpy as np
from numpy.typing import NDArray

from tocsin_ledger.blobs.blob import sha256
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.record.types import Round
from tocsin_ledger.rules import v2
from tocsin_ledger.rules.v2.verifier import Recipe
from tocsin_sealing.commitments import SCALAR_BITS


def sums_of(charter: Charter, round_: Round) -> dict[int, NDArray[np.int64]]:
    """Each opened cohort's sum, in levels."""
    packing, count = charter.packing_for(round_.cohorts), charter.weight_count
    return {
        cohort: packing.read(opened.scalars[:-1], count, round_.cohorts[cohort].bit_count(), SCALAR_BITS)
        for cohort, opened in sorted(round_.sums.items())
    }


def candidates_of(charter: Charter, round_: Round, parent: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """The models that a judged round's verdicts lead to."""
    assert round_.judgement is not None
    sums = sums_of(charter, round_)
    return v2.candidates(charter.quantum, parent, round_.cohorts, sums, round_.judgement.weights)


def refuting_calls(
    charter: Charter, round_: Round, parent: NDArray[np.float32]
) -> list[tuple[str, tuple[bytes, ...]]]:
    """The functions of `Rounds` to call, in order, and their arguments. None if the round's model is true."""
    if round_.model is None or round_.judgement is None:
        return []
    true, shown = (
        w.astype("<f4").tobytes() for w in (candidates_of(charter, round_, parent)[round_.step - 1], parent)
    )
    if sha256(true) == round_.model.hash:
        return []
    coefficients, _ = v2.mix(round_.cohorts, round_.judgement.weights, round_.step)
    sums = [round_.sums[cohort].data for cohort, coefficient in enumerate(coefficients) if coefficient]
    recipe = round_.model.recipe
    slices = Recipe.from_bytes(recipe).slices(charter.shape, shown, sums)
    return [
        ("accuse", (recipe, shown)),
        *(("recompute", (recipe, *evidence)) for evidence in slices),
        ("refute", (recipe, true)),
    ]
