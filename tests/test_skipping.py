"""With CI=true, nothing that CI should have installed can be missing unnoticed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("ci", "passes"), [("true", False), ("", True)])
@pytest.mark.parametrize(
    "source",
    [
        "pytest.importorskip('no_such_package')",
        "def test_it(): pytest.importorskip('no_such_package')",
        "import tests.conftest as c; c.SHARED_DATA /= 'gone'\ndef test_it(shared_data): pass",
    ],
    ids=["module", "test", "data"],
)
def test_a_skip_for_something_missing(tmp_path, source, ci, passes):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{source}\n")
    (tmp_path / "test_other.py").write_text("def test_other(): pass\n")
    environment = {
        "CI": ci,
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | environment, capture_output=True, check=False
    )
    assert (done.returncode == 0, b"may not be skipped" in done.stdout) == (passes, not passes)
