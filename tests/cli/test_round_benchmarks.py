"""The benchmarks that run whole federations, at their smallest."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def report_of(script, *arguments):
    command = [sys.executable, BENCHMARKS / script, *arguments, "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def test_a_peer_that_is_not_installed_is_skipped_and_named():
    report = report_of("rounds.py", "--sites", "3", "--rounds", "2", "--peers", "no-such-python")
    assert [row["system"] for row in report["rows"]] == ["Tocsin"]
    assert "peers.txt" in report["skipped"]["Flower"]
    assert report["tocsin_cpu_seconds"]["sites"] > report["training_cpu_seconds"]


def test_only_a_keyholder_is_charged_for_fetching_every_update():
    (run,) = report_of("growth.py", "--sites", "18", "--times")["sites"]["runs"]
    plain, scorer, keyholder = (run["costs"][role] for role in ("plain site", "scorer", "keyholder"))
    # No sealed weight takes less than a byte.
    assert plain["traffic"] < scorer["traffic"] < keyholder["traffic"] - run["sites"] * run["weights"]
    assert 0 < plain["gas"] < scorer["gas"] < keyholder["gas"]
