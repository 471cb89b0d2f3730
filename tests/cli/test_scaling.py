"""Sweeps, and `detect` and `evaluate` over many files: on local processes and on a real Dask cluster."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from tests.cli.clusters import cluster, running_cluster, watch  # noqa: F401 (fixtures)
from tests.support.in_process import ask, refuse, run  # noqa: F401 (fixtures)
from tocsin_cli.bench import scenario
from tocsin_cli.bench.report.records import read_runs
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_cli.bench.spool import Spool
from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.errors import DetectorError
from tocsin_detector.evaluation.samples import evaluate
from tocsin_detector.flows import read_flows
from tocsin_detector.model.file import load_model, save_model
from tocsin_detector.parallel.needs import Needs
from tocsin_detector.training.samples import Samples, labelled_samples
from tocsin_services.processes import TOCSIN, free_port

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
    add, paths = Spool.add, []
    monkeypatch.setattr(Spool, "add", lambda spool, path: paths.append(path) or add(spool, path))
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


@pytest.fixture(scope="module")
def model(logs, tmp_path_factory):
    small = scenario.build_scenario(ScenarioOptions(data=tuple(logs), rounds=3))
    save_model(
        path := tmp_path_factory.mktemp("model") / "model.safetensors",
        small.spec,
        small.alone(small.sites[0]),
    )
    return path


@pytest.fixture
def hours(logs, tmp_path):
    """One site's log, rotated into six. Its own addresses are public ones, so they have to be inferred."""
    lines = logs[0].read_text().replace("\t10.0.", "\t203.0.").splitlines(keepends=True)
    header, rows = ([line for line in lines if line.startswith("#") == wanted] for wanted in (True, False))
    (folder := tmp_path / "hours").mkdir()
    # The first file is too short to tell the home network from.
    cuts = [0, 5, *(len(rows) * part // 5 for part in range(1, 6))]
    for hour, (first, last) in enumerate(pairwise(cuts)):
        name = f"{hour}{'-victim' * (hour == 3)}.log"
        (folder / name).write_text("".join([*header, *rows[first:last], "damaged\n"]))
    (folder / "2-notes.txt").write_text("no flows here\n")
    return "hours"


def test_detect_on_dask_outlives_a_worker_and_equals_a_serial_run(run, cluster, model, hours, tmp_path):
    command = ("detect", "-m", model, "--threshold", -1)
    serial = run(*command, hours)
    apart = "".join(
        run(*command, path.relative_to(tmp_path)).out for path in sorted(tmp_path.glob("hours/*.log"))
    )
    assert (
        serial.code == 0 and "Passed over" in serial.err and 0 < serial.out.count("\n") != apart.count("\n")
    )
    cluster.fill()
    cluster.watch.arm()
    assert run(*command, hours, "--scheduler", cluster.address) == serial and cluster.watch.killed

    (tmp_path / "rules.toml").write_text("[[suppress]]\ndst_port = 443\n")
    entry = {"address": "198.18.0.3", "expires": 4e9, "sites": 2}
    (tmp_path / "watch.json").write_text(json.dumps({"version": 1, "entries": [entry]}))
    shutil.copy(tmp_path / hours / "1.log", tmp_path / "week.log")
    assert run("calibrate", "-m", model, "week.log", "--output", "own.calibration").code == 0
    (tmp_path / hours / "4.log").write_bytes(gzip.compress((tmp_path / hours / "4.log").read_bytes())[:-99])
    command = ("detect", "-m", model, hours, "--calibration", "own.calibration", "--home", "203.0.0.0/24")
    command += ("--suppress", "rules.toml", "--watchlist", "watch.json")
    serial = run(*command)
    assert serial.code == 0 and "cut short" in serial.err and "reported by 2 sites" in serial.out
    assert run(*command, "--scheduler", cluster.address) == serial


@pytest.mark.parametrize("options", [(), ("--last-quarter",)])
def test_evaluate_on_dask_equals_a_serial_run_and_the_bench(run, cluster, model, hours, tmp_path, options):
    command = ("evaluate", "-m", model, hours, *options, "--json")
    serial = run(*command)
    assert run(*command, "--scheduler", cluster.address) == serial
    loaded = load_model(model)
    parts = [labelled_samples(loaded.spec, read_flows(path)) for path in tmp_path.glob("hours/*.log")]
    samples = Samples.concatenate(
        [(part.split().test if options else part).apart(n) for n, part in enumerate(parts)]
    )
    expected = evaluate(loaded.spec, loaded.weights, samples).to_json()
    assert json.loads(serial.out) == expected | {"unlabelled": 0, "skipped": 6, "model_hash": loaded.hash}


def test_local_processes_outlive_one_that_is_killed(run, watch, model, hours, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", watch.env["PYTHONPATH"])
    watch.arm()
    assert (
        run("detect", "-m", model, hours, "--jobs", 3) == run("detect", "-m", model, hours) and watch.killed
    )


def test_threads_give_the_starters_alerts_and_errors_as_a_serial_run_does(run, hours, tmp_path):
    command = ("detect", hours, "--threshold", -2)
    serial = run(*command)
    assert serial.code == 0 and serial.out.count("\n") > 5 and run(*command, "--jobs", 2) == serial
    (tmp_path / "bad.log").write_text("not a log\n")
    serial = run(*command, "bad.log")
    assert serial.code == 2 and serial.out and run(*command, "bad.log", "--jobs", 2) == serial


@pytest.mark.long
def test_tables_and_captures_are_judged_alike_on_dask(run, ask, cluster, model, shared_data):
    kdd = sorted(shared_data.glob("nsl-kdd/KDDTest*"))
    table_model = (
        Path(ask("simulate", "--data", kdd[0], "--sites", 3, "--rounds", 2)["directory"])
        / "model.safetensors"
    )
    sensors = [shared_data / name for name in ("iot-23", "zeek", "suricata", "argus", "nfdump", "pcap")]
    for arguments in (("-m", table_model, *kdd), ("-m", model, *sensors)):
        for command in (("detect", "--threshold", 1), ("evaluate", "--json")):
            serial = run(*command, *arguments)
            assert serial.code == 0 and serial.out
            spread = run(*command, *arguments, "--scheduler", cluster.address)
            if table_model in arguments:
                # A row has no time, so its alert bears the clock's.
                serial.out, spread.out = (
                    re.sub('"timestamp":"[^"]*"', "", each.out) for each in (serial, spread)
                )
            assert spread == serial


@pytest.mark.long
def test_a_lost_scheduler_is_reported_and_the_finished_runs_stay(data, watch, tmp_path):
    with running_cluster(tmp_path / "cluster", watch) as own:
        command = [*TOCSIN, "simulate", *data, *map(str, SWEEP), "--seed", "3-99", "--scheduler", own.address]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=tmp_path, env=os.environ | watch.env, **pipes) as sweep:
            sweep.stdout.readline()
            own.scheduler.kill()
            assert (sweep.communicate()[1], sweep.returncode) == (
                f"tocsin: The scheduler at {own.address} was lost.\n",
                2,
            )
    assert read_runs([tmp_path / "tocsin-runs"])


def test_live_input_is_not_for_workers(refuse, model):
    refuse("not for live input", "detect", "-m", model, "-", "--jobs", 2)
    refuse("Workers cannot read standard input", "evaluate", "-m", model, "-", "--jobs", 2)


def test_a_worker_that_differs_is_refused(tmp_path):
    (log := tmp_path / "conn.log").write_text("one")
    needs = Needs.of([log])
    needs.check()
    with pytest.raises(DetectorError, match=r"has polars .*, not 0\.1; install the same"):
        needs.model_copy(update={"versions": needs.versions | {"polars": "0.1"}}).check()
    log.write_text("other")
    with pytest.raises(DetectorError, match="has other content in"):
        needs.check()
    log.unlink()
    with pytest.raises(DetectorError, match=r"cannot read .* at the same paths"):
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
    monkeypatch.setattr("tocsin_detector.parallel.cluster._CONNECT_SECONDS", 0.2)
    refuse("No Dask scheduler can be reached", *sweep, "--scheduler", f"127.0.0.1:{free_port()}")
    monkeypatch.setitem(sys.modules, "distributed", None)
    refuse("pip install 'tocsin[dask]'", *sweep, "--scheduler", "127.0.0.1:1")
    assert not contents(tmp_path / "tocsin-runs")
