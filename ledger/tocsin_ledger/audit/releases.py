"""The contract code of each ledger version. Entries are only ever added, so old bundles keep auditing."""

import json
from functools import cache
from importlib.resources import files

from tocsin_ledger.abi import interface
from tocsin_ledger.blobs import sha256
from tocsin_ledger.history import LEDGER_VERSION

CREATED = ("Members", "Rules", "Rounds")
"""`Members` creates `Alerts`, so its code holds both."""

Codes = dict[str, tuple[int, str]]
"""The size and SHA-256 of each contract's creation code."""


def shipped() -> Codes:
    return {name: (len(code := interface(name).bytecode), sha256(code).hex()) for name in CREATED}


@cache
def released() -> dict[int, Codes]:
    table = json.loads((files("tocsin_ledger.audit") / "releases.json").read_bytes())
    return {
        int(version): {name: (size, digest) for name, (size, digest) in codes.items()}
        for version, codes in table.items()
    }


def identify(name: str, data: bytes) -> tuple[set[int], bytes]:
    """The versions whose contract a creation's data starts with, and the constructor's arguments."""
    versions, arguments = set(), b""
    for version, codes in [*released().items(), (LEDGER_VERSION, shipped())]:
        size, digest = codes[name]
        if sha256(data[:size]).hex() == digest:
            versions.add(version)
            arguments = data[size:]
    return versions, arguments
