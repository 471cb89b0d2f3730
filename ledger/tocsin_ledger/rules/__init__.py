"""The rules of a federation, with no I/O. docs/gate.md gives the reasons.

The names here are the newest version's, which new federations run; a test holds them equal to contracts/.
Whatever reads a ledger takes that ledger's own rules from `for_version`.
"""

from types import ModuleType

from tocsin_ledger.errors import LedgerError
from tocsin_ledger.rules import v1, v2
from tocsin_ledger.rules.v2 import *  # noqa: F403

Rules = ModuleType

LEDGER_VERSION = 2
VERSIONS: dict[int, Rules] = {1: v1, 2: v2}


def for_version(version: int) -> Rules:
    if version not in VERSIONS:
        raise LedgerError(f"The ledger is of version {version}, which needs a newer release of Tocsin.")
    return VERSIONS[version]
