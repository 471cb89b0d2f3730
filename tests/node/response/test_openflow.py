"""The controller against a real Open vSwitch: the flows that it reads, and the rules that it leaves."""

import random
import socket
import subprocess
import threading
import time
from contextlib import ExitStack
from functools import cache
from types import SimpleNamespace

import pytest

pytest.importorskip("os_ken")

from tests.node.response.wiring import (
    PORT,
    add_address,
    connect,
    echo_server,
    echoes,
    open_vswitch,
    reaches,
    until,
)
from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_node.response.errors import ResponseError
from tocsin_node.response.openflow import tracker
from tocsin_node.response.openflow.frames import read_frame
from tocsin_node.response.openflow.serving import listening, start_controller
from tocsin_node.response.openflow.tracker import FlowKey, Packet, Tracker, table_of
from tocsin_node.response.policy import AddressBlock
from tocsin_node.response.settings import ControllerSettings

SERVER6, CLIENT6 = "2001:db8::1", "2001:db8::2"
_TCP_INFO_SEGMENTS = slice(136, 144)


@cache
def running():
    """The one controller of this process, and the flows that it has read."""
    controller, flows = start_controller(), []

    def collect():
        for batch in controller.batches():
            flows.extend(batch.table.to_dicts())

    threading.Thread(target=collect, daemon=True).start()
    return controller, flows


@pytest.fixture
def lab(network, tmp_path, caplog):
    server, client = network.add_host(), network.add_host()
    caplog.set_level("INFO", "tocsin_node")
    with ExitStack() as stack:
        switches = stack.enter_context(open_vswitch(network, tmp_path))
        stack.enter_context(echo_server(server))
        controller, flows = running()
        controller.enforce([])

        def listen(**settings):
            with switches.host.inside():
                stack.enter_context(listening(ControllerSettings(**settings), tmp_path))

        def heard(words):
            until(lambda: words in caplog.text)
            caplog.clear()

        yield SimpleNamespace(**locals())


def block(address, seconds=600):
    return AddressBlock(address=address, expires=int(time.time()) + seconds, reasons=[])


def test_flows_are_read_as_a_sensor_would_log_them_and_blocks_come_and_go(lab):
    server, client, switches = lab.server, lab.client, lab.switches
    lab.listen()
    bridge = switches.put_before(server, 6653)
    lab.heard("is connected")
    until(lambda: "tcp_flags" in switches.ofctl("dump-flows", bridge))
    add_address(server, f"{SERVER6}/64")
    add_address(client, f"{CLIENT6}/64")

    def flow(**wanted):
        return until(lambda: next((each for each in lab.flows if wanted.items() <= each.items()), None))

    links = []
    for address in (server.address, SERVER6):
        with connect(client, address) as link:
            for _ in range(50):
                assert echoes(link, bytes(1000))
                time.sleep(0.02)
            link.shutdown(socket.SHUT_WR)
            assert link.recv(1) == b""
            counts = memoryview(link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)[_TCP_INFO_SEGMENTS])
            links.append((link.getsockname()[:2], *counts.cast("I")))
    with client.inside(), socket.socket() as knock, socket.socket(type=socket.SOCK_DGRAM) as datagram:
        knock.connect_ex((server.address, 81))
        datagram.sendto(bytes(100), (server.address, 82))

    for (address, port), sent, received in links:
        found = flow(src_addr=address, src_port=port, dst_port=PORT)
        assert found.keys() == FLOW_COLUMNS.keys()
        assert (found["state"], found["duration"] > 0) == ("closed", True)
        # Packets that pass while their entry is being made can be counted twice, the more on a busy machine.
        size = 50_000 + sent * (72 if ":" in address else 52)
        for column, true in (("src_packets", sent), ("dst_packets", received), ("src_bytes", size)):
            assert 0.95 * true <= found[column] < 1.9 * true
    assert (
        flow(dst_port=81).items()
        >= {"state": "rejected", "src_bytes": 60, "dst_bytes": 40, "packets": 2}.items()
    )
    assert flow(dst_port=82).items() >= {"state": "one_way", "transport": "udp", "bytes": 128}.items()
    assert flow(icmp_type=3, icmp_code=3)["src_addr"] == server.address
    until(lambda: f"tp_dst={PORT}" not in switches.ofctl("dump-flows", bridge))

    lab.controller.enforce([block(client.address), block(CLIENT6)])
    until(lambda: len(switches.drops(bridge)) == 4)
    assert all("hard_timeout=" in rule for rule in switches.drops(bridge))
    until(lambda: not reaches(client, server.address, 0.5) and not reaches(client, SERVER6, 0.5))

    switches.configure(f"set-controller {bridge} tcp:127.0.0.1:6654")
    lab.heard("has gone")
    lab.controller.enforce([block(CLIENT6)])
    lab.listen(port=6654)
    lab.heard("is connected")
    assert reaches(client, server.address, 20) and not reaches(client, SERVER6, 0.5)
    lab.controller.enforce([])
    assert reaches(client, SERVER6, 20)


