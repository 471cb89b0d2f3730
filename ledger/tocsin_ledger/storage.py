"""Files that must survive a crash whole, and files that only their owner may read."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tocsin_ledger.errors import LedgerError


@contextmanager
def replacing(path: Path, mode: int = 0o644) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once all of it is on disk."""
    draft = None
    try:
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        draft = Path(name)
        with os.fdopen(descriptor, "w+b") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        draft.chmod(mode)
        draft.replace(path)
    except OSError as error:
        if error.filename is None or Path(error.filename).name.startswith(f".{path.name}."):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        if draft:
            draft.unlink(missing_ok=True)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def write_durably(path: Path, data: bytes, mode: int = 0o644) -> None:
    with replacing(path, mode) as file:
        file.write(data)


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
