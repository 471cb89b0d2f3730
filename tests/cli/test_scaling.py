"""Sweeps, and `detect` and `evaluate` over many files: on local processes and on a real Dask cluster."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.cli.clusters import cluster, watch  # noqa: F401 (fixtures)
from tests.cli.in_process import ask, refuse, run  # noqa: F401 (fixtures)
from tocsin_cli import scenario
from tocsin_cli.children import TOCSIN, free_port
from tocsin_cli.errors import CliError
from tocsin_cli.workers.needs import Needs
from tocsin_detector.synthetic import write_site_logs

SMALL = ("--model", "mlp", "--rounds", 1, "--attackers", 1)
SWEEP = (*SMALL, "--seed", "1-2", "--attack", "none,backdoor", "--defence", "tocsin", "median")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return write_site_logs(tmp_path_factory.mktemp("logs"), 3, 0)


@pytest.fixture
def data(logs, tmp_path):
    """Relative paths, which a worker that starts elsewhere must find all the same."""
    names = ["a.log", "b.log", "victim.log"]
    for log, name in zip(logs, names, strict=True):
        shutil.copy(log, tmp_path / name)
    return ("--data", *names)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_sweep_reads_its_files_once_and_equals_single_runs(ask, data, tmp_path, monkeypatch):
    read, paths = scenario.read_flows, []
    monkeypatch.setattr(scenario, "read_flows", lambda path: paths.append(path) or read(path))
    swept = ask("simulate", *data, *SWEEP, "--dir", "swept", "--jobs", 1)
    assert (len(swept["runs"]), swept["kept"], len(paths)) == (8, 0, 3)
    for options in (("--attackers", 0), ("--attack", "backdoor", "--defence", "median")):
        single = ask("simulate", *data, *SMALL, "--seed", 2, *options)
        folder = Path(single["directory"])
        assert contents(folder) == contents(tmp_path / "swept" / folder.name)
        assert single | {"directory": f"swept/{folder.name}"} in swept["runs"]


def test_a_sweep_on_dask_outlives_a_worker_and_resumes(ask, cluster, data, tmp_path):
    cluster.fill()
    serial = ask("simulate", *data, *SWEEP, "--dir", "serial", "--jobs", 1)
    command = ("simulate", *data, *SWEEP, "--dir", "dask", "--scheduler", cluster.address)
    cluster.watch.arm()
    assert ask(*command)["kept"] == 0 and cluster.watch.killed
    assert contents(tmp_path / "dask") == contents(tmp_path / "serial")

    cut_short, untouched = (tmp_path / "dask" / Path(each["directory"]).name for each in serial["runs"][:2])
    (cut_short / "run.json").unlink()
    (cut_short / "sites.csv").write_text("round,si")
    written = (untouched / "run.json").stat().st_mtime_ns
    assert ask(*command)["kept"] == 7 and (untouched / "run.json").stat().st_mtime_ns == written
    assert contents(tmp_path / "dask") == contents(tmp_path / "serial")


@pytest.mark.long
def test_a_killed_sweep_leaves_no_process_and_resumes_on_local_cores(ask, tocsin, watch, data, tmp_path):
    command = ("simulate", *data, *SWEEP, "--seed", "3-6", "--dir")
    ask(*command, "serial", "--jobs", 1)
    arguments = [*TOCSIN, *map(str, command), "local", "--jobs", "2"]
    with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE) as sweep:
        sweep.stdout.readline()
        children = psutil.Process(sweep.pid).children()
        sweep.kill()
    psutil.wait_procs(children, timeout=20)
    assert len(children) >= 2
    assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
    watch.arm()
    resumed = tocsin(*command, "local", "--jobs", 2, "--json", env=os.environ | watch.env)
    assert 0 < json.loads(resumed.stdout)["kept"] < 24 and watch.killed
    assert contents(tmp_path / "local") == contents(tmp_path / "serial")


def test_a_worker_that_differs_is_refused(tmp_path):
    (log := tmp_path / "conn.log").write_text("one")
    needs = Needs.of([log])
    needs.check()
    with pytest.raises(CliError, match=r"has polars .*, not 0\.1; install the same"):
        needs.model_copy(update={"versions": needs.versions | {"polars": "0.1"}}).check()
    log.write_text("other")
    with pytest.raises(CliError, match="has other content in"):
        needs.check()
    log.unlink()
    with pytest.raises(CliError, match=r"cannot read .* at the same paths"):
        needs.check()


def test_a_bad_sweep_is_refused_before_any_run(refuse, data, tmp_path, monkeypatch):
    sweep = ("simulate", *data, *SMALL, "--seed", "1,2")
    for seed in ("3-1", "x", "-1", "1,", str(2**32)):
        refuse("--seed takes numbers", "simulate", "--seed", seed)
    refuse("at most 100,000 runs", "simulate", "--seed", "0-4000000000")
    refuse("add --attackers", "simulate", *data, "--attack", "none", "scale")
    refuse("--group takes one seed", *sweep, "--group", "all=*")
    refuse("no defence 'hope'", *sweep, "--defence", "tocsin,hope")
    refuse("no attack 'tickle'", *sweep, "--attack", "none,tickle")
    refuse("either --scheduler or --jobs", *sweep, "--scheduler", "127.0.0.1:1", "--jobs", 2)
    for address in ("", ":8786", "inproc://a/1/1", "127.0.0.1", "tcp://127.0.0.1:port"):
        refuse("not a scheduler's address", *sweep, "--scheduler", address)
    monkeypatch.setattr("tocsin_cli.workers.cluster._CONNECT_SECONDS", 0.2)
    refuse("No Dask scheduler can be reached", *sweep, "--scheduler", f"127.0.0.1:{free_port()}")
    monkeypatch.setitem(sys.modules, "distributed", None)
    refuse("pip install 'tocsin[dask]'", *sweep, "--scheduler", "127.0.0.1:1")
    assert not contents(tmp_path / "tocsin-runs")
