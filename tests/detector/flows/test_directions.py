"""Who opened a connection, when a sensor sees only a side or a slice of it."""

import random

import polars as pl
import pytest

from tests.detector.flows import logs
from tests.detector.flows.logs import HOST, PEER, T0, read, table, zeek
from tocsin_detector.flows import FlowParser, files
from tocsin_detector.flows.sensors import joining

SILENT = {"orig_pkts": 0, "orig_ip_bytes": 0, "conn_state": "SHR", "resp_pkts": 5}


def test_zeek_keeps_a_client_whose_packets_it_dropped(tmp_path):
    web, _, refused, lookup, _ = logs.zeek_rows()
    histories = [(web, "^hCadCf"), (web, "^hadf"), (refused, "^r"), (lookup, "^d")]
    flows = read(tmp_path, zeek([row | SILENT | {"history": history} for row, history in histories]))
    assert set(flows.table["src_addr"]) == {HOST}
    assert flows.table["state"].to_list() == ["closed", "closed", "rejected", "two_way"]
    assert ["missing one side" in note and "-C" in note for note in logs.notes(tmp_path / "log")] == [True]


def test_what_nobody_asked_for_stays_its_senders(tmp_path):
    web, _, _, lookup, _ = logs.zeek_rows()
    rows = [web, web, web | SILENT | {"history": "^hadf"}, web | SILENT | {"history": "^h"}]
    flows = read(tmp_path, zeek([*rows, lookup | SILENT | {"history": "^d"}]))
    assert flows.table["src_addr"].to_list() == [HOST, HOST, HOST, PEER, PEER]
    assert logs.notes(tmp_path / "log") == []


def test_a_connection_whose_server_zeek_missed_is_no_unanswered_attempt(tmp_path):
    row = logs.zeek_rows()[0] | {"history": "ScADF", "conn_state": "SH", "orig_pkts": 6, "resp_pkts": 0}
    assert read(tmp_path, zeek([row])).table["state"].to_list() == ["closed"]


def record(start, forward, flags, seconds=59, ports=(50000, 443), protocol="TCP"):
    step = 1 if forward else -1
    ends = dict(zip(("sa", "da", "sp", "dp"), (*(HOST, PEER)[::step], *ports[::step]), strict=True))
    return {"ts": T0 + start, "td": seconds, **ends, "pr": protocol, "flg": flags, "ipkt": 9, "ibyt": 900}


@pytest.mark.parametrize("protocol", ["TCP", "UDP"])
@pytest.mark.parametrize(("ports", "held"), [((50000, 443), 0), ((50000, 443), 1000), ((1025, 60000), 1000)])
def test_later_slices_keep_the_first_ones_direction(tmp_path, monkeypatch, protocol, ports, held):
    monkeypatch.setattr(files, "BATCH_BYTES", 150)
    monkeypatch.setattr(joining, "HELD_RECORDS", held)
    slices = [
        (0, True, "AS", 9),
        (1, False, "AS", 9),
        (60, False, "A"),
        (61, True, "A"),
        (170, False, "A", 3),
    ]
    rows = [record(*values, ports=ports, protocol=protocol) for values in slices]
    flows = read(tmp_path, table(rows))
    assert (set(flows.table["src_addr"]), flows.table["packets"].sum()) == ({HOST}, 45)


@pytest.mark.parametrize("protocol", ["TCP", "UDP"])
def test_a_slice_whose_start_is_in_another_file_goes_by_its_ports(tmp_path, protocol):
    rows = [record(0, False, "AP", protocol=protocol), record(1, True, "A", protocol=protocol)]
    assert read(tmp_path, table(rows)).table["src_addr"].to_list() == [HOST]


def test_a_probe_from_a_low_port_is_still_its_senders(tmp_path):
    rows = [record(0, True, "S", 0, (53, 8080)), record(0, False, "AR", 0, (53, 8080))]
    assert read(tmp_path, table(rows)).table.select("src_addr", "state").rows() == [(HOST, "rejected")]


def status_records(states, port=50000, start=0):
    first, middle, last = states
    row = logs.argus_rows()[0] | {"Sport": port, "Dur": 4.5}
    return [
        row | {"StartTime": T0 + start + 5 * index, "State": state}
        for index, state in enumerate([first, *[middle] * 18, last])
    ]


STATES = [("SPA_SPA", "PA_PA", "FPA_FPA"), ("sSE", "sSE", "sSEfF"), ("CON", "CON", "FIN")]


@pytest.mark.parametrize("states", STATES)
def test_argus_status_records_make_one_flow_and_a_reused_port_another(tmp_path, states):
    rows = [*status_records(states), *status_records(states, 50001), *status_records(states, start=100)]
    flows = read(tmp_path, table(sorted(rows, key=lambda row: row["StartTime"])))
    assert (
        flows.table.select("duration", "packets", "src_bytes", "state").rows()
        == [(99.5, 80, 4240, "closed")] * 3
    )
    assert flows.flows == 60


def test_a_status_record_that_argus_turned_round_joins_its_flow(tmp_path):
    first, later = status_records(STATES[0])[:2]
    later |= {
        "SrcAddr": PEER,
        "DstAddr": HOST,
        "Sport": 80,
        "Dport": 50000,
        "Dir": "<?>",
        "StartTime": T0 + 99,
    }
    assert read(tmp_path, table([first, later])).table.select("src_addr", "src_bytes").rows() == [(HOST, 324)]


def test_open_flows_survive_any_cut_and_any_restart(tmp_path):
    rng = random.Random(3)
    rows = [row for port in range(4) for row in status_records(STATES[0], 50000 + port, rng.randrange(200))]
    text = table(sorted(rows, key=lambda row: row["StartTime"]))
    lines, state, tables = text.encode().splitlines(keepends=True), None, []
    while lines:
        parser, count = FlowParser("log", state), rng.randrange(1, 12)
        tables.append(parser.feed(b"".join(lines[:count]), will_finish=True).table)
        lines, state = lines[count:], parser.state()
    assert pl.concat(tables).sort("src_port").equals(read(tmp_path, text).table.sort("src_port"))


def test_a_probe_does_not_wait_and_a_silent_connection_waits_only_so_long():
    parser, probe = FlowParser("log"), logs.argus_rows()[1]
    rows = [status_records(STATES[0])[0], probe | {"StartTime": T0 + 9}, probe | {"StartTime": T0 + 400}]
    batches = [parser.feed(line, will_finish=True) for line in table(rows).encode().splitlines(keepends=True)]
    assert [batch.table["state"].to_list() for batch in batches] == [
        [],
        [],
        ["attempt"],
        ["established", "attempt"],
    ]


def test_a_servers_data_whose_request_is_in_another_file_is_a_reply(tmp_path):
    rows = [record(0, False, "AP") | {"ibyt": 9000}, record(0, False, "S", ports=(8080, 53)) | {"ibyt": 360}]
    assert read(tmp_path, table(rows)).table.select("src_addr", "dst_bytes").rows() == [
        (HOST, 9000),
        (PEER, 0),
    ]
