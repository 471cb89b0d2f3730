import gzip
import shutil
import subprocess
import sys

import pytest

from tests.detector.flows import logs
from tests.detector.flows.logs import FLOWS, HOST, PEER, T0, TEXT_LOGS, read, table, write
from tocsin_detector.flows import FlowError, FlowParser, iter_flows, iter_interface
from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_detector.flows.packets import meter
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.sensors import capture

SHARED = ["time", "src_addr", "dst_addr", *FLOW.numeric, *FLOW.categorical]
ALL_LOGS = TEXT_LOGS | {"pcap": logs.pcap(), "pcapng": logs.pcapng()}


def test_zeek_values_land_in_the_flow_schema(tmp_path):
    flows = read(tmp_path, logs.zeek())
    assert dict(flows.table.schema) == FLOW_COLUMNS
    assert flows.table["state"].to_list() == [flow.state for flow in FLOWS]
    assert flows.table.select("time", "flow_id", "dst_port", "duration", "src_bytes", "bytes").row(0) == (
        T0,
        f"C{T0}",
        80,
        3,
        212,
        324,
    )
    assert flows.table.select("src_port", "icmp_type", "icmp_code", "src_syn").row(4) == (None, 3, 1, None)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", ALL_LOGS)
def test_every_sensor_gives_the_same_values_for_the_same_traffic(tmp_path, name, zipped):
    content = ALL_LOGS[name] if "pcap" in name else ALL_LOGS[name].encode()
    flows = read(tmp_path, gzip.compress(content) if zipped else content)
    columns = [c for c in SHARED if name != "netflow-v2" or c not in ("time", "duration")]
    assert (flows.format, flows.schema, flows.skipped, flows.packets) == (name, "flow", 0, 10)
    assert flows.table[columns].to_dicts() == read(tmp_path, logs.zeek()).table[columns].to_dicts()


def test_netflow_durations_are_not_believed(tmp_path):
    assert read(tmp_path, TEXT_LOGS["netflow-v2"]).table["duration"].count() == 0


def test_iot23_labels_follow_three_spaces(tmp_path):
    tails = [
        "-   Benign   -",
        "-   Malicious   C&C",
        "-   Malicious   -",
        "-   benign   -",
        "-   Unknown   -",
    ]
    rows = [
        r | {"tunnel_parents   label   detailed-label": t}
        for r, t in zip(logs.zeek_rows(), tails, strict=True)
    ]
    assert read(tmp_path, logs.zeek(rows)).table["label"].to_list() == [
        "benign",
        "C&C",
        "attack",
        "benign",
        None,
    ]


def test_zeek_without_history_takes_flags_from_the_state(tmp_path):
    rows = [{k: v for k, v in row.items() if k != "history"} for row in logs.zeek_rows()]
    assert read(tmp_path, logs.zeek(rows)).table.equals(read(tmp_path, logs.zeek()).table)


def test_a_syn_fin_probe_keeps_its_flags(tmp_path):
    flows = read(tmp_path, logs.zeek([logs.zeek_rows()[1] | {"history": "Q"}]))
    assert flows.table.select("src_syn", "src_fin", "dst_syn").row(0) == (True, True, False)


def test_a_flow_that_zeek_turned_round_starts_at_its_sender(tmp_path):
    row = logs.zeek_rows()[2] | {"orig_pkts": 0, "orig_ip_bytes": 0, "history": "^r"}
    flow = read(tmp_path, logs.zeek([row])).table.select("src_addr", "src_port", "src_packets", "src_rst")
    assert flow.row(0) == (PEER, 22, 1, True)


def test_ipv6_has_one_spelling_and_an_echo_has_no_code(tmp_path):
    row = logs.zeek_rows()[4] | {"id.orig_h": "FE80:0000:0:0:0:0:0:0001", "id.orig_p": 128, "id.resp_p": 129}
    flow = read(tmp_path, logs.zeek([row])).table.select("src_addr", "protocol", "icmp_type", "icmp_code")
    assert flow.row(0) == ("fe80::1", 58, 128, 0)


