import ipaddress
import os
import random

import pytest

from tests.detector.flows import logs
from tests.detector.flows.logs import HOST, PEER, T0, json_lines, read, write, zeek, zeek_rows
from tocsin_detector.flows import (
    FlowError,
    InputSettings,
    files,
    load_input_settings,
    read_flows,
    recent_flows,
)
from tocsin_detector.flows.labels.feedback import FLOW_IDENTITY

_ = None
LABELLED = zeek([row | {"label": "Benign", "verdict": "worm"} for row in zeek_rows()])


def labels(directory, log, **settings):
    return read(directory, log, labels=settings).table["label"].to_list()


def test_the_label_column_can_be_named_or_ignored(tmp_path):
    assert labels(tmp_path, LABELLED, column="verdict") == ["worm"] * 5
    assert labels(tmp_path, LABELLED, column=False) == [_] * 5
    assert labels(tmp_path, zeek(), otherwise="benign") == ["benign"] * 5
    with pytest.raises(FlowError, match="no column 'verdcit'"):
        labels(tmp_path, LABELLED, column="verdcit")
    notes = []
    read_flows(write(tmp_path, logs.zeek_json()), InputSettings(labels={"column": "verdcit"}), notes.append)
    assert ["no label in the column 'verdcit'" in note for note in notes] == [True]


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        (f"address,label\n{PEER},x", ["x"] * 5),
        ("address,label\n192.0.3.0/24,x\n::/0,y", ["y"] * 5),
        (f"address,peer,label\n{HOST},203.0.113.0/24,x", [_] * 5),
        ("\ufeffPort;Label\r\n22-23;x\r\n;\r\n# why\r\n80;Normal\r\n", ["benign", "x", "x", _, _]),
        (f"start,end,label\n{T0 + 10},2023-11-14T23:13:40+01:00,x", [_, "x", "x", _, _]),
        ("end,label\n2023-11-14,x\n2023-11-14 22:13,y", ["y", "y", "y", "y", "x"]),
        ("port,label\n,benign\n23,x\n22,unlabelled", ["benign", "x", _, "benign", "benign"]),
    ],
)
def test_ranges_match_either_host_and_the_last_one_wins(tmp_path, sheet, expected):
    assert labels(tmp_path, zeek(), ranges=write(tmp_path, sheet, "ranges.csv")) == expected


def test_ranges_agree_with_the_standard_library(tmp_path):
    rng = random.Random(1)
    hosts = [ipaddress.ip_address(base + rng.randrange(1024)) for base in (10 << 24, 0xFE80 << 112) * 100]
    networks = [
        ipaddress.ip_network((h, h.max_prefixlen - rng.randrange(8)), strict=False) for h in hosts[:20]
    ]
    sheet = "address,label\n" + "".join(f"{network},n{index}\n" for index, network in enumerate(networks))
    log = zeek([zeek_rows()[0] | {"id.orig_h": host} for host in hosts])
    expected = [
        [_, *(f"n{i}" for i, network in enumerate(networks) if host in network)][-1] for host in hosts
    ]
    assert labels(tmp_path, log, ranges=write(tmp_path, sheet, "ranges.csv")) == expected


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ("adress,label\n10.0.0.1,x", "line 1: the header"),
        ("address,label\n10.0.0,x", "line 2: '10.0.0' is not an address"),
        ("address,label\n10.0.0.1,bening", "did you mean 'benign'"),
        ("address,label\n10.0.0.1", "label is empty"),
        ("address,label\n10.0.0.1,x,y", "no name"),
        ("start,label\n01/02/2024,x", "year first"),
        ("start,label\n45244.5,x", "spreadsheet"),
        ("start,end,label\n2024-02-02,2024-02-01,x", "ends before it starts"),
        ("port,label\n70000,x", "not a port"),
    ],
)
def test_a_mistake_in_a_range_is_an_error(tmp_path, sheet, cause):
    with pytest.raises(FlowError, match=cause):
        labels(tmp_path, zeek(), ranges=write(tmp_path, sheet, "ranges.csv"))


