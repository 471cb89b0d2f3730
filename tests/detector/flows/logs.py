"""Small synthetic logs. The same five flows are written as each sensor would write them."""

import json
import socket
import struct
from datetime import UTC, datetime
from typing import NamedTuple

from tocsin_detector.flows import InputSettings, read_flows
from tocsin_detector.flows.schema import FLOW

FLAGS = ("state", *(f"{side}_{flag}" for side in ("src", "dst") for flag in ("syn", "fin", "rst")))
T0 = 1_700_000_000
HOST, PEER = "192.0.2.10", "198.51.100.7"
SYN, FIN, RST, ACK = 2, 1, 4, 16


class Flow(NamedTuple):
    protocol: str
    ports: tuple[int, int]
    """For ICMP, the type and code."""
    packets: list[tuple[bool, int, int]]
    """Whether it is from the source, its IP bytes and its TCP flags. They are a second apart."""
    history: str
    zeek_state: str
    state: str

    def count(self, forward):
        return sum(sent == forward for sent, _, _ in self.packets)

    def size(self, forward):
        return sum(size for sent, size, _ in self.packets if sent == forward)

    def frames(self, forward):
        return sum(max(60, size + 14) for sent, size, _ in self.packets if sent == forward)

    def flags(self, forward):
        return sum(
            {
                bit
                for sent, _, flags in self.packets
                for bit in (1, 2, 4, 16)
                if sent == forward and flags & bit
            }
        )

    def letters(self, forward):
        return "".join(
            c for c, bit in zip("FSRA", (FIN, SYN, RST, ACK), strict=True) if self.flags(forward) & bit
        )

    @property
    def duration(self):
        return len(self.packets) - 1

    @property
    def number(self):
        return {"tcp": 6, "udp": 17, "icmp": 1}[self.protocol]


_WEB = [(True, 60, SYN), (False, 60, SYN | ACK), (True, 152, FIN | ACK), (False, 52, FIN | ACK)]
FLOWS = [
    Flow("tcp", (50000, 80), _WEB, "ShDFf", "SF", "closed"),
    Flow("tcp", (50001, 23), [(True, 40, SYN)], "S", "S0", "attempt"),
    Flow("tcp", (50002, 22), [(True, 60, SYN), (False, 40, RST | ACK)], "Sr", "REJ", "rejected"),
    Flow("udp", (50003, 53), [(True, 60, 0), (False, 120, 0)], "Dd", "SF", "two_way"),
    Flow("icmp", (3, 1), [(True, 56, 0)], "-", "OTH", "one_way"),
]
TIMED = [(T0 + 10 * index, flow) for index, flow in enumerate(FLOWS)]


def date(seconds, layout="%Y-%m-%dT%H:%M:%S.%f+0000"):
    return datetime.fromtimestamp(seconds, UTC).strftime(layout)


def table(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [rows[0], *(r.values() for r in rows)])


def zeek_rows():
    return [
        {
            "ts": f"{time}.000000",
            "uid": f"C{time}",
            "id.orig_h": HOST,
            "id.orig_p": flow.ports[0],
            "id.resp_h": PEER,
            "id.resp_p": flow.ports[1],
            "proto": flow.protocol,
            "service": "-",
            "duration": flow.duration or "-",
            "conn_state": flow.zeek_state,
            "history": flow.history,
            "orig_pkts": flow.count(True),
            "orig_ip_bytes": flow.size(True),
            "resp_pkts": flow.count(False),
            "resp_ip_bytes": flow.size(False),
        }
        for time, flow in TIMED
    ]


def zeek(rows=None):
    return "#separator \\x09\n#path\tconn\n#fields\t" + table(rows or zeek_rows(), "\t")


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zeek_json():
    return json_lines(
        {k: v for k, v in row.items() if v != "-"} | {"ts": float(row["ts"])} for row in zeek_rows()
    )


def eve_events():
    events = []
    for time, flow in TIMED:
        names = ("icmp_type", "icmp_code") if flow.protocol == "icmp" else ("src_port", "dest_port")
        event = {"timestamp": date(time + 600), "flow_id": time, "event_type": "flow", "src_ip": HOST}
        event |= {
            "dest_ip": PEER,
            "proto": flow.protocol.upper(),
            **dict(zip(names, flow.ports, strict=True)),
        }
        event["flow"] = {"start": date(time), "end": date(time + flow.duration), "alerted": False}
        for side, forward in (("toserver", True), ("toclient", False)):
            event["flow"] |= {f"pkts_{side}": flow.count(forward), f"bytes_{side}": flow.frames(forward)}
        if flow.protocol == "tcp":
            event["tcp"] = {
                "tcp_flags_ts": f"{flow.flags(True):02x}",
                "tcp_flags_tc": f"{flow.flags(False):02x}",
            }
        events.append(event)
    return events


