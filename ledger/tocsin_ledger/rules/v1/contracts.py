"""The compiled contracts of this version."""

import json
from functools import cache
from importlib.resources import files

from tocsin_ledger.ethereum.abi import Interface

CREATED = ("Members", "Rules", "Rounds")
"""`Members` creates `Alerts`, so its code holds both."""


@cache
def interface(name: str) -> Interface:
    return Interface(name, json.loads((files(__package__) / "artifacts" / f"{name}.json").read_bytes()))