def alert(index, sid, signature, severity=2, **fields):
    details = {"signature_id": sid, "signature": signature, "category": f"kind{sid}", "severity": severity}
    event = {"timestamp": logs.date(T0), "event_type": "alert", "flow_id": T0 + 10 * index, "alert": details}
    return event | {"src_ip": PEER, "dest_ip": HOST} | fields


ALERTS = [
    alert(0, 1, "ET SCAN Example"),
    alert(0, 2, "ET EXPLOIT Example", severity=1),
    alert(1, 3, "ET CINS Example Poor Reputation IP"),
    alert(2, 4, "ET INFO Example", severity=3),
    alert(3, 5, "ET SCAN The same flow id on another sensor", src_ip="203.0.113.1"),
    alert(3, 6, "Tocsin's own", tocsin={"alert_id": "a"}),
]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["kind2", _, _, _, _]),
        ({"unalerted": "benign"}, ["kind2", _, _, "benign", _]),
        ({"reputation": True, "severity": 3}, ["kind2", "kind3", "kind4", _, _]),
        ({"exclude": [2]}, ["kind1", _, _, _, _]),
        ({"include": ["et info"]}, [_, _, "kind4", _, _]),
    ],
)
def test_suricata_alerts_label_their_flows(tmp_path, settings, expected):
    events = logs.eve_events()
    events[4]["flow"]["alerted"] = True  # Its alert went to an earlier log.
    assert labels(tmp_path, json_lines([*events, *ALERTS]), suricata=settings) == expected


def test_alerts_may_be_in_another_file_and_say_nothing_of_other_sensors(tmp_path):
    write(tmp_path, json_lines(ALERTS), "logs/1.json")
    write(tmp_path, json_lines(logs.eve_events()[:1]), "logs/2.json")
    write(tmp_path, zeek(zeek_rows()[:1]), "logs/3.log")
    settings = InputSettings(labels={"suricata": {"unalerted": "benign"}})
    assert read_flows(tmp_path / "logs", settings).table["label"].to_list() == ["kind2", _]
    with pytest.raises(FlowError, match="need an EVE log"):
        read_flows(tmp_path / "logs" / "3.log", settings)


def test_feedback_overrides_every_other_source_on_the_flows_of_an_alert(tmp_path):
    flows = read(tmp_path, LABELLED).table.select(FLOW_IDENTITY).to_dicts()
    past = [
        {"tocsin": {"alert_id": name, "flows": members}}
        for name, members in (("a", flows[:2]), ("b", flows[4:]))
    ]
    write(tmp_path, json_lines(past) + '{"tocsin": {"alert_id"', "site/alerts.json")
    write(
        tmp_path,
        "alert_id,label,note\na,scan,\na,false positive,backup\nb,Probe,\nc,benign,\n",
        "site/verdicts.csv",
    )
    write(tmp_path, "port,label\n23-80,x\n", "site/ranges.csv")
    toml = '[inputs.labels]\nranges = "ranges.csv"\nfeedback = {file = "verdicts.csv", alerts = ["alerts*"]}'
    notes = []
    result = read_flows(
        tmp_path / "log", load_input_settings(write(tmp_path, toml, "site/site.toml")), notes.append
    )
    assert result.table["label"].to_list() == ["benign", "benign", "benign", "x", "Probe"]
    assert result.tally.labelled == {"feedback": 3, "ranges": 1, "column": 1}
    assert ["such as 'c'" in note for note in notes] == [True]


def timed_log(times, label, **fields):
    return zeek([zeek_rows()[0] | {"ts": T0 + time, "label": label} | fields for time in times])


def test_the_window_keeps_the_newest_of_each_class_however_the_logs_are_cut(tmp_path, monkeypatch):
    times = random.Random(2).sample(range(200), 200)
    write(tmp_path, timed_log([t for t in times if t >= 50], "flood"), "a.log")
    write(tmp_path, timed_log([t for t in times if t < 50], "benign"), "b.log")
    monkeypatch.setattr(files, "BATCH_BYTES", 3000)
    window = recent_flows(tmp_path, per_class=3, context=0).table
    assert (window["time"] - T0).to_list() == [47, 48, 49, 197, 198, 199]


