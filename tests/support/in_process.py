"""Runs the command in the test's own process, for tests that would otherwise start it dozens of times."""

import json
import sys
from dataclasses import dataclass

import pytest

from tocsin_cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tocsin_cli.terminal.process.start_logging", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tocsin", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return Result(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def ask(run):
    """The JSON document of a command that must succeed."""

    def ask(*arguments):
        result = run(*arguments, "--json")
        assert result.code == 0, result
        return json.loads(result.out)

    return ask


@pytest.fixture
def refuse(run):
    """Asserts exit code 2 and one sentence, which holds `cause`."""

    def refuse(cause, *arguments):
        result = run(*arguments)
        assert (result.code, result.out, result.err.count("\n")) == (2, "", 1), result
        assert cause in result.err

    return refuse
