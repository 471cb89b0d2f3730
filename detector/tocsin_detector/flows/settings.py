"""How a site's logs are read and labelled. A site's TOML file embeds these."""

from pydantic import BaseModel, ConfigDict


class InputSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    timezone: str = "UTC"
