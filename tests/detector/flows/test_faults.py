"""Files as they really arrive: joined, cut, re-saved, or damaged."""

import codecs
import gzip
import json
import random
import re

import polars as pl
import pytest

from tests.detector.flows import logs
from tests.detector.flows.logs import T0, TEXT_LOGS, read, table, write, zeek, zeek_rows
from tocsin_detector.flows import FlowError, FlowParser, files, read_flows

HARMLESS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last newline": lambda text: text.rstrip("\n"),
}


@pytest.mark.parametrize("change", HARMLESS)
@pytest.mark.parametrize("name", TEXT_LOGS)
def test_how_the_text_was_saved_changes_nothing(tmp_path, name, change):
    flows = read(tmp_path, HARMLESS[change](TEXT_LOGS[name]))
    assert flows.skipped == 0
    assert flows.table.equals(read(tmp_path, TEXT_LOGS[name]).table)


@pytest.mark.parametrize("name", TEXT_LOGS)
def test_joined_logs_repeat_their_headers_and_boms(tmp_path, name):
    flows = read(tmp_path, gzip.compress(codecs.BOM_UTF8 + TEXT_LOGS[name].encode()) * 3)
    assert (flows.table.height, flows.packets, flows.skipped) == (15, 30, 0)


@pytest.mark.parametrize("render", [zeek, table])
def test_a_later_header_may_reorder_and_add_columns(tmp_path, render):
    other = [{**dict(reversed(row.items())), "vlan": 7} for row in zeek_rows()]
    flows = read(tmp_path, render(zeek_rows()) + render(other))
    assert flows.table[5:].equals(flows.table[:5])


def test_zeek_may_switch_between_tsv_and_json(tmp_path):
    flows = read(tmp_path, zeek() + logs.zeek_json() + zeek())
    assert (flows.format, flows.flows, flows.skipped) == ("zeek-tsv+zeek-json", 15, 0)


@pytest.mark.parametrize("name", [name for name in TEXT_LOGS if name != "nfdump-csv"])
def test_a_half_written_last_line_is_counted(tmp_path, name):
    flows = read(tmp_path, TEXT_LOGS[name][:-20])
    assert (flows.flows, flows.skipped) == (4, 1)
    assert "cut short" in flows.tally.describe_problems()[0]


def test_a_line_cut_inside_its_label_is_no_attack(tmp_path):
    flows = read(tmp_path, zeek([row | {"label": "Benign"} for row in zeek_rows()])[:-3])
    assert (flows.benign, flows.attack, flows.skipped) == (4, 0, 1)


def test_a_short_and_a_long_line_do_not_cancel_out(tmp_path):
    lines = zeek().splitlines()
    lines[3], lines[4] = lines[3].rpartition("\t")[0], lines[4] + "\t9"
    flows = read(tmp_path, "\n".join(lines) + "\n")
    assert (flows.flows, sorted(flows.tally.first_lines.values())) == (3, [4, 5])


@pytest.mark.parametrize("service", ["#hash", 'a "quote', "{brace", "caf\u00e9"])
def test_a_zeek_field_may_hold_any_character(tmp_path, service):
    flows = read(tmp_path, zeek([row | {"service": service} for row in zeek_rows()]))
    assert flows.table["service"].to_list() == [service] * 5


@pytest.mark.parametrize(
    "time",
    [
        "2023-11-14T22:13:20.500000Z",
        "2023-11-15T00:13:20.5+0200",
        "2023-11-14 17:13:20.500-05:00",
        T0 * 1000 + 500,
    ],
)
def test_zeek_times_may_be_iso_or_milliseconds(tmp_path, time):
    row = zeek_rows()[0] | {"ts": time}
    assert [read(tmp_path, log).table["time"][0] for log in (zeek([row]), json.dumps(row))] == [T0 + 0.5] * 2


