"""In a member's directory: defaults from its settings, and `tocsin verdict`."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.detector.casework import CALLER, SCANNER, browsing, calls, make_site, scan
from tocsin_cli.main import app
from tocsin_detector.model.file import load_model, save_model
from tocsin_detector.starter import STARTER
from tocsin_system.errors import TocsinError

LABELS = '[inputs.labels]\notherwise = "benign"\n'


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def document(*arguments):
    return json.loads(run(*arguments, "--json"))


def detected(*arguments):
    return {
        each["src_ip"]: each["tocsin"] for each in map(json.loads, run("detect", *arguments).splitlines())
    }


def test_commands_take_the_sites_logs_labels_model_rules_and_calibration(tmp_path, monkeypatch):
    site = make_site(tmp_path / "site", scan() + calls(), LABELS + '[detect]\nsuppress = "rules.toml"\n')
    (site / "rules.toml").write_text(f'[[suppress]]\nsrc = "{SCANNER}"\n')
    monkeypatch.chdir(tmp_path)
    assert document("flows", "--dir", "site")["benign"] == 750
    assert document("flows", "site/logs")["benign"] == 0
    assert list(detected("--dir", "site")) == [CALLER]
    monkeypatch.chdir(site)
    fit = document("calibrate", "--false-alarm-rate", "30%")
    assert (fit["calibration"], fit["flows"]) == ("model.calibration", 750)
    assert (
        {alert["threshold"] for alert in detected("--suppress", "/dev/null").values()}
        == {fit["threshold"]}
        != {0}
    )
    starter = load_model(STARTER)
    save_model("model.safetensors", starter.spec, starter.weights / 2)
    assert document("evaluate")["model_hash"] == load_model("model.safetensors").hash
    assert document("evaluate", "-m", STARTER)["model_hash"] == starter.hash


def test_a_verdict_on_an_alert_of_detects_labels_it_silences_it_and_can_be_undone(tmp_path, monkeypatch):
    monkeypatch.chdir(make_site(tmp_path, scan() + calls() + browsing(), LABELS))
    run("detect", "-o", "alerts.json")
    alerts = detected()
    scanning, calling = alerts[SCANNER], alerts[CALLER]
    assert document("verdict", scanning["alert_id"], "confirm")["label"] == "scan"
    assert document("flows")["attack"] == scanning["flow_count"] > 500
    assert document("flows", "logs", "--inputs", "tocsin.toml")["attack"] == scanning["flow_count"]
    dismissal = document("verdict", calling["alert_id"], "false", "alarm")
    assert (dismissal["state"], dismissal["silences"]["dst_port"]) == ("dismissed", [4443])
    assert list(detected()) == [SCANNER]
    Path("alerts.json").unlink()
    for alert in alerts.values():
        assert run("verdict", alert["alert_id"][:8], "undo").startswith("Open: Likely")
    assert document("flows")["attack"] == 0 and detected().keys() == alerts.keys()
    for arguments, reason in (
        (["0" * 8, "confirm"], "no alert"),
        ([calling["alert_id"], "printer"], "not say"),
    ):
        with pytest.raises(TocsinError, match=reason):
            run("verdict", *arguments)
