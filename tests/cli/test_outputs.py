"""No command writes over a file of another kind, and each may write over its own."""

import shutil
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from tests.detector.casework import calls, make_site, scan
from tests.fixtures.make import VERSION_1
from tocsin_cli.errors import CliError
from tocsin_cli.main import app
from tocsin_cli.options import outputs
from tocsin_detector.starter import CARD, STARTER
from tocsin_node.sharing.watchlist import WatchEntry, WatchList
from tocsin_system.errors import TocsinError

BUNDLE = VERSION_1 / "ledger.zip"
WRITERS = {
    "calibration": ["calibrate", "--false-alarm-rate", "10%", "-o"],
    **{name: ["detect", "--format", name, "-o"] for name in outputs.ALERTS},
    "model": ["model", "starter", "-o"],
    "onnx": ["model", "export", "-m", STARTER, "-o"],
    "report": ["explore", BUNDLE, "--report"],
    "progress": ["audit", BUNDLE, "--continue"],
}
OTHER_WRITERS = [
    ("model", ["model", "pull", BUNDLE, "--out"]),
    ("model", ["model", "pull", "--out"]),
    ("model", ["model", "tune", "logs", "-m", STARTER, "-o"]),
    ("bundle", ["export"]),
    (None, ["detect", "--follow", "--state"]),
    (None, ["console", "logs", "--casebook"]),
    *((None, ["watchlist", "--format", name, "-o"]) for name in outputs.WATCH_LISTS),
]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(make_site(tmp_path, scan() + calls()))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return tmp_path


def test_each_command_takes_its_own_kind_of_file_and_no_other(site):
    for name, command in WRITERS.items():
        for _ in range(2):
            assert run(*command, name).exit_code == 0
    shutil.copy(BUNDLE, "bundle")
    outputs.check_output(Path("bundle"), outputs.BUNDLE)
    files = {name: Path(name).read_bytes() for name in (*WRITERS, "bundle", "tocsin.toml", "logs/conn.log")}
    for own, command in (*WRITERS.items(), *OTHER_WRITERS):
        for name in files.keys() - {own}:
            with pytest.raises(TocsinError, match=name):
                run(*command, name)
    assert files == {name: Path(name).read_bytes() for name in files}


def test_what_version_1_wrote_is_known():
    kinds = {
        "alerts.json": outputs.ALERTS["eve"],
        "follow.state": outputs.FOLLOW_STATE,
        "model.calibration": outputs.CALIBRATION,
        "model.safetensors": outputs.MODEL,
    }
    for name, kind in kinds.items():
        outputs.check_output(VERSION_1 / name, kind)


@pytest.mark.parametrize("listed", [0, 1])
def test_a_watch_list_replaces_only_one_of_its_format(site, monkeypatch, listed):
    report = {
        "site": "a",
        "trust": 1,
        "first": 1,
        "last": 1,
        "flows": 9,
        "handshakes": 9,
        "transaction": "0x",
    }
    report |= {"direction": "inbound", "protocol": 6, "port": 22}
    entry = WatchEntry(address="192.0.2.1", expires=9, sites=2, trust=2, last=1, evidence=[report])
    found = WatchList(entries=[entry] * listed)
    monkeypatch.setattr("tocsin_cli.commands.watchlist._derive", lambda _: (found, [], []))
    Path("watchlist.json").write_text(found.model_dump_json())
    for name in outputs.WATCH_LISTS:
        for _ in range(2):
            assert run("watchlist", "--format", name, "-o", name).exit_code == 0
    for name in outputs.WATCH_LISTS:
        for other in {*outputs.WATCH_LISTS, "watchlist.json"} - {name}:
            with pytest.raises(CliError):
                run("watchlist", "--format", name, "-o", other)


def test_a_default_name_is_checked_too(site):
    Path("model.calibration").write_text("notes")
    Path("CARD.md").write_text("notes")
    for command in (["calibrate"], ["model", "starter", "-o", "new", "--networks", "index.tsv"]):
        with pytest.raises(CliError, match="left as it is"):
            run(*command)
    outputs.check_output(CARD, outputs.CARD)


def test_a_device_is_added_to_and_never_replaced():
    outputs.check_output(Path("/dev/null"), outputs.ALERTS["eve"])
    with pytest.raises(CliError):
        outputs.check_output(Path("/dev/null"), outputs.MODEL)


def test_every_option_that_names_an_output_is_known_here():
    def options(command, path):
        for name in getattr(command, "list_commands", lambda _: ())(None):
            yield from options(command.get_command(None, name), [*path, name])
        names = {"--out", "--output", "--report", "--state", "--continue"}
        yield from (" ".join(path) for each in command.params if names & set(each.opts))

    commands = [command for _, command in (*WRITERS.items(), *OTHER_WRITERS)]
    tested = {" ".join(command[: 2 if command[0] == "model" else 1]) for command in commands}
    # A device's pass replaces no file at all, and test_bench.py has `report`.
    assert set(options(get_command(app), [])) - tested == {"device enrol", "report"}
