"""What a federation fixes at deployment. It goes on chain as JSON, so every field is bounded."""

import functools
import math
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator
from pydantic_core import PydanticCustomError

from tocsin_ledger.errors import LedgerError
from tocsin_ledger.rules.v1 import COHORT_SIZES, WEIGHT_SCALE, largest_cohort
from tocsin_ledger.rules.v2.verifier import most_weights
from tocsin_ledger.terms import Shape
from tocsin_sealing import Packing

MAX_WEIGHTS = 1 << 20


class Privacy(BaseModel):
    """Protects all of one site's training flows at once, even from someone who reads its single updates."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    epsilon: float = Field(ge=0.01, le=1e6)
    delta: float = Field(default=1e-5, ge=1e-12, le=0.01)
    rounds: int = Field(ge=1, le=100_000)
    """The budget is spread over this many rounds, and then training stops."""

    @property
    def noise_multiplier(self) -> float:
        return _sigma(self.epsilon, self.delta) * math.sqrt(self.rounds)

    def epsilon_after(self, rounds: int) -> float:
        import dp_accounting  # takes a second to load

        if rounds < 1:
            return 0.0
        # Gaussian mechanisms compose exactly into one, with the noise divided by the root of their number.
        return float(
            dp_accounting.get_epsilon_gaussian(self.noise_multiplier / math.sqrt(rounds), self.delta)
        )


@functools.cache
def _sigma(epsilon: float, delta: float) -> float:
    import dp_accounting

    return float(dp_accounting.get_sigma_gaussian(epsilon, delta))


class Charter(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    version: Literal[1] = 1
    model: dict[str, JsonValue]
    """The detector's `ModelSpec`. The ledger does not look inside."""
    training: dict[str, JsonValue]
    """The detector's `TrainingSettings`."""
    weight_count: int = Field(ge=1, le=MAX_WEIGHTS)
    cohort_size: int = 3
    """The smallest cohort: 3 gives cohorts of 3 to 5 sites, 4 of 4 to 7, and 1 opens every update alone."""
    reach: float = Field(default=0.02, gt=0, le=1)
    """The longest update, before noise, as the root mean square of its changes to the weights."""
    noise: float = Field(default=2.1, ge=0, le=16)
    """The noise that hides a site's update among the opened sums, in lengths of that update."""
    clip: float = Field(default=0.35, gt=0, le=4)
    """The most that a site can move one weight in a round, noise included."""
    slot_bits: int = Field(default=7, ge=6, le=16)
    """The most bits for one weight in a plaintext, the room for a cohort's sum included."""
    privacy: Privacy | None = None

    @field_validator("cohort_size")
    @classmethod
    def _is_a_cohort_size(cls, size: int) -> int:
        if size not in COHORT_SIZES:
            raise PydanticCustomError(
                "cohort_size", "Input should be one of {sizes}", {"sizes": str(COHORT_SIZES)[1:-1]}
            )
        return size

    @model_validator(mode="after")
    def _levels_are_on_the_grid(self) -> Self:
        if self.quantum < 1:
            raise ValueError(f"a clip of {self.clip} is too small for slots of {self.slot_bits} bits")
        return self

    @property
    def packing(self) -> Packing:
        """The finest levels whose sum over the largest usual cohort fits in `slot_bits`."""
        sites = largest_cohort(self.cohort_size)
        return Packing(((1 << self.slot_bits) - 1) // (2 * sites), sites)

    def packing_for(self, cohorts: Iterable[int]) -> Packing:
        """A round's packing: the same levels, with room for the largest of these rosters."""
        return Packing(self.packing.limit, max([1, *(roster.bit_count() for roster in cohorts)]))

    @property
    def shape(self) -> Shape:
        return Shape(self.weight_count, self.packing.limit, self.quantum)

    def require_checkable(self) -> None:
        if self.weight_count > (most := most_weights(self.packing.limit)):
            raise LedgerError(
                f"The model has {self.weight_count:,} weights, and the contract can check at most {most:,} "
                f"in slots of {self.slot_bits} bits."
            )

    @property
    def quantum(self) -> int:
        """What one level of a quantised update is worth, in units of 2**-16."""
        return int(self.clip * WEIGHT_SCALE) // self.packing.limit

    @property
    def last_round(self) -> int | None:
        """The last round, counted from 1, that the privacy budget allows. None without a budget."""
        return self.privacy.rounds if self.privacy else None

    def epsilon_after(self, rounds: int) -> float | None:
        """The privacy spent by a site that sent an update in each of that many rounds."""
        return self.privacy.epsilon_after(rounds) if self.privacy else None
