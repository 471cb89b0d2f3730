import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.detector.traffic import flows_of, probe, received
from tocsin_detector.alerts.formats import FORMATS
from tocsin_detector.alerts.sinks import AlertFile, Syslog, UnreachableError
from tocsin_detector.live import runner as runner_module
from tocsin_detector.live.reloader import PolicyFiles, Reloader
from tocsin_detector.live.runner import Runner
from tocsin_detector.starter import STARTER

LINES = [f"alert {number}" for number in range(50)]


def listening(port=0):
    server = socket.create_server(("127.0.0.1", port))
    server.settimeout(30)
    return server


def sink_for(server):
    return Syslog(f"tcp://127.0.0.1:{server.getsockname()[1]}")


def sent_again(sink, server, lines):
    with ThreadPoolExecutor() as threads:
        got = threads.submit(received, server)
        for _ in range(100):
            try:
                sink.write(lines)
                break
            except UnreachableError:
                continue
        else:
            pytest.fail("the lines were never confirmed")
    return [line.split(" - - ")[1] for line in got.result()]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(Syslog, "_TIMEOUT", 0.1)


@pytest.mark.parametrize("accepted", [False, True])
def test_a_syslog_server_that_hangs_and_restarts_gets_every_alert(accepted):
    with listening() as server:
        sink, port = sink_for(server), server.getsockname()[1]
        with pytest.raises(UnreachableError, match="hanging"):
            sink.write(LINES)
        if accepted:
            with server.accept()[0] as connection:
                connection.recv(100)
    with listening(port) as server:
        assert sent_again(sink, server, LINES) == LINES


@pytest.mark.parametrize("lines", [LINES, ["x" * 10_000] * 1500], ids=["few", "more than the buffers hold"])
def test_a_syslog_server_that_wakes_up_gets_each_alert_once(lines):
    with listening() as server:
        sink = sink_for(server)
        for _ in range(2):
            with pytest.raises(UnreachableError):
                sink.write(lines)
        assert sent_again(sink, server, lines) == lines
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_syslog_server_that_closes_at_once_has_taken_nothing(monkeypatch):
    connect = socket.create_connection

    def turned_away(*arguments):
        connection = connect(*arguments)
        server.accept()[0].close()
        return connection

    monkeypatch.setattr(socket, "create_connection", turned_away)
    with listening() as server, pytest.raises(UnreachableError):
        sink_for(server).write(LINES)


def test_live_input_waits_for_a_syslog_server(monkeypatch):
    monkeypatch.setattr(runner_module, "_RETRY_SECONDS", 0)
    with listening() as server, ThreadPoolExecutor() as threads:
        got, reloader = [], Reloader(PolicyFiles(STARTER), -100, None, print)
        runner = Runner(
            reloader.stream,
            FORMATS["cef"],
            sink_for(server),
            reloader,
            lambda _: got.append(threads.submit(received, server)),
        )
        runner.read(iter([flows_of(probe())]), live=True)
        assert ["src=198.18.0.1" in line for line in got[0].result()] == [True]


def test_no_other_user_can_read_an_alert_file(tmp_path):
    path, umask = tmp_path / "alerts", os.umask(0)
    try:
        sink = AlertFile(path, None)
        path.rename(tmp_path / "rotated")
        sink.write(LINES)
    finally:
        os.umask(umask)
    assert {each.stat().st_mode & 0o777 for each in tmp_path.iterdir()} == {0o600}
    path.chmod(0o644)
    sink.write(LINES)
    assert path.stat().st_mode & 0o777 == 0o640


def test_an_alert_never_continues_half_a_line(tmp_path):
    (path := tmp_path / "alerts").write_text('{"cut": ')
    AlertFile(path, None).write(["whole"])
    assert path.read_text().splitlines()[1:] == ["whole"]
