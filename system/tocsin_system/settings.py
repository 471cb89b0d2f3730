"""Reading a file of settings that a user wrote."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from tocsin_system.errors import TocsinError

_LONG_KEY = re.compile(r"(?:\.[^.,=#\n]++){1000}")
"""tomllib's time and memory grow with the square of the parts of a dotted key."""


def read_toml(path: Path, refusal: type[TocsinError]) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        with suppress(RecursionError):
            if not _LONG_KEY.search(text):
                return tomllib.loads(text)
    except ValueError as error:
        raise refusal(f"{path} is not TOML in UTF-8: {error}.") from None
    raise refusal(f"{path} is nested too deeply to be a file of settings.")
