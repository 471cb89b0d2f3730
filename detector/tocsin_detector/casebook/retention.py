"""How long a casebook keeps things: the [console] settings."""

from pydantic import BaseModel, ConfigDict, Field


class CaseRetention(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    days: float = Field(default=90, gt=0)
    most_alerts: int = Field(default=1_000_000, ge=1)
    """Both are for alerts that have no verdict."""
    verdict_days: float = Field(default=400, gt=0)
