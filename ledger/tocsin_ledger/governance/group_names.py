"""What a device group may be called. The name comes from strangers and becomes a folder's."""

import re

from tocsin_ledger.errors import LedgerError

GROUP_NAME = "^[a-z0-9][a-z0-9-]{0,31}$"
GROUP_RULE = "1 to 32 lower-case letters, digits and hyphens, with no hyphen first"


def checked_group(name: str) -> str:
    if not re.fullmatch(GROUP_NAME, name):
        raise LedgerError(f"{name!r} cannot name a group: use {GROUP_RULE}.")
    return name
