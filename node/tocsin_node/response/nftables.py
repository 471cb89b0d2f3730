"""Blocks in the Linux firewall: two timed sets in a table of our own. The kernel ends each block."""

import os
import shutil
import subprocess
import time
from collections.abc import Sequence

from tocsin_node.response.errors import ResponseError
from tocsin_node.response.policy import AddressBlock

_TIMEOUT_SECONDS = 30
# Before the usual filter chains. A drop is final whatever another table accepts, and an accept here is not.
_PRIORITY = -10
_MATCHES = {"input": ("saddr",), "forward": ("saddr", "daddr")}


class Nftables:
    name = "nftables"

    def __init__(self, table: str) -> None:
        self._table = f"inet {table}"

    def check(self) -> None:
        """Raises unless blocks could be made. It changes nothing."""
        _run(self.script([], 0), "--check")

    def enforce(self, blocks: Sequence[AddressBlock]) -> None:
        _run(self.script(blocks, time.time()))

    def script(self, blocks: Sequence[AddressBlock], now: float) -> str:
        """One transaction, which makes the table right whatever was done to it."""
        table = self._table
        lines = [f"add table {table}"]
        for version in (4, 6):
            blocked = f"{table} blocked{version}"
            lines += [
                f"add set {blocked} {{ type ipv{version}_addr; flags timeout; }}",
                f"flush set {blocked}",
            ]
            # A timeout of 0 would never end. Going by the packed form leaves no room for an IPv6 zone's text.
            elements = [
                f"{type(block.address)(block.address.packed)} timeout {_duration(block.expires - now)}"
                for block in blocks
                if block.address.version == version and block.expires - now > 0.01
            ]
            if elements:
                lines.append(f"add element {blocked} {{ {', '.join(elements)} }}")
        for hook, fields in _MATCHES.items():
            chain = f"{table} {hook}"
            lines.append(
                f"add chain {chain} {{ type filter hook {hook} priority {_PRIORITY}; policy accept; }}"
            )
            lines.append(f"flush chain {chain}")
            for field in fields:
                lines.append(f"add rule {chain} ip {field} @blocked4 drop")
                lines.append(f"add rule {chain} ip6 {field} @blocked6 drop")
        return "\n".join(lines) + "\n"


def _duration(seconds: float) -> str:
    return f"{int(seconds)}s{int(seconds % 1 * 1000)}ms"


def _run(script: str, *options: str) -> None:
    # An ordinary user's PATH often lacks the directories that hold it.
    program = shutil.which("nft", path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if program is None:
        raise ResponseError("Blocking with nftables needs the `nft` program; install the package nftables.")
    command = [program, *options, "-f", "-"]
    try:
        done = subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise ResponseError(f"nft did not finish within {_TIMEOUT_SECONDS} seconds.") from None
    if done.returncode:
        complaint = done.stderr.strip().partition("\n")[0].rpartition("Error: ")[2][:200]
        hint = "; it needs root or CAP_NET_ADMIN" if "not permitted" in done.stderr else ""
        raise ResponseError(f"nft failed ({complaint}){hint}.")
