"""Takes a bundle apart, so that a test can change anything in it and put it together again."""

import json
from dataclasses import dataclass
from zipfile import ZipFile

import eth_abi
import rlp
from eth_utils import keccak

from tocsin_ledger.bundle import Bundle, layout
from tocsin_ledger.ethereum.blocks import Block, trie_root
from tocsin_ledger.rules import for_version

PARENT, TRANSACTIONS_ROOT, RECEIPTS_ROOT, BLOOM, NUMBER, TIME = 0, 4, 5, 6, 8, 11
NONCE, TO, DATA = 1, 5, 7


def number(value):
    return rlp.sedes.big_endian_int.serialize(value)


@dataclass(eq=False)
class Step:
    """A block with at most one transaction, of type 2, as lists of RLP fields."""

    header: list
    transaction: list | None
    receipt: list | None

    @property
    def logs(self):
        return self.receipt[3] if self.receipt else []

    def sign(self, account):
        signature = account.unsafe_sign_hash(keccak(b"\2" + rlp.encode(self.transaction[:-3])))
        self.transaction[-3:] = map(number, (signature.v - 27, signature.r, signature.s))

    def block(self):
        bodies = ([b"\2" + rlp.encode(part)] if part else [] for part in (self.transaction, self.receipt))
        return Block(rlp.encode(self.header), *bodies)


class Forgery:
    def __init__(self, path):
        with ZipFile(path) as archive:
            self.entries = {
                name: archive.read(name) for name in archive.namelist() if not name.endswith(".rlp")
            }
        self.manifest = json.loads(self.entries[layout.MANIFEST])
        with Bundle(path) as bundle:
            self.history, self.emitters = bundle.history(), bundle.addresses.emitters()
            self.steps = [
                Step(
                    rlp.decode(b.header_bytes),
                    *(rlp.decode(p[0][1:]) if p else None for p in (b.signed, b.receipts)),
                )
                for b in bundle.blocks()
            ]

    def find(self, name, **wanted):
        """The last such event's block and log."""
        for step in reversed(self.steps):
            for log in reversed(step.logs):
                event = self._interface(log).decode_event(log[1], log[2], 0, b"")
                if event.name == name and all(event.args[key] == value for key, value in wanted.items()):
                    return step, log
        raise LookupError(name)

    def change(self, name, field, how, **wanted):
        """`how` takes the field's old value."""
        step, log = self.find(name, **wanted)
        signature = self._interface(log).events[log[1][0]]
        indexed = len(log[1]) - 1
        values = list(eth_abi.decode(signature.types[indexed:], log[2]))
        place = list(signature.decode(log[2], log[1][1:])).index(field) - indexed
        values[place] = how(values[place])
        log[2] = eth_abi.encode(signature.types[indexed:], values)
        return step

    def drop(self, name, **wanted):
        step, log = self.find(name, **wanted)
        step.logs.remove(log)

    def blob(self, posting):
        return layout.blob_name(posting.blob)

    def rehash(self):
        """All that a forger without keys can do: make every root, number and link agree again."""
        parent = self.steps[0].header[PARENT]
        for height, step in enumerate(self.steps, self.manifest["first_block"]):
            block = step.block()
            step.header[PARENT], step.header[NUMBER] = parent, number(height)
            if step.transaction:
                step.header[TRANSACTIONS_ROOT] = trie_root(block.signed)
                step.header[RECEIPTS_ROOT] = trie_root(block.receipts)
            parent = keccak(rlp.encode(step.header))
            self.manifest |= {"head_block": height, "head_hash": parent.hex()}

    def write(self, path):
        blocks = b"".join(step.block().to_bytes() for step in self.steps)
        made = {layout.MANIFEST: json.dumps(self.manifest), layout.blocks_name(0): blocks}
        with ZipFile(path, "w") as archive:
            for name, data in (self.entries | made).items():
                archive.writestr(name, data)
        return path

    def _interface(self, log):
        return for_version(self.history.addresses.version).interface(self.emitters["0x" + log[0].hex()])
