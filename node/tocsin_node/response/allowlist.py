"""Addresses that are never blocked, each with its reason."""

import socket
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tocsin_node.sharing.addresses import Address, Boundary, Network, parse_address
from tocsin_node.sharing.watchlist import Peer

ADDRESSES_PER_MEMBER = 2
"""Of each IP version. A member chooses what it announces, and a name of its own can stand for any number."""
RESOLVER_FILES = (Path("/etc/resolv.conf"), Path("/run/systemd/resolve/resolv.conf"))
_ROUTES = Path("/proc/thread-self/net")
_REFRESH_SECONDS = 5.0
_LOOKUP_SECONDS = 60.0
_FIRST_LOOKUP_SECONDS = 2.0


@dataclass(frozen=True)
class Allowlist:
    boundary: Boundary
    ranges: Sequence[Network] = ()
    hosts: Mapping[Address, str] = field(default_factory=dict)

    def reason(self, address: Address) -> str | None:
        if not self.boundary.is_outside(address):
            return "it is not an outside address"
        if network := next((network for network in self.ranges if address in network), None):
            return f"[response] allow holds {network}"
        return self.hosts.get(address)


class Surroundings:
    """Keeps the allowlist in step with this host's addresses, routes and resolvers, and with its peers' names."""

    def __init__(self, boundary: Boundary, ranges: Sequence[Network], needed: Mapping[str, str]) -> None:
        """`needed` holds the reason for each host name or address in the site's own settings."""
        self._boundary, self._ranges, self._needed = boundary, ranges, needed
        self._names: dict[str, _Name] = {}
        self._peers: Sequence[Peer] = ()
        self._allowlist, self._stale_at = Allowlist(boundary), 0.0

    def allowlist(self, peers: Sequence[Peer] = ()) -> Allowlist:
        if time.monotonic() >= self._stale_at or peers != self._peers:
            self._look_up([*self._needed, *(peer.host for peer in peers)])
            hosts: dict[Address, str] = {}
            for peer in peers:
                for version in (4, 6):
                    found = [a for a in self._names[peer.host].addresses if a.version == version]
                    hosts |= dict.fromkeys(found[:ADDRESSES_PER_MEMBER], f"member {peer.member} announced it")
            for host, reason in self._needed.items():
                hosts |= dict.fromkeys(self._names[host].addresses, reason)
            hosts |= dict.fromkeys(_parsed(_resolvers()), "it is this host's resolver")
            hosts |= dict.fromkeys(_parsed(_gateways()), "it is this host's gateway")
            hosts |= dict.fromkeys(_parsed(_own_addresses()), "it is this host")
            self._allowlist, self._peers = Allowlist(self._boundary, self._ranges, hosts), peers
            self._stale_at = time.monotonic() + _REFRESH_SECONDS
        return self._allowlist

    def _look_up(self, hosts: list[str]) -> None:
        new = set(hosts) - self._names.keys()
        self._names = {host: self._names.get(host) or _Name(host) for host in hosts}
        for name in self._names.values():
            name.refresh()
        give_up = time.monotonic() + _FIRST_LOOKUP_SECONDS
        for host in new:
            self._names[host].known.wait(max(give_up - time.monotonic(), 0))


class _Name:
    """Looked up on a thread of its own, as a lookup may hang. A failure leaves the last answer in force."""

    def __init__(self, host: str) -> None:
        self._host = host
        self.addresses = list(_parsed([host]))
        self.known = threading.Event()
        self._stale_at = float("inf") if self.addresses else 0.0
        if self.addresses:
            self.known.set()

    def refresh(self) -> None:
        if time.monotonic() >= self._stale_at:
            self._stale_at = float("inf")
            threading.Thread(target=self._look_up, daemon=True).start()

    def _look_up(self) -> None:
        with suppress(OSError, UnicodeError):
            answers = socket.getaddrinfo(self._host, None, type=socket.SOCK_STREAM)
            self.addresses = sorted(set(_parsed(str(answer[4][0]) for answer in answers)), key=int)
        self._stale_at = time.monotonic() + (_LOOKUP_SECONDS if self.addresses else _REFRESH_SECONDS)
        self.known.set()


def _parsed(texts: Iterable[str | bytes]) -> Iterator[Address]:
    return filter(None, map(parse_address, texts))


def _rows(path: Path) -> list[list[str]]:
    try:
        return [line.split() for line in path.read_text(errors="replace").splitlines()]
    except FileNotFoundError:
        return []


def _resolvers() -> Iterator[str]:
    return (row[1] for path in RESOLVER_FILES for row in _rows(path) if row[1:] and row[0] == "nameserver")


def _gateways() -> Iterator[bytes]:
    yield from (int(row[2], 16).to_bytes(4, sys.byteorder) for row in _rows(_ROUTES / "route")[1:])
    yield from (bytes.fromhex(row[4]) for row in _rows(_ROUTES / "ipv6_route"))


def _own_addresses() -> Iterator[str]:
    for addresses in psutil.net_if_addrs().values():
        yield from (each.address for each in addresses if each.family in (socket.AF_INET, socket.AF_INET6))