def test_ports_may_be_hex_or_unset(tmp_path):
    rows = [zeek_rows()[0] | {"id.orig_p": port} for port in ("0xc0a8", "-", "-1", "80.0")]
    assert read(tmp_path, zeek(rows)).table["src_port"].to_list() == [49320, None, None, 80]


@pytest.mark.parametrize(
    ("column", "value"),
    [("ts", "soon"), ("ts", "-"), ("id.orig_h", "300.1.1.1"), ("id.resp_p", 70000), ("orig_pkts", "1e300")],
)
def test_a_bad_value_costs_one_row_and_is_named_with_its_line(tmp_path, column, value):
    rows = zeek_rows()
    rows[2][column] = value
    flows = read(tmp_path, zeek(rows))
    (problem,) = flows.tally.describe_problems()
    assert flows.flows == 4
    assert re.fullmatch(rf"{column} .* \(1 skipped, first on line 6\)", problem)


def test_eve_lines_that_are_not_flows_are_told_from_broken_ones(tmp_path):
    events = logs.eve_events()
    untyped = {k: v for k, v in events[0].items() if k != "event_type"}
    extra = [
        {"event_type": "stats", "flow": 3},
        untyped,
        [1],
        events[0] | {"flow": "x", "app_proto": "\ud800"},
    ]
    flows = read(tmp_path, logs.json_lines([untyped, *events, *extra]))
    assert (flows.flows, flows.skipped, flows.tally.others) == (5, 4, {"stats events": 1})


