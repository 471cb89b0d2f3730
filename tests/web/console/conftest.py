import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from tocsin_services.processes import TOCSIN


@pytest.fixture
def console(tmp_path):
    """Starts the real command in `tmp_path`, and gives its `url`, `token`, `casebook` and `process`."""
    with ExitStack() as stack:

        def start(*arguments):
            process = subprocess.Popen(
                [*TOCSIN, "console", "--json", *map(str, arguments)],
                cwd=tmp_path,
                env=os.environ | {"XDG_STATE_HOME": str(tmp_path / "user")},
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            lines = []
            while (line := process.stdout.readline()) and line != "}\n":
                lines.append(line)
            return json.loads("".join(lines) + line) | {"process": process}

        yield start
