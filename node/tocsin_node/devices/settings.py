"""The [devices] settings. docs/devices.md explains them to operators."""

from pydantic import BaseModel, ConfigDict, Field


class DeviceSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=1, le=65535)
    """With a port, the site is a gateway."""
    wait_seconds: float = Field(default=60, ge=0)
    """How long a round waits for devices that are slow or off. Never more than half a phase."""
