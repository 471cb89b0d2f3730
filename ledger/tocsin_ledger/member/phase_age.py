"""How long a phase has run."""

import time

from tocsin_ledger.record.types import Round
from tocsin_ledger.terms import Phase


class PhaseClock:
    """An idle chain's time stands still, so age comes from this host: by its calendar clock, or, should
    that lag the chain, by how long it has seen the phase."""

    def __init__(self) -> None:
        self._moment: tuple[int, Phase, int] | None = None
        self._seen = 0.0

    def age(self, round_: Round) -> float:
        """Seconds since the phase opened, or since the round ended."""
        began = round_.ended_at if round_.phase is Phase.IDLE else round_.stage_started
        if (moment := (round_.number, round_.phase, began)) != self._moment:
            self._moment, self._seen = moment, time.monotonic()
        # Timestamps are rounded down to the second.
        return max(time.monotonic() - self._seen, time.time() - began - 1)