def test_the_window_keeps_a_hosts_earlier_flows_as_context(tmp_path):
    strangers = {"id.orig_h": "203.0.113.1", "id.resp_h": "203.0.113.2"}
    log = timed_log([1, 2, 3, 9], "-") + timed_log([4], "-", **strangers) + timed_log([5], "benign")
    window = recent_flows(write(tmp_path, log), context=2).table
    assert list(zip(window["time"] - T0, window["label"], strict=True)) == [(2, _), (3, _), (5, "benign")]


def test_the_window_in_days_skips_old_files_and_survives_a_wrong_clock(tmp_path):
    write(tmp_path, timed_log([-3 * 86400, *range(9), 9e8], "benign"), "new.log")
    os.utime(write(tmp_path, b"\x1f\x8b would be an error to read", "old.log.gz"), (0, T0 - 9 * 86400))
    assert recent_flows(tmp_path, days=2, context=0).benign == 10


@pytest.mark.parametrize("slip", ["bening", "Benin", "nromal", "backgroud", "Benign traffic", "clean"])
def test_a_slip_for_benign_never_becomes_an_attack(tmp_path, slip):
    words = ["benign", slip, slip, "DDoS", "attacker"]
    log = zeek([row | {"label": word} for row, word in zip(zeek_rows(), words, strict=True)])
    assert labels(tmp_path, log) == ["benign", _, _, "DDoS", "attacker"]
    assert [f"'{slip}'" in note for note in logs.notes(tmp_path / "log")] == [True]
    with pytest.raises(FlowError, match="did you mean"):
        labels(tmp_path, zeek(), ranges=write(tmp_path, f"port,label\n80,{slip}", "ranges.csv"))


def test_a_sheet_may_have_remarks_but_no_condition_that_would_be_ignored(tmp_path):
    ranges = write(tmp_path, "port,Remarks,label,ticket\n23,checked,x,7", "ranges.csv")
    assert labels(tmp_path, zeek(), ranges=ranges) == [_, "x", _, _, _]
    assert ["ticket" in note for note in logs.notes(tmp_path / "log", labels={"ranges": ranges})] == [True]
    for name in ("src_ip", "Host", "strat", "dport"):
        with pytest.raises(FlowError, match="the header"):
            labels(tmp_path, zeek(), ranges=write(tmp_path, f"{name},label\n1,x", "ranges.csv"))


@pytest.mark.parametrize("count", [0, 63, 64, 200])
def test_many_ranges_agree_with_trying_each_in_turn(tmp_path, count):
    rng = random.Random(count)

    def host():
        return ipaddress.ip_address(rng.choice([10 << 24, 0xFE80 << 112]) + rng.randrange(32))

    def network():
        address = host()
        return ipaddress.ip_network((address, address.max_prefixlen - rng.randrange(4)), strict=False)

    def span(base):
        return range(low := base + rng.randrange(20), low + rng.randrange(1, 9))

    flows = [(host(), host(), rng.randrange(1, 25), T0 + rng.randrange(25)) for _ in range(200)]
    ranges = [
        (network(), rng.choice([None, network()]), rng.choice([None, span(1)]), rng.choice([None, span(T0)]))
        for _ in range(count)
    ]
    sheet = "address,peer,port,start,end,label\n" + "".join(
        f"{address},{peer or ''},{f'{ports[0]}-{ports[-1]}' if ports else ''},"
        f"{f'{times[0]},{times[-1]}' if times else ','},n{index}\n"
        for index, (address, peer, ports, times) in enumerate(ranges)
    )

    def expected(src, dst, port, time):
        for index, (address, peer, ports, times) in reversed(list(enumerate(ranges))):
            ends = any(a in address and (not peer or b in peer) for a, b in ((src, dst), (dst, src)))
            if ends and port in (ports or [port]) and time in (times or [time]):
                return f"n{index}"
        return None

    names = ("id.orig_h", "id.resp_h", "id.resp_p", "ts")
    log = zeek([zeek_rows()[0] | dict(zip(names, flow, strict=True)) for flow in flows])
    assert labels(tmp_path, log, ranges=write(tmp_path, sheet, "ranges.csv")) == [expected(*f) for f in flows]