def test_argus_totals_words_and_labels(tmp_path):
    words = ["FIN", "REQ", "RST", "CON", "URH"]
    labels = [
        "From-Normal-V42",
        "From-Botnet-V42-TCP",
        "Background-TCP",
        "To-Background-UDP",
        "TCP-To-Somewhere",
    ]
    rows = [
        {k: v for k, v in row.items() if not k.startswith(("SrcB", "SrcP"))}
        | {"State": word, "Label": f"flow={label}"}
        for row, word, label in zip(logs.argus_rows(), words, labels, strict=True)
    ]
    flows = read(tmp_path, table([rows[0] | {"Proto": "man", "SrcAddr": 0}, *rows], "\t"))
    assert flows.table["state"].to_list() == [flow.state for flow in FLOWS]
    assert flows.table["label"].to_list() == ["benign", "Botnet", None, None, None]
    assert (flows.table["src_packets"].count(), flows.packets, flows.skipped) == (0, 10, 0)
    assert flows.tally.others == {"management records": 1}


def test_times_without_an_offset_are_in_the_set_zone(tmp_path):
    assert read(tmp_path, TEXT_LOGS["argus"], timezone="Europe/Prague").table["time"][0] == T0 - 3600
    assert read(tmp_path, TEXT_LOGS["suricata-eve"], timezone="Europe/Prague").table["time"][0] == T0


def test_nfdump_counts_records_and_pairs_them_whichever_comes_first(tmp_path):
    rows = [row | {"ts": "2023-11-14 22:13:20"} for row in reversed(logs.nfdump_rows())]
    flows = read(tmp_path, table(rows))
    assert (flows.flows, flows.unlabelled, flows.table.height) == (8, 8, 5)
    assert set(flows.table["src_addr"]) == {HOST}


def test_nfdump_does_not_pair_records_far_apart(tmp_path):
    first, second = logs.nfdump_rows()[:2]
    assert read(tmp_path, table([first, second | {"ts": "2023-11-14 23:00:00"}])).table.height == 2


def test_nfdump_pairs_across_batches():
    parser = FlowParser("log")
    batches = [parser.feed(line, more=True) for line in logs.nfdump().encode().splitlines(keepends=True)[:3]]
    assert [batch.table.height for batch in batches] == [0, 0, 0]
    assert parser.finish().table["state"].to_list() == ["closed"]


def test_nfdumps_short_layout_with_dotted_icmp(tmp_path):
    flows = read(
        tmp_path,
        "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows\n"
        f"2023-11-14 22:13:20.250,0.000,1,{PEER},0,{HOST},0.0,1,84,1\n"
        f"2023-11-14 22:13:20.250,0.000,1,{HOST},0,{PEER},8.0,1,84,1\n"
        f"2023-11-14 22:13:21.000,0.000,1,{HOST},0,{PEER},3.10,1,56,1\n",
    )
    assert flows.table.select("src_addr", "icmp_type", "icmp_code", "state").rows() == [
        (HOST, 8, 0, "two_way"),
        (HOST, 3, 10, "one_way"),
    ]


def test_a_capture_that_is_cut_short_says_so(tmp_path):
    flows = read(tmp_path, logs.pcap()[:-10])
    assert (flows.flows, flows.skipped) == (4, 1)
    with pytest.raises(FlowError, match="cannot be read"):
        read(tmp_path, logs.pcap()[:10])


def test_open_flows_are_capped_without_losing_packets(tmp_path, monkeypatch):
    monkeypatch.setattr(meter, "MAX_OPEN_FLOWS", 1)
    monkeypatch.setattr(capture, "_BATCH_FLOWS", 1)
    batches = list(iter_flows(write(tmp_path, logs.pcap())))
    assert [batch.flows for batch in batches] == [1] * 5
    assert sum(batch.packets for batch in batches) == 10


def test_an_unknown_interface_is_named():
    with pytest.raises(FlowError, match="no interface 'tocsin-none0'"):
        next(iter_interface("tocsin-none0"))


LIVE = """
import fcntl, socket, struct
from tocsin_detector.flows import InputSettings, iter_interface
with socket.socket(type=socket.SOCK_DGRAM) as server:
    fcntl.ioctl(server, 0x8914, struct.pack("16sH14x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
    server.bind(("127.0.0.1", 5005))
    batches = iter_interface("lo", InputSettings(capture_idle_seconds=0.2), seconds=60)
    next(batches)
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"x" * 72, ("127.0.0.1", 5005))
    print(next(b for b in batches if b.flows).table.select("dst_port", "src_bytes", "state").rows())
"""


def test_a_live_flow_ends_although_the_interface_falls_silent():
    isolated = ["unshare", "--net", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], check=False).returncode:
        pytest.skip("needs a network namespace")
    result = subprocess.run(
        [*isolated, sys.executable, "-c", LIVE], capture_output=True, text=True, check=False, timeout=90
    )
    assert result.stdout.strip() == "[(5005, 100, 'one_way')]", result.stderr
