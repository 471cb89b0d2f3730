"""Directories as sensors leave them, and what is said of the logs in them."""

import bz2
import gzip
import lzma
import zlib

import pytest
from backports import zstd

from tests.detector.flows import logs
from tests.detector.flows.logs import T0, json_lines, notes, read, same_as_zeek, table, write, zeek, zeek_rows
from tocsin_detector.flows import FlowError, iter_flows, read_flows
from tocsin_detector.flows.omissions import Omissions

PACKERS = {"gzip": gzip, "bzip2": bz2, "xz": lzma, "zstd": zstd}
LONG = zeek([zeek_rows()[0] | {"ts": T0 + index * 1.37, "uid": index**3} for index in range(30_000)]).encode()


@pytest.mark.parametrize("name", PACKERS)
def test_any_compression_is_unpacked_even_in_joined_parts(tmp_path, name):
    for content in (zeek().encode(), logs.pcap()):
        parts = content[:99], content[99:]
        same_as_zeek(tmp_path, read(tmp_path, b"".join(map(PACKERS[name].compress, parts))))


@pytest.mark.parametrize("name", PACKERS)
@pytest.mark.parametrize("damage", [lambda tail: b"", lambda tail: bytes(20_000)], ids=["cut", "zeroed"])
def test_a_damaged_file_is_named_and_stops_no_other(tmp_path, name, damage):
    packed = PACKERS[name].compress(zeek().encode()) + (second := PACKERS[name].compress(LONG[:90_000]))
    broken = write(
        tmp_path, packed[: -len(second) // 2] + damage(packed[-len(second) // 2 :]), "day/conn.1.log"
    )
    whole = write(tmp_path, zeek(), "day/conn.2.log")
    for sources in (tmp_path / "day", [broken, whole]):
        counts = {str(broken): 0, str(whole): 0}
        for batch in iter_flows(sources, notify=(said := []).append):
            counts[batch.source] += batch.flows
        assert counts[str(broken)] >= counts[str(whole)] == 5
        assert said == [f"Read only in part: {broken} is a {name} file that is cut short or damaged."]


def test_a_cut_file_gives_every_whole_line_before_the_cut(tmp_path):
    cut = gzip.compress(LONG, 1)[:200_000]
    write(tmp_path, cut, "day/conn.log.gz")
    flows = read_flows(tmp_path / "day")
    assert (flows.flows, flows.skipped) == (zlib.decompressobj(31).decompress(cut).count(b"\n") - 3, 0)


def test_other_damaged_files_are_named_too(tmp_path):
    write(tmp_path, zeek(), "day/conn.log")
    contents = {
        "dns.log.gz": gzip.compress(b"#fields\tts\tquery\n" * 9)[:-9],
        "a.parquet": b"PAR1..",
        "b.gz": b"\x1f\x8b",
    }
    for name, content in contents.items():
        write(tmp_path, content, f"day/{name}")
    said = notes(tmp_path / "day")
    assert [
        name in note and "damaged" in note for name, note in zip(sorted(contents), said, strict=True)
    ] == [True] * 3


def test_zeeks_other_logs_share_one_note(tmp_path):
    write(tmp_path, zeek(), "day/conn.log")
    for hour in range(9):
        write(
            tmp_path, "#path\tdns\n#fields\tts\tuid\tquery\n1\tC\tx\n", f"day/dns.0{hour}:00:00-10:00:00.log"
        )
        write(tmp_path, json_lines([{"ts": 1, "uid": "C", "host": "x"}]), f"day/http.0{hour}.log")
        write(tmp_path, ">== Total === 2023\n", f"day/conn-summary.0{hour}.log")
    write(tmp_path, "", "day/stderr.log")
    expected = ["Passed over Zeek's other logs: conn-summary.log, dns.log, http.log, stderr.log."]
    assert notes(tmp_path / "day") == notes(sorted((tmp_path / "day").iterdir())) == expected


@pytest.mark.parametrize("kind", ["open_conn", "conn_long"])
def test_interim_logs_are_not_counted_again(tmp_path, kind):
    interim, tagged = (
        zeek().replace("\tconn\n", f"\t{kind}\n"),
        json_lines(r | {"_path": kind} for r in zeek_rows()),
    )
    files = {
        "conn.log": zeek(),
        "renamed.log": interim,
        f"{kind}.10:00:00.log": logs.zeek_json(),
        "x.json": tagged,
    }
    for name, content in files.items():
        write(tmp_path, content, f"day/{name}")
    same_as_zeek(tmp_path, read_flows(tmp_path / "day"))
    same_as_zeek(tmp_path, read(tmp_path, zeek() + interim))
    assert read(tmp_path, zeek() + interim + zeek()).flows == 10


@pytest.mark.parametrize("line", ["\n", "x\n", "#\n", "x" * 70 + "\n"])
def test_a_file_of_little_but_junk_is_given_up(tmp_path, line):
    with pytest.raises(FlowError, match="over 100,000 lines in a row"):
        read(tmp_path, zeek() + line * 300_000)


def cut(rows, *endings):
    return [{name: value for name, value in row.items() if not name.endswith(endings)} for row in rows]


@pytest.mark.parametrize(
    ("log", "lack", "cure"),
    [
        (zeek(cut(zeek_rows(), "bytes", "pkts")), "missing sizes and packet counts", "*_ip_bytes"),
        (table(cut(zeek_rows(), "duration")), "missing durations", "conn.log"),
        (table(cut(logs.nfdump_rows(), "flg")), "missing TCP flags", "%flg"),
        (table(cut(logs.argus_rows(), "Dur")), "missing durations", "+dur"),
        (json_lines([{"event_type": "dns"}]), "no flows, only dns events (1)", "eve-log"),
        (zeek().partition(str(T0))[0], "no flows", "check the sensor"),
    ],
    ids=range(6),
)
def test_what_a_log_lacks_is_said_once_with_its_cure(tmp_path, log, lack, cure):
    for hour in range(3):
        write(tmp_path, log, f"day/{hour}.log")
    assert [lack in note and cure in note for note in notes(tmp_path / "day")] == [True]


@pytest.mark.parametrize("name", [name for name in logs.TEXT_LOGS if name != "netflow-v2"])
def test_nothing_is_said_of_a_whole_log(tmp_path, name):
    assert notes(write(tmp_path, logs.TEXT_LOGS[name])) == []


def test_a_followed_log_is_judged_from_its_first_flow(tmp_path):
    omissions, flows = Omissions(followed=True), read(tmp_path, zeek(cut(zeek_rows()[:1], "bytes")))
    assert [["missing sizes" in note for note in omissions.see(flows)] for _ in range(2)] == [[True], []]
