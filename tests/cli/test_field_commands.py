import json

import pytest

from tests.detector.traffic import HEADER, beacon
from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.model.file import load_model
from tocsin_detector.starter import STARTER


@pytest.fixture
def index(tmp_path):
    rows = [
        f"{path.name}\tnet-{n}\tSynthetic <b>|" for n, path in enumerate(write_site_logs(tmp_path, 6, seed=3))
    ]
    (tmp_path / "index.tsv").write_text("\n".join(["file\tnetwork\tcredit", *rows]))
    return "index.tsv"


def test_a_new_user_detects_and_calibrates_with_no_model(tocsin, tmp_path):
    (tmp_path / "conn.log").write_text(HEADER + beacon(540))
    (event,) = map(json.loads, tocsin("detect", "conn.log").stdout.splitlines())
    assert event["tocsin"]["category"] == "command and control" and "every 62 s" in event["tocsin"]["reason"]
    assert "198.18.0.1" in tocsin("calibrate", "conn.log", "--alerts-per-day", "1").stdout
    done = tocsin("detect", "conn.log", "--calibration", "starter.calibration")
    assert done.stdout == "" and "(calibrated)" in done.stderr


def test_the_starter_is_written_out_or_rebuilt_with_its_card(tocsin, tmp_path, index):
    assert tocsin("model", "starter", "--out", "copy").returncode == 0
    assert load_model(tmp_path / "copy").hash == load_model(STARTER).hash
    assert tocsin("model", "starter", "--networks", index, "--out", "own").returncode == 0
    card = (tmp_path / "CARD.md").read_text()
    assert load_model(tmp_path / "own").hash in card and r"Synthetic \<b\>\|" in card


@pytest.mark.parametrize(
    "command", [("evaluate",), ("simulate", "--folds", "2", "--rounds", "2", "--unlabelled")]
)
def test_the_field_test_reports_by_kind_and_by_network(tocsin, index, command):
    report = json.loads(tocsin(*command, "--networks", index, "--json").stdout)
    assert report["incidents"] == 36 and report["found"] > 24 and report["false_pair_rate"] < 0.2
    assert len(report["by_network"]) == 6 and {"scan", "tunnel"} <= set(report["by_kind"])
