"""A federation's differential-privacy budget, and the noise that keeps to it."""

import functools
import math

from pydantic import BaseModel, ConfigDict, Field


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
