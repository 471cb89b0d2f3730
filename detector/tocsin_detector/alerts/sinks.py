"""Where alert lines go: standard output, a file or a syslog server."""

import fcntl
import os
import re
import socket
import stat
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path
from urllib.parse import urlsplit

from tocsin_detector.errors import DetectorError


class UnreachableError(DetectorError):
    """The lines may get through if they are sent again."""


@dataclass(frozen=True)
class SinkMark:
    """Where in which file some lines go."""

    offset: int = 0
    inode: int | None = None


class Sink:
    """By default it cannot be asked what it has had. After a crash, a repeat is better than a loss."""

    def write(self, lines: Sequence[str]) -> None:
        raise NotImplementedError

    def mark(self) -> SinkMark:
        """Where the next line will go, for `unsent`."""
        return SinkMark()

    def unsent(self, lines: Sequence[str], mark: SinkMark) -> Sequence[str]:
        """What is left to send of a `write` that a crash may have cut short."""
        return lines


def _text(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")


class StandardOutput(Sink):
    def __init__(self, header: str | None) -> None:
        self._header = [header] if header else []

    def write(self, lines: Sequence[str]) -> None:
        sys.stdout.buffer.write(_text([*self._header, *lines]))
        sys.stdout.buffer.flush()
        self._header = []


class AlertFile(Sink):
    """Appended to, and opened anew for each write so that it can be rotated at any time.

    A write that fails is taken back, so the file holds whole lines and none that will be sent again.
    """

    def __init__(self, path: Path, header: str | None) -> None:
        self._path, self._header = path, header
        self._open().close()

    def write(self, lines: Sequence[str]) -> None:
        self._append(_text(lines))

    def mark(self) -> SinkMark:
        return self._append(b"")

    def unsent(self, lines: Sequence[str], mark: SinkMark) -> Sequence[str]:
        """It removes half a line, also from a file that has been renamed since."""
        with os.scandir(self._path.resolve().parent) as entries:
            same = [Path(entry) for entry in entries if entry.inode() == mark.inode]
        if not (path := same[0] if same else self._path).is_file():
            return lines
        with path.open("rb") as file:
            file.seek(end := mark.offset)
            for count, line in enumerate(lines):
                text = _text([line])
                if (written := file.read(len(text))) != text:
                    if written and text.startswith(written):
                        os.truncate(path, end)
                    return lines[count:]
                end += len(text)
        return []

    def _open(self) -> FileIO:
        """Alerts hold addresses. A group that the operator has let in keeps its access."""
        file = FileIO(self._path, "a", opener=lambda path, flags: os.open(path, flags, 0o600))
        if stat.S_ISREG(mode := os.fstat(file.fileno()).st_mode) and mode & stat.S_IRWXO:
            with suppress(PermissionError):  # It is another user's.
                os.fchmod(file.fileno(), stat.S_IMODE(mode) & ~stat.S_IRWXO)
        return file

    def _append(self, text: bytes) -> SinkMark:
        with self._open() as file:
            if regular := stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                # Or taking a write back could cut off what another detector has added.
                fcntl.flock(file, fcntl.LOCK_EX)
            before = os.fstat(file.fileno())
            if self._header and not before.st_size:
                text = _text([self._header]) + text
            elif regular and before.st_size and self._ends_in_half_a_line():
                text = b"\n" + text
            try:
                rest = memoryview(text)
                while rest:
                    rest = rest[os.write(file.fileno(), rest) :]
                if text and regular:
                    os.fsync(file.fileno())
            except OSError as error:
                if regular:
                    file.truncate(before.st_size)
                raise OSError(error.errno, error.strerror, str(self._path)) from error
            return SinkMark(before.st_size + len(text), before.st_ino)

    def _ends_in_half_a_line(self) -> bool:
        # It may have just been rotated, or be open to writing only.
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read(1) != b"\n"
        return False


class Syslog(Sink):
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
        self._waiting: tuple[Sequence[str], _Delivery] | None = None

    def write(self, lines: Sequence[str]) -> None:
        if not lines:
            return
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        messages = [
            f"<{self._PRIORITY}>1 {now} {self._host} tocsin {os.getpid()} - - {line}" for line in lines
        ]
        try:
            if self._tcp:
                self._deliver(lines, _text(messages))
                return
            family, kind, _, _, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, kind) as connection:
                for message in messages:
                    connection.sendto(_text([message])[:-1], address)
        except OSError as error:
            raise UnreachableError(f"Cannot send to {self._url}: {error.strerror or error}.") from error

    def _deliver(self, lines: Sequence[str], text: bytes) -> None:
        """The same lines again wait on the same connection, so that a server that wakes up gets them once."""
        waiting, self._waiting = self._waiting, None
        if waiting and waiting[0] == lines:
            delivery = waiting[1]
        else:
            if waiting:
                waiting[1].connection.close()
            delivery = _Delivery(socket.create_connection(self._address, self._TIMEOUT), text)
        try:
            delivery.complete(self._TIMEOUT)
        except TimeoutError as error:
            if error.errno:  # The system has given the connection up.
                raise
            self._waiting = lines, delivery
            raise UnreachableError(
                f"{self._url} has not read the alerts and closed the connection, so it may be hanging."
            ) from None
        finally:
            if not self._waiting:
                delivery.connection.close()


class _Delivery:
    """Some lines on a connection of their own.

    Syslog has no receipts, and the system of a server that hangs still takes data in. But a server closes a
    connection in good order only when it has read everything: with data unread, the connection is reset.
    """

    def __init__(self, connection: socket.socket, text: bytes) -> None:
        self.connection, self._rest = connection, memoryview(text)
        # To notice a server whose machine has gone. macOS has another name for the delay.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE"):
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 30)

    def complete(self, seconds: float) -> None:
        """After a timeout it may be called again."""
        while self._rest:
            self._rest = self._rest[self.connection.send(self._rest) :]
            if not self._rest:
                self.connection.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + seconds
        # A server that closed before the lines arrived resets the connection only after its own end of file.
        while self.connection.recv(4096) or self._is_connected():
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(0.01)
        if code := self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))

    def _is_connected(self) -> bool:
        with suppress(OSError):
            return bool(self.connection.getpeername())
        return False
