"""Runs a benchmark of real processes in a scratch folder, which stays if its logs may explain a failure."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tocsin_system.errors import TocsinError

Report = dict[str, Any]


def run_in_scratch(measure: Callable[[Path], Report], show: Callable[[Report], None], as_json: bool) -> None:
    folder = Path(tempfile.mkdtemp(prefix="tocsin-bench-"))
    try:
        report = measure(folder)
    except TocsinError as error:
        sys.exit(f"{error} The logs are in {folder}.")
    shutil.rmtree(folder)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        show(report)
