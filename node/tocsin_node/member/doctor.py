"""Checks everything that a member's process depends on, and says how to put each thing right."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from tocsin_ledger.blobs.multiaddr import PEER
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.member.sender import MAX_GAS
from tocsin_ledger.rounds.checkpoints import fetch_checkpoint
from tocsin_node.errors import NodeError
from tocsin_node.member.directory import Directory
from tocsin_sealing import wrapping_public_key
from tocsin_system.errors import KNOWN_ERRORS

CLOCK_TOLERANCE = 10
LEAST_FREE_BYTES = 500 * 2**20


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    fix: str | None


class Doctor:
    """Each check returns what it found, or raises what is wrong."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory

    def examine(self) -> list[Check]:
        settings = f"{self._directory.path}/tocsin.toml"
        checks = [
            _run(self.keys, "Restore the key files from your backup, with mode 600."),
            _run(self.disk, "Free some space; `tocsin prune` unpins blobs that a bundle holds."),
            _run(self.chain, f"Start the chain, or mend [ledger] in {settings}; `tocsin join` rewrites it."),
            _run(self.ipfs, f"Start it with `tocsin ipfs run`, or mend `api` under [ipfs] in {settings}."),
        ]
        keys, _, chain, ipfs = (check.ok for check in checks)
        if chain:
            checks.append(
                _run(self.clock, "Synchronise this host's clock with NTP, and the chain's hosts too.")
            )
        if chain and keys:
            checks.append(_run(self.membership, "The admin proposes members, and keyholders approve them."))
            checks.append(_run(self.funds, "Ask the admin to run `tocsin member fund`."))
        if chain and ipfs:
            fix = "Each member opens its swarm port to the others and runs its node; all need the same swarm.key."
            checks.append(_run(self.peers, fix))
        if chain and self._directory.settings.role in ("site", "watcher"):
            checks.append(
                _run(self.data, f"Mend [traffic] and [inputs] in {settings}; try them with `tocsin flows`.")
            )
        return checks

    @cached_property
    def _federation(self) -> Federation:
        return self._directory.federation(signing=False)

    def keys(self) -> str:
        address = self._directory.account.address
        if self._directory.settings.role != "admin":
            wrapping_public_key(self._directory.encryption_key)
        return f"Account {address}."

    def disk(self) -> str:
        free = shutil.disk_usage(self._directory.path).free
        if free < LEAST_FREE_BYTES:
            raise NodeError(f"Only {free // 2**20} MiB are free.")
        return f"{free / 2**30:.1f} GiB free."

    def chain(self) -> str:
        chain = self._federation.chain
        return (
            f"{chain.name} has id {chain.id} and Tocsin's contracts at {self._federation.addresses.rounds}."
        )

    def ipfs(self) -> str:
        return f"Kubo answers as {self._directory.ipfs().peer_id()}."

    def clock(self) -> str:
        """An idle chain's last block is old, so only a block seen arriving shows that this clock is fast."""
        chain = self._federation.chain
        first = head = chain.head()
        give_up = time.monotonic() + 3
        while head == first and time.time() - head.timestamp > CLOCK_TOLERANCE and time.monotonic() < give_up:
            time.sleep(0.25)
            head = chain.head()
        ahead = time.time() - head.timestamp
        if ahead < -CLOCK_TOLERANCE or (head != first and ahead > CLOCK_TOLERANCE):
            raise NodeError(
                f"This host's clock is {abs(ahead):.0f} s {'ahead of' if ahead > 0 else 'behind'} the chain's."
            )
        if ahead > CLOCK_TOLERANCE:
            return "Not behind the chain's. The chain is idle, so a fast clock would not show."
        return f"Within {CLOCK_TOLERANCE} s of the chain's."

    def membership(self) -> str:
        history, directory = self._federation.history, self._directory
        if directory.settings.role == "admin":
            if history.admin != directory.account.address:
                raise NodeError(f"The admin is now {history.admin}.")
            return "This account is the admin."
        member = history.member_of(directory.account.address)
        if member is None or not member.present:
            raise NodeError("This account is not a member.")
        if member.encryption_key != wrapping_public_key(directory.encryption_key):
            raise NodeError("encryption.key is not the key that this member joined with.")
        return f"{member.name} is member {member.number}."

    def funds(self) -> str:
        chain = self._federation.chain
        balance, price = chain.balance(self._directory.account.address), chain.number("eth_gasPrice")
        if balance < 4 * MAX_GAS * price:
            raise NodeError(
                f"The account holds {balance / 1e18:.4g} ether, too little to be sure of its next call."
            )
        return f"{balance / 1e18:.4g} ether." if price else "Gas is free on this chain."

    def peers(self) -> str:
        history, ipfs = self._federation.history, self._federation.ipfs
        connected = ipfs.peers() | {ipfs.peer_id()}
        announced = {
            m.name: peer for m in history.members.values() if m.present and (peer := PEER.fullmatch(m.peer))
        }
        absent = []
        for name, peer in announced.items():
            try:
                if peer["id"] not in connected:
                    ipfs.connect(peer[0])
            except LedgerError:
                absent.append(name)
        if absent:
            raise NodeError(f"The IPFS nodes of {', '.join(absent)} are out of reach.")
        if history.model.checkpoints:
            fetch_checkpoint(ipfs, history.model, history.charter.weight_count)
        return f"{len(ipfs.peers())} connected, and no announced member is out of reach."

    def data(self) -> str:
        from tocsin_node.member.model_files import spec_of
        from tocsin_node.process import open_traffic

        traffic = open_traffic(self._directory, self._federation.history.charter)
        if traffic is None:
            return "No logs are named, so this watcher adopts every model."
        targets = traffic.validation().targets
        drills = ", drills included" * spec_of(self._federation.history.charter).memory
        benign, attacks = (targets == 0).sum(), (targets != 0).sum()
        return f"Fits the model. Held back: {benign:,} benign and {attacks:,} attack flows{drills}."


def _run(check: Callable[[], str], fix: str) -> Check:
    try:
        return Check(check.__name__, True, check(), None)
    except KNOWN_ERRORS as error:
        return Check(check.__name__, False, str(error), fix)
