"""The fingerprints of each released version's contracts, which `releases.json` publishes."""

import json
from functools import cache
from importlib.resources import files

from tocsin_ledger.blobs.blob import sha256
from tocsin_ledger.rules import for_version

Codes = dict[str, tuple[int, str]]
"""The size and SHA-256 of each contract's creation code."""


def shipped(version: int) -> Codes:
    rules = for_version(version)
    return {name: (len(code := rules.interface(name).bytecode), sha256(code).hex()) for name in rules.CREATED}


@cache
def released() -> dict[int, Codes]:
    table = json.loads((files("tocsin_ledger.audit") / "releases.json").read_bytes())
    return {
        int(version): {name: (size, digest) for name, (size, digest) in codes.items()}
        for version, codes in table.items()
    }
