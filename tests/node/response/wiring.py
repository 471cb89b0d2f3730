"""Open vSwitch and real packets, all inside the namespaces of the `network` fixture."""

import array
import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.namespaces import Host
from tocsin_services.processes import TOCSIN, Children

PORT = 443
_SIOCETHTOOL, _ETHTOOL_STXCSUM = 0x8946, 0x17


def run(host, *command, **options):
    return subprocess.run(
        host.command(*command), check=True, capture_output=True, text=True, **options
    ).stdout


def until(condition, seconds=120):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.1)
    return result


def log_of(child):
    lines = child.log.read_text().splitlines(keepends=True)
    return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]


def logged(child, start):
    """Waits for the first entry whose message starts like this."""

    def find():
        child.check()
        return next((entry for entry in log_of(child) if entry["message"].startswith(start)), None)

    return until(find, 240)


def need_nftables(host):
    if not shutil.which("nft"):
        pytest.skip("nftables is not installed")
    try:
        run(host, "nft", "--check", "add table inet trial")
    except subprocess.CalledProcessError as error:
        pytest.skip(f"cannot use nftables here: {error.stderr.strip()}")


def add_address(host, address):
    run(host, "ip", "address", "add", address, "dev", "eth0", *(["nodad"] if ":" in address else []))


def _answer(link):
    with link, suppress(OSError):
        while data := link.recv(65536):
            link.sendall(data)


@contextmanager
def echo_server(host):
    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=_answer, args=(server.accept()[0],), daemon=True).start()

    with host.inside():
        server = socket.create_server(("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True)
    with server:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown(socket.SHUT_RDWR)


def connect(source, address, seconds=20):
    with source.inside():
        return socket.create_connection((address, PORT), seconds)


def echoes(link, data=b"hello"):
    link.sendall(data)
    with link.makefile("rb") as answer:
        return answer.read(len(data)) == data


def reaches(source, address, seconds=1.5):
    try:
        with connect(source, address, seconds) as link:
            return echoes(link)
    except TimeoutError:
        return False


def scan(source, target, ports=range(1000, 7000, 37)):
    """Knocks on closed ports of another of the test's hosts."""
    with source.inside(), ExitStack() as knocks:
        for port in ports:
            knock = knocks.enter_context(socket.socket())
            knock.setblocking(False)
            knock.connect_ex((target.address, port))
            time.sleep(0.001)
        time.sleep(0.3)


def _finish_checksums(host):
    """A virtual link leaves them to the hardware, and a switch in user space would pass them on unfinished."""
    setting = array.array("I", [_ETHTOOL_STXCSUM, 0])
    with host.inside(), socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCETHTOOL, struct.pack("16sP16x", b"eth0", setting.buffer_info()[0]))


class Switches:
    def __init__(self, network, children, folder):
        self.host = Host(network.hosts[0].namespace.rpartition("-")[0], "127.0.0.1", "")
        self._children = children
        self._env = os.environ | {f"OVS_{kind}DIR": folder for kind in ("RUN", "DB", "LOG", "SYSCONF")}
        self._run("ip", "link", "set", "lo", "up")
        self._run("ovsdb-tool", "create")
        self._start("ovsdb-server", f"--remote=punix:{folder}/db.sock")
        until(Path(folder, "db.sock").exists)
        self._run(
            "ovs-vsctl", "--no-wait", "init", "--", "set", "open", ".", "other_config:n-handler-threads=1"
        )
        self._start("ovs-vswitchd")
        for host in network.hosts:
            _finish_checksums(host)

    def put_before(self, server, controller, scheme="tcp"):
        """Makes a bridge between the server and the rest of the network, and returns its name."""
        bridge = f"bridge{controller}"
        self._run("ip", "link", "set", server.switch_port, "nomaster")
        self._run("ip", "link", "add", f"up{controller}", "up", "type", "veth", "peer", f"down{controller}")
        self._run("ip", "link", "set", f"down{controller}", "master", "main", "up")
        self.configure(
            f"add-br {bridge} -- set bridge {bridge} datapath_type=netdev protocols=OpenFlow13 fail_mode=secure"
            f" -- add-port {bridge} {server.switch_port} -- add-port {bridge} up{controller}"
            f" -- set-controller {bridge} {scheme}:127.0.0.1:{controller}"
            f" -- set controller {bridge} connection_mode=out-of-band"
        )
        return bridge

    def configure(self, words):
        self._run("ovs-vsctl", "--timeout=60", *words.split())

    def ofctl(self, *arguments):
        return self._run("ovs-ofctl", "-O", "OpenFlow13", *arguments)

    def drops(self, bridge):
        return [line for line in self.ofctl("dump-flows", bridge).splitlines() if "priority=65535" in line]

    def start_controller(self, directory, name=None):
        command = self.host.command(*TOCSIN, "controller", "run", "--dir", directory.path)
        return self._children.start(name or f"controller-{directory.path.name}", command)

    def _run(self, *command):
        return run(self.host, *command, env=self._env)

    def _start(self, *command):
        self._children.start(command[0], self.host.command(*command), env=self._env)


@contextmanager
def open_vswitch(network, logs):
    """After the hosts have been added."""
    if not shutil.which("ovs-vswitchd"):
        pytest.skip("Open vSwitch is not installed")
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("Open vSwitch needs /dev/net/tun")
    if find_spec("os_ken") is None:
        pytest.skip("os-ken, of the extra sdn, is not installed")
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory(prefix="ovs") as folder, Children(logs) as children:
        yield Switches(network, children, folder)
