"""Keys and other secrets, in files that only their owner may read."""

import stat
from pathlib import Path

from tocsin_ledger.errors import LedgerError
from tocsin_system.files import write_durably


def write_secret(path: Path, data: bytes) -> None:
    write_durably(path, data, 0o600)


def read_secret(path: Path) -> bytes:
    if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise LedgerError(f"{path} is a secret that other users can read; run `chmod 600` on it.")
    return path.read_bytes()


def write_key(path: Path, key: bytes) -> None:
    write_secret(path, key.hex().encode() + b"\n")


def read_key(path: Path) -> bytes:
    """A 32-byte key, kept as hex."""
    try:
        key = bytes.fromhex(read_secret(path).decode("utf-8-sig").strip().removeprefix("0x"))
    except ValueError:
        key = b""
    if len(key) != 32:
        raise LedgerError(f"{path} is not a key: it should hold 64 hexadecimal digits.")
    return key
