"""A command loads only what it needs."""

import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.fixtures.make import VERSION_1
from tocsin_detector.data.synthetic import write_site_logs


def loaded(*arguments, cwd):
    command = [sys.executable, "-X", "importtime", "-m", "tocsin_cli", *map(str, arguments)]
    lines = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize(
    ("arguments", "needed", "spared"),
    [
        (["--help"], "typer", {"numpy", "pydantic", "rich"}),
        (["status"], "web3", {"polars", "torch"}),
        (
            ["evaluate", "-m", VERSION_1 / "model.safetensors", "logs"],
            "rich",
            {"torch", "web3", "distributed"},
        ),
    ],
)
def test_heavy_libraries_are_left_alone(tmp_path, arguments, needed, spared):
    write_site_logs(tmp_path / "logs", 1, 0)
    modules = loaded(*arguments, cwd=tmp_path)
    assert needed in modules and not spared & modules


def test_the_version_is_the_installed_one(tocsin):
    shown = tocsin("--version")
    assert (shown.returncode, shown.stdout) == (0, f"tocsin {version('tocsin')}\n")