def test_an_operators_rules_are_never_gone_round_and_a_switch_must_prove_itself(lab):
    switches, folder = lab.switches, lab.tmp_path
    for name in ("controller", "switch", "stranger"):
        making = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key"
        subprocess.run(
            ["openssl", *making.split(), "-out", f"{name}.pem"], cwd=folder, check=True, capture_output=True
        )

    def act_as(name):
        switches.configure(f"set-ssl {folder}/{name}.key {folder}/{name}.pem {folder}/controller.pem")

    act_as("stranger")
    bridge = switches.put_before(lab.server, 6653, "ssl")
    switches.ofctl("add-flow", bridge, "priority=0,actions=drop")
    lab.controller.enforce([block("203.0.113.9")])
    lab.listen(certificate="controller.pem", key="controller.key", switch_ca="switch.pem")
    lab.heard("Dropped the connection")
    assert switches.drops(bridge) == []
    with pytest.raises(ResponseError, match="already in use"):
        lab.listen()

    act_as("switch")
    lab.heard("has other rules")
    until(lambda: len(switches.drops(bridge)) == 2)
    assert not reaches(lab.client, lab.server.address, 0.5)


def test_a_flow_through_two_switches_is_counted_once():
    there, flows = FlowKey(17, "203.0.113.9", "10.0.0.5", 5000, 53), Tracker()
    for switch in (1, 2):
        assert [flows.copied(switch, Packet(there, 114), 0) for _ in range(3)] == [False, False, True]
        flows.copied(switch, Packet(there.reversed(), 214), 0)
        flows.counted(switch, there, 7, 7 * 114, 2)
    assert flows.take_ended(2 + tracker.IDLE_SECONDS, lag=1) == []
    (row,) = table_of(flows.take_ended(3 + tracker.IDLE_SECONDS, lag=1)).to_dicts()
    assert row.items() >= {"src_packets": 10, "src_bytes": 1000, "dst_bytes": 200, "duration": 2}.items()
    assert flows.entries == 0


def test_a_flood_fills_neither_the_controller_nor_the_switch(monkeypatch):
    monkeypatch.setattr(tracker, "MOST_FLOWS", 5)
    monkeypatch.setattr(tracker, "MOST_ENTRIES", 2)
    flows, packets = (
        Tracker(),
        [Packet(FlowKey(17, "203.0.113.9", "10.0.0.5", port, 53), 60) for port in range(9)],
    )
    assert sum(flows.copied(1, packet, 0) for packet in packets * 3) == 2
    assert (len(flows.take_ended(999, 0)), flows.missed) == (5, 12)


def test_no_frame_breaks_the_reader():
    tcp = bytes.fromhex("13880016" + "00" * 8 + "5002" + "00" * 6)
    four = bytes(12) + bytes.fromhex("81000001 0800 4500002800000000 40060000 cb007109 0a000005") + tcp
    six = (
        bytes(12)
        + bytes.fromhex("86dd 60000000001c0040" + "20010db8".ljust(32, "0") * 2 + "0600010400000000")
        + tcp
    )
    assert read_frame(four, 58) == Packet(FlowKey(6, "203.0.113.9", "10.0.0.5", 5000, 22), 58, 2)
    assert read_frame(six, 82) == Packet(FlowKey(6, "2001:db8::", "2001:db8::", 5000, 22), 82, 2)
    chance = random.Random(0)
    for frame in (four, six) * 1500:
        damaged = bytearray(frame)
        for _ in range(3):
            damaged[chance.randrange(12, len(frame))] = chance.choice(
                [0, 43, 44, 51, 60, chance.randrange(256)]
            )
        found = read_frame(bytes(damaged[: chance.choice([None, chance.randrange(len(frame))])]), len(frame))
        assert found is None or found.frame_bytes == len(frame)
