"""Where alert lines go: standard output, a file or a syslog server."""

import os
import re
import socket
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from tocsin_detector.errors import DetectorError


class UnreachableError(DetectorError):
    """The lines may get through if they are sent again."""


class Sink(Protocol):
    def write(self, lines: Sequence[str]) -> None: ...

    def mark(self) -> int:
        """Where the next line will go, for `resume`."""

    def resume(self, lines: Sequence[str], mark: int) -> None:
        """Finishes a `write` that a crash may have cut short."""


def _text(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")


class _Unrecorded:
    """A sink that cannot be asked what it has had. After a crash, a repeat is better than a loss."""

    def write(self, lines: Sequence[str]) -> None:
        raise NotImplementedError

    def mark(self) -> int:
        return 0

    def resume(self, lines: Sequence[str], mark: int) -> None:
        self.write(lines)


class StandardOutput(_Unrecorded):
    def __init__(self, header: str | None) -> None:
        self._header = [header] if header else []

    def write(self, lines: Sequence[str]) -> None:
        sys.stdout.buffer.write(_text([*self._header, *lines]))
        sys.stdout.buffer.flush()
        self._header = []


class AlertFile:
    """Appended to, and opened anew for each write so that it can be rotated at any time."""

    def __init__(self, path: Path, header: str | None) -> None:
        self._path, self._header = path, header
        self._append(b"")

    def write(self, lines: Sequence[str]) -> None:
        self._append(_text(lines))

    def mark(self) -> int:
        return self._append(b"")

    def resume(self, lines: Sequence[str], mark: int) -> None:
        text = _text(lines)
        with self._path.open("rb") as file:
            file.seek(mark)
            written = file.read(len(text))
        self._append(text.removeprefix(written))

    def _append(self, text: bytes) -> int:
        with self._path.open("ab") as file:
            if self._header and not os.fstat(file.fileno()).st_size:
                text = _text([self._header]) + text
            file.write(text)
            file.flush()
            if text and self._path.is_file():
                os.fsync(file.fileno())
            return os.fstat(file.fileno()).st_size


class Syslog(_Unrecorded):
    """RFC 5424 messages: one to a datagram over UDP, one to a line over TCP."""

    _PRIORITY = 16 * 8 + 4  # local0.warning
    _TIMEOUT = 10

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            host, port = parts.hostname, parts.port
            if parts.scheme not in ("udp", "tcp") or not host:
                raise ValueError(url)
            host.encode("idna")
        except ValueError:
            raise DetectorError(f"{url!r} is not a syslog address such as tcp://127.0.0.1:514.") from None
        self._url, self._address, self._tcp = url, (host, port or 514), parts.scheme == "tcp"
        self._host = re.sub(r"[^!-~]", "", socket.gethostname())[:255] or "-"

    def write(self, lines: Sequence[str]) -> None:
        if not lines:
            return
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        messages = [
            f"<{self._PRIORITY}>1 {now} {self._host} tocsin {os.getpid()} - - {line}" for line in lines
        ]
        try:
            # A connection for each write: one kept open would swallow the first lines after a server restart.
            if self._tcp:
                with socket.create_connection(self._address, self._TIMEOUT) as connection:
                    connection.sendall(_text(messages))
                return
            family, kind, _, _, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, kind) as connection:
                for message in messages:
                    connection.sendto(_text([message])[:-1], address)
        except OSError as error:
            raise UnreachableError(f"Cannot send to {self._url}: {error.strerror or error}.") from error
