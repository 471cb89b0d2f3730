"""The same traffic in each layout that the sensors offer."""

import json
import socket

import polars as pl
import pytest

from tests.detector.flows import logs
from tests.detector.flows.logs import (
    FLAGS,
    HOST,
    PEER,
    T0,
    json_lines,
    read,
    same_as_zeek,
    table,
    write,
    zeek,
)
from tocsin_detector.flows import FlowError, files, read_flows
from tocsin_detector.flows.tables import cic

RECORDS = logs.nfdump_rows()
TIMES = {logs.date(T0 + second, "%Y-%m-%d %H:%M:%S"): T0 + second for second in range(50)}
NUMBERS = {"TCP": 6, "UDP": 17, "ICMP": 1}


def span(row):
    return TIMES[row["ts"]], TIMES[row["ts"]] + int(float(row["td"]))


def bits(row):
    return sum(bit for letter, bit in zip("FSRA", (1, 2, 4, 16), strict=True) if letter in row["flg"])


def without(rows, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


def nfdump_text():
    lines = [
        "Date first seen             Duration     Proto      Src IP Addr:Port          Dst IP Addr:Port"
        "     Flags Tos  Packets    Bytes Flows"
    ]
    for r in RECORDS:
        port = f"{r['dp'] // 256}.{r['dp'] % 256}" if r["pr"] == "ICMP" else r["dp"]
        lines.append(
            f"{r['ts']}.000     00:00:{float(r['td']):06.3f} {r['pr']:5} {r['sa']:>16}:{r['sp']:<5} -> "
            f"{r['da']:>16}:{port:<5} {r['flg']}   0 {r['ipkt']:8} {r['ibyt']:8}     1"
        )
    footer = ["Summary: total flows: 8", "Time window: 2023-11-14", "Total flows processed: 8", "Sys: 0.0s"]
    return "\n".join([*lines, *footer, ""])


def nfdump_objects():
    for r in RECORDS:
        first, last = (logs.date(time, "%Y-%m-%dT%H:%M:%S.000") for time in span(r))
        ports = {"src_port": r["sp"], "dst_port": r["dp"], "tcp_flags": r["flg"]}
        yield {
            "type": "FLOW",
            "first": first,
            "last": last,
            "in_packets": r["ipkt"],
            "in_bytes": r["ibyt"],
            **({"icmp_type": 3, "icmp_code": 1} if r["pr"] == "ICMP" else ports),
            "proto": NUMBERS[r["pr"]],
            "src4_addr": r["sa"],
            "dst4_addr": r["da"],
            "label": "<none>",
        }


def nfdump_pipe():
    for r in RECORDS:
        src, dst = (f"0|0|0|{int.from_bytes(socket.inet_aton(r[name]))}" for name in ("sa", "da"))
        first, last = span(r)
        yield (
            f"2|{first}000|{last}000|{NUMBERS[r['pr']]}|{src}|{r['sp']}|{dst}|{r['dp']}|0|0|0|0|{bits(r)}|0|"
            f"{r['ipkt']}|{r['ibyt']}\n"
        )


NFDUMP = {
    "text": nfdump_text(),
    "json": json.dumps(list(nfdump_objects()), indent="\t"),
    "ndjson": json_lines(nfdump_objects()),
    "pipe": "".join(nfdump_pipe()),
    "quiet": "".join(
        "{ts},{ts},{td},{sa},{da},{sp},{dp},{pr},{flg},0,0,{ipkt},{ibyt}".format(**r) + ",0" * 35 + "\n"
        for r in RECORDS
    ),
    "chosen fields": table(
        [
            {
                "inBytes": r["ibyt"],
                "inPackets": r["ipkt"],
                "firstSeen": span(r)[0] * 1000,
                "lastSeen": span(r)[1],
            }
            | {"srcAddr": r["sa"], "dstAddr": r["da"], "srcPort": r["sp"], "dstPort": r["dp"]}
            | {"proto": NUMBERS[r["pr"]], "flags": r["flg"]}
            for r in RECORDS
        ]
    ),
}


@pytest.mark.parametrize("name", NFDUMP)
def test_nfdumps_layouts(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "BATCH_BYTES", 700)
    same_as_zeek(tmp_path, read(tmp_path, NFDUMP[name]))


def test_nfdumps_text_scales_numbers_and_shortens_addresses(tmp_path):
    text = (
        NFDUMP["text"]
        .replace("      56 ", "   1.5 M ")
        .replace("    00:00:00.000 ICMP", " 1d 00:00:01.000 ICMP")
    )
    assert read(tmp_path, text).table.select("src_bytes", "duration").row(4) == (1_500_000, 86401)
    flows = read(tmp_path, text.replace(f"{HOST}:50001", "fe80::d..8e:c3d1.50001"))
    assert list(flows.problems) == ["an address is shortened; add -6"]


def test_nfdump_may_count_both_directions_in_one_record(tmp_path):
    header = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,outPackets,outBytes\n"
    flows = read(tmp_path, f"{header}2023-11-14 22:13:20,0.1,17,{HOST},5000,{PEER},53,1,60,2,128\n")
    assert flows.table.select("dst_packets", "dst_bytes", "state").rows() == [(2, 128, "two_way")]


def test_a_firewall_counts_only_bytes_and_its_opening_events_are_no_flows(tmp_path):
    opened = RECORDS[0] | {"td": 0, "flg": "........", "ipkt": 0, "ibyt": 0}
    closed = opened | {"td": 2, "ibyt": 400, "obyt": 900}
    flows = read(tmp_path, table([opened, closed, closed | {"pr": "UDP"}, opened | {"td": 30, "sp": 9}]))
    assert flows.table.select("packets", "bytes", "state").rows() == [
        (None, 1300, None),
        (None, 1300, "two_way"),
        (None, 0, None),
    ]


def test_nfdump_with_no_matching_flows_is_no_fault(tmp_path):
    flows = read(
        tmp_path, table(RECORDS).splitlines()[0] + "\nNo matching flows\nSummary\nflows,bytes\n0,0\n"
    )
    assert (flows.flows, flows.skipped) == (0, 0)


def ra_columns(rows):
    lines = [f"{'StartTime':>18}{'Flgs':>10}{'Proto':>7}{'SrcAddr':>19}  Sport   Dir{'DstAddr':>19}  Dport"]
    rest = ("TotPkts", "TotBytes", "State", "Dur", "SrcPkts", "SrcBytes")
    lines[0] += "".join(f"{name:>11}" for name in rest)
    for r in rows:
        lines.append(
            f"{r['StartTime']:>18}  e       {r['Proto']:>7}{r['SrcAddr']:>19}.{r['Sport']:<6}{r['Dir']:>6}"
            f"{r['DstAddr']:>19}.{r['Dport']:<6}" + "".join(f"{r[name]:>11}" for name in rest)
        )
    return " \n".join([*lines, " Totalrecords 7         TotalManRecords 2", ""])


def ra_rows(**columns):
    rows = [
        row | {"StartTime": f"{time}.000000"}
        for row, (time, _) in zip(logs.argus_rows(), logs.TIMED, strict=True)
    ]
    return [row | {name: values[index] for name, values in columns.items()} for index, row in enumerate(rows)]


RA = {
    "columns of spaces": ra_columns(ra_rows()),
    "steps": table(ra_rows(State=["sSEfF", "s", "sR", "CON", "URH"])),
    "names of ports": table(ra_rows(Dport=["http", "telnet", "ssh", "domain", "0x0001"])),
    "each side and no totals": table(
        without(
            ra_rows(
                DstPkts=[f.count(False) for f in logs.FLOWS], DstBytes=[f.frames(False) for f in logs.FLOWS]
            ),
            *("TotPkts", "TotBytes"),
        ),
        ";",
    ),
    "the last time": table(without(ra_rows(LastTime=[t + f.duration for t, f in logs.TIMED]), "Dur")),
}


@pytest.mark.parametrize("name", RA)
def test_ras_layouts(tmp_path, monkeypatch, name):
    monkeypatch.setattr(socket, "getservbyname", {"http": 80, "telnet": 23, "ssh": 22, "domain": 53}.get)
    same_as_zeek(tmp_path, read(tmp_path, RA[name]))


def test_ra_is_told_the_option_that_it_needs(tmp_path):
    with pytest.raises(FlowError, match=r"times without a date.*'ra -n -u"):
        read(tmp_path, ra_columns(ra_rows(StartTime=["22:13:20.000000"] * 5)))
    with pytest.raises(FlowError, match="add -n"):
        read(tmp_path, table(ra_rows(Dport=["no-such-service"] * 5)))


VPC = [
    {
        "version": 2,
        "account-id": 111122223333,
        "interface-id": "eni-0a1",
        "srcaddr": r["sa"],
        "dstaddr": r["da"],
    }
    | {
        "srcport": r["sp"],
        "dstport": r["dp"],
        "protocol": NUMBERS[r["pr"]],
        "packets": r["ipkt"],
        "bytes": r["ibyt"],
    }
    | {"start": span(r)[0], "end": span(r)[1], "action": "ACCEPT", "log-status": "OK"}
    for r in RECORDS
]
NO_DATA = VPC[0] | dict.fromkeys(list(VPC[0])[3:10], "-") | {"action": "-", "log-status": "NODATA"}
ICMP = ("icmp_type", "icmp_code")


@pytest.mark.parametrize("form", ["s3", "csv", "cloudwatch", "exported", "both ends", "parquet"])
def test_vpc_flow_logs_need_no_mapping(tmp_path, form):
    lines = table([NO_DATA, *VPC], " ").splitlines(keepends=True)
    content = {
        "csv": table([*VPC, NO_DATA]),
        "cloudwatch": "".join(lines[1:]),
        "exported": "".join(f"2023-11-14T22:14:00.000Z {line}" for line in lines[1:]),
        "both ends": table([*VPC, *(row | {"interface-id": "eni-0b2"} for row in VPC)], " "),
    }.get(form, "".join(lines))
    path = write(tmp_path, content, "vpc")
    if form == "parquet":
        pl.DataFrame(VPC).rename(lambda name: name.replace("-", "_")).write_parquet(path)
    same_as_zeek(tmp_path, read_flows(path), but=(*FLAGS, *ICMP))


def test_a_custom_vpc_format_gives_flags_and_the_hosts_behind_a_gateway(tmp_path):
    rows = [
        {"tcp-flags": bits(record), "pkt-srcaddr": row["srcaddr"]} | row | {"srcaddr": "10.0.0.1"}
        for row, record in zip(VPC, RECORDS, strict=True)
    ]
    same_as_zeek(tmp_path, read(tmp_path, table(rows, " ")), but=ICMP)


def test_a_mapping_pairs_one_way_rows_and_invents_no_silence(tmp_path):
    flow = {"time": "start", "protocol": "protocol", "src_bytes": "bytes", "src_packets": "packets"}
    flow |= {f"{side}_{part}": side + part for side in ("src", "dst") for part in ("addr", "port")}
    flows = read(tmp_path, table([*VPC, NO_DATA], " "), mapping={"flow": flow})
    same_as_zeek(tmp_path, flows, but=(*FLAGS, *ICMP, "duration"))
    clients = [row for row in VPC if row["srcaddr"] == HOST]
    assert read(tmp_path, table(clients), mapping={"flow": flow}).table["dst_packets"].count() == 0


def netflow_events():
    for r in RECORDS:
        start, end = map(logs.date, span(r))
        ports = (
            {"icmp_type": 3, "icmp_code": 1}
            if r["pr"] == "ICMP"
            else {"src_port": r["sp"], "dest_port": r["dp"]}
        )
        counts = {"pkts": r["ipkt"], "bytes": r["ibyt"] + 14 * r["ipkt"], "start": start, "end": end}
        event = {"event_type": "netflow", "src_ip": r["sa"], "dest_ip": r["da"], "proto": r["pr"], **ports}
        yield event | {"netflow": counts, "tcp": {"tcp_flags": f"{bits(r):02x}"}}


def test_suricatas_netflow_events_count_only_where_there_are_no_flow_events(tmp_path):
    same_as_zeek(tmp_path, read(tmp_path, json_lines(netflow_events())))
    same_as_zeek(tmp_path, read(tmp_path, json_lines([*netflow_events(), *logs.eve_events()])))


@pytest.mark.parametrize(
    "prefix", ["Nov 14 22:13:20 fw suricata[41]: ", "<134>1 2023-11-14T22:13:20Z fw ids - - - "]
)
@pytest.mark.parametrize("name", ["suricata-eve", "zeek-json"])
def test_json_may_come_through_syslog(tmp_path, name, prefix):
    lines = [*logs.TEXT_LOGS[name].splitlines(), "rule reload complete"]
    same_as_zeek(tmp_path, read(tmp_path, "".join(f"{prefix}{line}\n" for line in lines)))


@pytest.mark.parametrize("path", [{"_path": "dns"}, {}])
def test_conn_records_may_follow_any_number_of_others(tmp_path, path):
    other = {"ts": T0, "uid": "C1", "id.orig_h": HOST, "query": "a.example"} | path
    same_as_zeek(tmp_path, read(tmp_path, json_lines([other] * 300) + logs.zeek_json()))


@pytest.mark.parametrize("clock", ["0 days 00:00:0{}.000000", "0:00:0{}"])
def test_durations_may_be_written_as_pandas_writes_them(tmp_path, clock):
    rows = [
        r | {"duration": "NaT" if r["duration"] == "-" else clock.format(r["duration"])}
        for r in logs.zeek_rows()
    ]
    same_as_zeek(tmp_path, read(tmp_path, table(rows)))


@pytest.mark.parametrize("render", [zeek, table, json_lines])
def test_sizes_come_from_the_payload_when_nothing_else_gives_them(tmp_path, render):
    rows = logs.zeek_rows()[3:4]
    rows = without([rows[0] | {"orig_bytes": 32, "resp_bytes": 92}], "orig_ip_bytes", "resp_ip_bytes")
    for cut in (rows, without(rows, "orig_pkts", "resp_pkts", "history")):
        assert read(tmp_path, render(cut)).table.select("src_bytes", "dst_bytes", "state").rows() == [
            (60, 120, "two_way")
        ]


@pytest.mark.parametrize("unit", [1, 1e6])
def test_cicflowmeters_times_may_be_seconds(tmp_path, unit):
    row = dict.fromkeys((*cic.SCHEMA.numeric, "protocol"), 0) | {
        "tot_fwd_pkts": 5,
        "tot_bwd_pkts": 3,
        "flow_pkts_s": 4,
    }
    flows = read(tmp_path, table([row | {"flow_duration": 2 * unit, "fwd_iat_max": 0.5 * unit}]))
    assert flows.table.select("flow_duration", "fwd_iat_max", "flow_pkts_s").row(0) == (2e6, 5e5, 4)