def argus_rows():
    return [
        {
            "StartTime": date(time, "%Y/%m/%d %H:%M:%S.%f"),
            "Dur": f"{flow.duration:.6f}",
            "Proto": flow.protocol,
            "SrcAddr": HOST,
            "Sport": "0x0103" if flow.protocol == "icmp" else flow.ports[0],
            "Dir": "  <->" if flow.protocol == "udp" else "   ->",
            "DstAddr": PEER,
            "Dport": hex(flow.ports[1]),
            "State": f"{flow.letters(True)}_{flow.letters(False)}" if flow.protocol == "tcp" else "CON",
            "TotPkts": len(flow.packets),
            "TotBytes": flow.frames(True) + flow.frames(False),
            "SrcBytes": flow.frames(True),
            "SrcPkts": flow.count(True),
        }
        for time, flow in TIMED
    ]


def nfdump_rows():
    rows = []
    for time, flow in TIMED:
        for forward in (True, False):
            seconds = [index for index, packet in enumerate(flow.packets) if packet[0] == forward]
            step = 1 if forward else -1
            ports = (
                (0, flow.ports[0] * 256 + flow.ports[1]) if flow.protocol == "icmp" else flow.ports[::step]
            )
            if seconds:
                rows.append(
                    {
                        "ts": date(time + seconds[0], "%Y-%m-%d %H:%M:%S"),
                        "td": f"{seconds[-1] - seconds[0]:8.3f}",
                    }
                    | dict(zip(("sa", "da", "sp", "dp"), (*(HOST, PEER)[::step], *ports), strict=True))
                    | {"pr": flow.protocol.upper(), "flg": flow.letters(forward).rjust(8, ".")}
                    | {"ipkt": flow.count(forward), "ibyt": flow.size(forward), "opkt": 0, "obyt": 0}
                )
    return rows


def nfdump():
    return table(nfdump_rows()) + "Summary\nflows,bytes,packets\n8,700,10\n"


def netflow_rows():
    return [
        {
            "IPV4_SRC_ADDR": HOST,
            "L4_SRC_PORT": flow.ports[0],
            "IPV4_DST_ADDR": PEER,
            "L4_DST_PORT": flow.ports[1],
            "PROTOCOL": flow.number,
            "IN_BYTES": flow.size(True),
            "IN_PKTS": flow.count(True),
            "OUT_BYTES": flow.size(False),
            "OUT_PKTS": flow.count(False),
            "CLIENT_TCP_FLAGS": flow.flags(True),
            "SERVER_TCP_FLAGS": flow.flags(False),
            "FLOW_DURATION_MILLISECONDS": 4294967,
            "ICMP_TYPE": 769,
        }
        for flow in FLOWS
    ]


def frames():
    for time, flow in TIMED:
        for index, (forward, size, flags) in enumerate(flow.packets):
            step = 1 if forward else -1
            addresses = b"".join(map(socket.inet_aton, (HOST, PEER)[::step]))
            inner = {
                "tcp": struct.pack("!HHIIBBHI", *flow.ports[::step], 1, 1, 0x50, flags, 1024, 0),
                "udp": struct.pack("!HHHH", *flow.ports[::step], size - 20, 0),
                "icmp": bytes([3, 1, 0, 0]),
            }[flow.protocol]
            packet = struct.pack("!BBHIBBH", 0x45, 0, size, 0, 64, flow.number, 0) + addresses + inner
            yield time + index, (b"\2" * 12 + b"\x08\0" + packet).ljust(max(60, size + 14), b"\0")


def pcap(timed=None, link=1, order="<", snap=65535):
    records = (
        struct.pack(order + "IIII", time, 0, len(frame[:snap]), len(frame)) + frame[:snap]
        for time, frame in timed or frames()
    )
    return struct.pack(order + "IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, link) + b"".join(records)


def pcapng():
    def block(kind, body):
        body += b"\0" * (-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    head = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)) + block(
        1, struct.pack("<HHI", 1, 0, 65535)
    )
    return head + b"".join(
        block(6, struct.pack("<5I", 0, *divmod(time * 10**6, 2**32), len(frame), len(frame)) + frame)
        for time, frame in frames()
    )


TEXT_LOGS = {
    "zeek-tsv": zeek(),
    "zeek-csv": table(zeek_rows()),
    "zeek-json": zeek_json(),
    "suricata-eve": json_lines(eve_events()),
    "argus": table(argus_rows()),
    "nfdump-csv": nfdump(),
    "netflow-v2": table(netflow_rows()),
}


def write(directory, content, name="log"):
    path = directory / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def notes(path, **settings):
    said = []
    read_flows(path, InputSettings(**settings), said.append)
    return said


def same_as_zeek(directory, flows, but=()):
    columns = [
        name for name in ("time", "src_addr", "dst_addr", *FLOW.numeric, *FLOW.categorical) if name not in but
    ]
    assert flows.table[columns].to_dicts() == read(directory, zeek()).table[columns].to_dicts()
    assert flows.skipped == 0


def read(directory, content, **settings):
    return read_flows(write(directory, content), InputSettings(**settings))
