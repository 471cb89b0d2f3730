from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from tests.detector.traffic import beacon, flows_of, talk
from tocsin_detector.errors import DetectorError
from tocsin_detector.evaluation.field import CaptureResult, Incident, field_report, try_capture
from tocsin_detector.evaluation.networks import Capture, read_index
from tocsin_detector.model.file import load_model
from tocsin_detector.starter import STARTER

CAPTURE = Capture(Path("a.log"), None, "a")


def test_incidents_and_benign_pairs_are_counted_as_defined():
    def lookup(server):
        return talk(0, dst=server, port=53, sent=70, received=150, proto="udp")

    parts = [
        (beacon(50, src="10.0.1.1"), "c2"),
        (beacon(50, src="10.0.1.2", dst="198.18.0.2"), "c2"),
        (beacon(50, src="10.0.1.3", dst="198.18.0.3"), "benign"),
        (beacon(50, src="10.0.1.4", dst="198.18.0.4"), None),
        (beacon(50, src="10.0.1.5", dst="198.18.0.5"), "malware-download"),
        (lookup("10.0.0.1"), "benign"),
        (lookup("10.0.0.2"), "benign"),
        (lookup("10.0.0.2"), "quiet"),
    ]
    tables = [flows_of(lines).table.with_columns(label=pl.lit(label, pl.String)) for lines, label in parts]
    flows = replace(flows_of(talk(0)), table=pl.concat(tables))
    report = field_report([try_capture(load_model(STARTER), CAPTURE, flows)])
    counts = ("incidents", "found", "rightly_named", "benign_pairs", "false_pairs")
    assert [report[name] for name in counts] == [2, 1, 1, 2, 1]


def test_one_threshold_serves_all_captures():
    incidents = [Incident("x", "scan", score, None) for score in (997.5, 989.5, 988.5, 979.5, 978.5)]
    results = [
        CaptureResult(CAPTURE, incidents, list(range(500))),
        CaptureResult(replace(CAPTURE, network="b"), [], list(range(500, 1000))),
    ]
    assert field_report(results)["found_at"] == {"0.2%": 1, "1%": 2, "2%": 4}


def test_an_index_saved_by_a_spreadsheet_reads_as_a_clean_one(tmp_path):
    (tmp_path / "a.log").touch()
    (tmp_path / "index.tsv").write_bytes('\ufeffFile\tNetwork\r\n"a.log"\t one\r\n\t\r\n'.encode())
    assert read_index(tmp_path / "index.tsv") == [Capture(tmp_path / "a.log", None, "one")]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"file\tnetwork\n", "no capture"),
        (b"file,network\na.log,one\n", "line 2.*tab-separated"),
        (b"file\tnetwork\nb.log\tone\n", "line 2.*does not exist"),
        (b"file\tnetwork\na.log\tone\n./a.log\ttwo\n", "line 3.*twice"),
        ("file\tnetwork\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_index_is_refused_with_its_cause(tmp_path, content, complaint):
    (tmp_path / "a.log").touch()
    (tmp_path / "index.tsv").write_bytes(content)
    with pytest.raises(DetectorError, match=complaint):
        read_index(tmp_path / "index.tsv")
