"""The same traffic under each link type, tag and tunnel."""

import random
import socket
import struct

import pytest

from tests.detector.flows import logs
from tests.detector.flows.logs import ACK, HOST, PEER, SYN, T0, pcap, read, same_as_zeek
from tocsin_detector.flows import FlowError, files

MACS, IP = b"\2" * 12, b"\x08\0"
SNAP = b"\xaa\xaa\3\0\0\0" + IP
PACKETS = [(time, frame[14 : 14 + int.from_bytes(frame[16:18])]) for time, frame in logs.frames()]


def ethernet(packet):
    return MACS + IP + packet


def ip(protocol, payload, src="203.0.113.1", dst="203.0.113.2"):
    addresses = socket.inet_aton(src) + socket.inet_aton(dst)
    return struct.pack("!BBHIBBH", 0x45, 0, 20 + len(payload), 0, 64, protocol, 0) + addresses + payload


def ip6(protocol, payload):
    return (
        struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64)
        + (1).to_bytes(16)
        + (2).to_bytes(16)
        + payload
    )


def udp(port, payload):
    return ethernet(ip(17, struct.pack("!HHHH", 40000, port, 8 + len(payload), 0) + payload))


def gre(header, payload):
    return ethernet(ip(47, bytes.fromhex(header) + payload))


def segment(flags, forward=True):
    step = 1 if forward else -1
    header = struct.pack("!HHIIBBHI", *(50000, 443)[::step], 1, 1, 0x50, flags, 1024, 0)
    return ethernet(ip(6, header, *(HOST, PEER)[::step]))


def sll2(packet, interface=2):
    return IP + struct.pack("!HIHBB8x", 0, interface, 1, 0, 6) + packet


WRAPPINGS = {
    "bsd loopback": (0, lambda p: b"\2\0\0\0" + p),
    "raw": (101, lambda p: p),
    "ppp": (9, lambda p: b"\xff\3\0\x21" + p),
    "cisco hdlc": (104, lambda p: b"\x0f\0" + IP + p),
    "linux cooked": (113, lambda p: bytes(14) + IP + p),
    "linux cooked 2": (276, sll2),
    "nflog": (239, lambda p: b"\2\0\0\0" + struct.pack("<HH4xHH", 5, 10, 4 + len(p), 9) + p),
    "pflog": (117, lambda p: b"\x3d" + bytes(63) + p),
    "ppi": (192, lambda p: struct.pack("<HHI", 0, 8, 1) + ethernet(p)),
    "pktap": (258, lambda p: struct.pack("<III", 12, 1, 1) + ethernet(p)),
    "radiotap": (127, lambda p: b"\0\0\x08\0\0\0\0\0" + b"\x88\1" + bytes(24) + SNAP + p),
    "snap": (1, lambda p: MACS + b"\1\0" + SNAP + p),
    "two vlans": (1, lambda p: MACS + b"\x88\xa8\0\1\x81\0\0\2" + IP + p),
    "a vlan for one direction": (1, lambda p: MACS + b"\x81\0\0\2" * (p[12] == 192) + IP + p),
    "mpls": (1, lambda p: MACS + b"\x88\x47\0\1\0\x40\0\2\1\x40" + p),
    "pseudowire": (1, lambda p: MACS + b"\x88\x47\0\2\1\x40" + bytes(4) + ethernet(p)),
    "pppoe": (1, lambda p: MACS + b"\x88\x64\x11\0\0\1\0\0\0\x21" + p),
    "ip in ip": (1, lambda p: ethernet(ip(4, p))),
    "ip in ipv6": (1, lambda p: MACS + b"\x86\xdd" + ip6(4, p)),
    "gre with a key": (1, lambda p: gre("2000 0800 00000001", p)),
    "gre bridge": (1, lambda p: gre("0000 6558", ethernet(p))),
    "erspan 1": (1, lambda p: gre("0000 88be", ethernet(p))),
    "erspan 2": (1, lambda p: gre("1000 88be 00000001 10010001 00000000", ethernet(p))),
    "erspan 3": (1, lambda p: gre("1000 22eb 00000001 20010001 00000000 00000001" + "00" * 8, ethernet(p))),
    "vxlan": (1, lambda p: udp(4789, b"\x08" + bytes(7) + ethernet(p))),
    "vxlan-gpe": (1, lambda p: udp(4790, b"\x0c\0\0\1" + bytes(4) + p)),
    "geneve": (1, lambda p: udp(6081, b"\2\0\x65\x58" + bytes(12) + ethernet(p))),
    "geneve in vxlan": (1, lambda p: udp(4789, b"\x08" + bytes(7) + udp(6081, b"\0\0" + IP + bytes(4) + p))),
    "gtp": (1, lambda p: udp(2152, b"\x34\xff" + bytes(9) + b"\x85\1\0\0\0" + p)),
    "tzsp": (1, lambda p: udp(37008, b"\1\0\0\1\x0a\1\0\1" + ethernet(p))),
    "capwap": (1, lambda p: udp(5247, b"\0\x10" + bytes(6) + ethernet(p))),
    "offloaded": (1, lambda p: ethernet(p[:2] + b"\0\0" + p[4:])),
}