def test_a_spreadsheets_semicolons_quotes_and_padding_change_nothing(tmp_path):
    rows = [{f'"{k}"': f'"{v}"' for k, v in row.items()} | {"": ""} for row in zeek_rows()]
    saved = "sep=;\n" + table(rows, ";").replace(".000000", ",000000") + ";" * 15 + "\n"
    flows = read(tmp_path, saved)
    assert flows.skipped == 0
    assert flows.table.equals(read(tmp_path, zeek()).table)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *(("StartTime", time) for time in ("11/12/2023 22:13", "13:20.0", "45244.92593", "1.7E+09")),
        *(("TotBytes", size) for size in ('"12,983"', "12.983", "12 983")),
    ],
)
def test_a_column_that_a_spreadsheet_rewrote_stops_the_file(tmp_path, column, value):
    rows = logs.argus_rows()
    rows[1][column] = rows[3][column] = value
    with pytest.raises(FlowError, match=f"line 3: a spreadsheet seems to have rewritten {column}"):
        read(tmp_path, table(rows))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (zeek().encode("utf-16"), "UTF-16"),
        (zeek().replace("\n", "\r"), "carriage return"),
        (b"PK\x03\x04", "workbook"),
        (b"\x0c\xa5\x01\x00", "nfdump -r"),
        (b"PAR1 and no more", "Parquet"),
        (gzip.compress(zeek().encode())[:-12], "cut short"),
        ("#fields\tts\tuid\tquery\n1\tC\tx\n", "not a conn log"),
        (json.dumps(zeek_rows(), indent=1), "one record a line"),
        ("a,b\n" + "1,2\n" * 99, "column mapping"),
        (TEXT_LOGS["argus"].replace("TotPkts", "Pkts"), "'argus' needs: TotPkts"),
        (zeek().replace(logs.HOST, "host"), "no readable flow: id.orig_h is not an address"),
        ((zeek() + logs.zeek_json()) * 101, "changes its columns too often"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_file_that_cannot_be_read_gets_its_cause(tmp_path, content, cause):
    with pytest.raises(FlowError, match=cause):
        read(tmp_path, content)


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(FlowError, match="line of more than 16 MB"):
        read(tmp_path, gzip.compress(b"x" * (files.MAX_LINE_BYTES + 1), 1))


def test_a_directory_passes_over_other_files_by_name(tmp_path):
    write(tmp_path, zeek(), "day/conn.log")
    write(tmp_path, "#fields\tts\tuid\tquery\n", "day/dns.log")
    (tmp_path / "current").symlink_to(tmp_path / "day")
    (tmp_path / "day" / "loop").symlink_to(tmp_path)
    notes = []
    assert read_flows(tmp_path, notify=notes.append).flows == 5
    assert ["dns.log" in note for note in notes] == [True]
    assert read_flows(f"{tmp_path}/d*/c*.log").flows == 5
    with pytest.raises(FlowError, match="No flows were found"):
        read_flows(f"{tmp_path}/*/dns.*")


@pytest.mark.parametrize("name", TEXT_LOGS)
def test_the_size_of_batches_changes_nothing(tmp_path, monkeypatch, name):
    whole = read(tmp_path, TEXT_LOGS[name])
    monkeypatch.setattr(files, "BATCH_BYTES", 150)
    assert read(tmp_path, TEXT_LOGS[name]).table.equals(whole.table)


def test_a_parser_restored_after_every_line_loses_and_repeats_nothing(tmp_path):
    log = zeek() + "broken\n" + zeek([dict(reversed(row.items())) for row in zeek_rows()])
    state, batches = None, []
    for line in log.encode().splitlines(keepends=True):
        parser = FlowParser("log", state)
        batches += filter(None, [parser.feed(line)])
        state = parser.state()
    assert pl.concat(batch.table for batch in batches).equals(read(tmp_path, log).table)
    assert [line for batch in batches for line in batch.tally.first_lines.values()] == [9]
    with pytest.raises(FlowError, match="another version"):
        FlowParser("log", '{"version": 2}')


@pytest.mark.parametrize("name", TEXT_LOGS)
def test_every_damaged_line_is_read_or_counted(name):
    rng = random.Random(name)
    lines = TEXT_LOGS[name].encode().splitlines()
    header = {"zeek-tsv": 3, "zeek-json": 0, "suricata-eve": 0}.get(name, 1)
    junk = [b"", b"\t", b",", b'"', b"\xff", b"\0", b"-", b"9" * 30, b"e9", b"\\", b"}", b" ", b"\r", b"null"]
    for _ in range(8):
        parser = FlowParser(name)
        parser.feed(b"\n".join(lines[: header + 1]) + b"\n")
        damaged = [bytearray(rng.choice(lines[header : header + 5])) for _ in range(rng.choice([1, 3, 9]))]
        for line in damaged:
            at = rng.randrange(1, len(line))
            line[at : at + rng.randrange(3)] = rng.choice(junk)
        flows = parser.feed(b"\n".join(damaged) + b"\n")
        assert flows.flows + flows.skipped + flows.tally.others.total() == len(damaged)


@pytest.mark.parametrize("name", ["zeek", "eve"])
def test_damage_deep_in_a_json_log_costs_only_its_own_lines(tmp_path, name):
    text = logs.zeek_json() if name == "zeek" else logs.json_lines(logs.eve_events())
    lines = text.splitlines(keepends=True) * 900
    whole = read(tmp_path, "".join(lines))
    for place in (3000, 1999):
        lines.insert(place, lines[0][:30] + "\n")
    damaged = read(tmp_path, "".join(lines))
    assert damaged.table.equals(whole.table)
    assert (damaged.skipped, list(damaged.tally.first_lines.values())) == (2, [2000])


def test_a_spreadsheets_days_are_told_from_a_clock_that_starts_in_1970(tmp_path):
    assert read(tmp_path, table([row | {"ts": 45244.925926} for row in zeek_rows()])).flows == 5
    with pytest.raises(FlowError, match="rewritten ts"):
        read(tmp_path, table([row | {"ts": 45244.9259259259} for row in zeek_rows()]))


def test_a_spreadsheets_error_in_the_first_cell_is_no_comment(tmp_path):
    assert read(tmp_path, table([*zeek_rows(), zeek_rows()[0] | {"ts": "#N/A"}])).skipped == 1
