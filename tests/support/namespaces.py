"""Several hosts on one machine: network namespaces on a switch of their own, with no way out."""

import ctypes
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

_CLONE_NEWNET = 0x40000000


def _ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True, capture_output=True)


def _join(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str
    switch_port: str

    def command(self, *arguments):
        """The command line that runs `arguments` on this host, under the same process id."""
        return ["ip", "netns", "exec", self.namespace, *map(str, arguments)]

    @contextmanager
    def inside(self):
        """Moves this thread to the host. Sockets, threads and processes made meanwhile stay there."""
        with (
            Path("/proc/thread-self/ns/net").open() as home,
            Path("/run/netns", self.namespace).open() as away,
        ):
            _join(away)
            try:
                yield
            finally:
                _join(home)


class Network:
    def __init__(self):
        self._switch = f"tocsin-{secrets.token_hex(4)}"
        self._namespaces = []
        self.hosts = []

    def open(self):
        self._add_namespace(self._switch)
        for bridge in ("main", "apart"):
            _ip(f"-n {self._switch} link add {bridge} up type bridge")

    def add_host(self):
        number = len(self.hosts) + 1
        host = Host(f"{self._switch}-{number}", f"10.77.0.{number}", f"port{number}")
        self._add_namespace(host.namespace)
        _ip(f"-n {self._switch} link add {host.switch_port} type veth peer name eth0 netns {host.namespace}")
        _ip(f"-n {self._switch} link set {host.switch_port} master main up")
        _ip(f"-n {host.namespace} address add {host.address}/24 dev eth0")
        _ip(f"-n {host.namespace} link set eth0 up")
        _ip(f"-n {host.namespace} link set lo up")
        self.hosts.append(host)
        return host

    def partition(self, *hosts):
        """These hosts reach only each other. Packets across the cut vanish; no link goes down."""
        for host in self.hosts:
            _ip(
                f"-n {self._switch} link set {host.switch_port} master {'apart' if host in hosts else 'main'}"
            )

    def heal(self):
        self.partition()

    def close(self):
        while self._namespaces:
            _ip(f"netns delete {self._namespaces.pop()}")

    def _add_namespace(self, name):
        _ip(f"netns add {name}")
        self._namespaces.append(name)


@pytest.fixture
def network():
    from tocsin_services import toolchain

    if not shutil.which("ip"):
        pytest.skip("iproute2 is not installed")
    made = Network()
    try:
        try:
            made.open()
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make network namespaces here: {error.stderr.decode().strip()}")
        toolchain.anvil()  # nothing can be downloaded from inside
        toolchain.kubo()
        yield made
    finally:
        made.close()