def wrapped(name, **options):
    link, wrap = WRAPPINGS[name]
    return pcap([(time, wrap(packet)) for time, packet in PACKETS], link, **options)


@pytest.mark.parametrize("name", WRAPPINGS)
def test_the_wrapping_changes_nothing(tmp_path, name):
    same_as_zeek(tmp_path, read(tmp_path, wrapped(name)))


def test_byte_order_a_short_snapshot_and_the_size_of_blocks_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BATCH_BYTES", 7)
    same_as_zeek(tmp_path, read(tmp_path, wrapped("offloaded", order=">", snap=54)))
    same_as_zeek(tmp_path, read(tmp_path, logs.pcapng()))


def test_each_interface_of_a_pcapng_has_its_own_link_type_and_clock(tmp_path):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(">II", kind, len(body) + 12) + body + struct.pack(">I", len(body) + 12)

    content = block(0x0A0D0D0A, struct.pack(">IHHq", 0x1A2B3C4D, 1, 0, -1)) + block(1, struct.pack(">H6x", 1))
    content += block(1, struct.pack(">H6xHHB3x", 101, 9, 1, 9))
    for index, (time, packet) in enumerate(PACKETS):
        data, ticks = (packet, 10**9) if index % 2 else (ethernet(packet), 10**6)
        content += block(
            6, struct.pack(">5I", index % 2, *divmod(time * ticks, 2**32), len(data), len(data)) + data
        )
    same_as_zeek(tmp_path, read(tmp_path, content))


def test_joined_captures_keep_their_own_times(tmp_path):
    later = pcap([(time + 9000, frame) for time, frame in logs.frames()])
    times = read(tmp_path, later + logs.pcapng() + wrapped("raw")).table["time"]
    assert {T0, T0 + 9000} <= set(times)


def test_a_packet_that_crosses_two_interfaces_counts_once(tmp_path):
    copies = [(time, sll2(packet, interface)) for time, packet in PACKETS for interface in (2, 3)]
    same_as_zeek(tmp_path, read(tmp_path, pcap(copies, 276)))


def test_ipv6_options_and_an_offloaded_length(tmp_path):
    packet = ip6(0, b"\x3c" + bytes(7) + b"\6" + bytes(7) + segment(SYN)[34:] + bytes(3000))
    flows = read(tmp_path, pcap([(T0, packet[:4] + b"\0\0" + packet[6:])], 101))
    assert flows.table.select("src_addr", "dst_port", "src_bytes", "state").rows() == [
        ("::1", 443, 3076, "attempt")
    ]


def test_a_probe_of_a_tunnels_port_is_a_flow_and_arp_inside_a_tunnel_is_none(tmp_path):
    arp = udp(4789, b"\x08" + bytes(7) + MACS + b"\x08\x06" + bytes(28))
    flows = read(tmp_path, pcap([(T0, udp(4789, b"")), (T0, udp(6081, bytes(40))), (T0, arp)]))
    assert (flows.table["dst_port"].to_list(), flows.packets, flows.tally.others.total()) == (
        [4789, 6081],
        2,
        1,
    )


def test_an_unknown_link_type_is_named(tmp_path):
    with pytest.raises(FlowError, match="link type 189"):
        read(tmp_path, pcap(link=189))


def test_a_long_flow_keeps_its_direction_whoever_speaks_first_in_a_slice(tmp_path):
    later = [(T0 + 100 * step, segment(ACK, forward=False)) for step in range(1, 30)]
    flows = read(tmp_path, pcap([(T0, segment(SYN)), (T0, segment(SYN | ACK, forward=False)), *later]))
    assert flows.table.select("src_addr", "state").rows() == [(HOST, "established")] * 2


def test_a_missed_syn_does_not_make_a_client_of_the_server(tmp_path):
    answer = (T0, segment(SYN | ACK, forward=False))
    assert read(tmp_path, pcap([answer, (T0, segment(ACK))])).table["src_addr"].to_list() == [HOST]
    assert read(tmp_path, pcap([answer])).table["src_addr"].to_list() == [PEER]


@pytest.mark.parametrize("name", WRAPPINGS)
def test_every_damaged_frame_is_read_or_counted(tmp_path, name):
    rng, (link, wrap) = random.Random(name), WRAPPINGS[name]
    frames = [bytearray(wrap(rng.choice(PACKETS)[1])) for _ in range(300)]
    for frame in frames:
        frame[rng.randrange(len(frame))] = rng.choice([0, 1, 255, rng.randrange(256)])
        del frame[rng.randrange(1, 200) :]
    flows = read(tmp_path, pcap([(T0, bytes(frame)) for frame in frames], link))
    assert flows.packets + flows.skipped + flows.tally.others.total() == len(frames)


def test_a_damaged_container_is_read_that_far_or_refused(tmp_path):
    rng, outcomes = random.Random(0), set()
    for content in [pcap(), logs.pcapng()] * 40:
        damaged = bytearray(content)
        damaged[rng.randrange(4, len(damaged))] = rng.choice([0, 255])
        try:
            outcomes.add(read(tmp_path, bytes(damaged)).packets)
        except FlowError:
            outcomes.add(0)
    assert min(outcomes) < max(outcomes) == len(PACKETS)
