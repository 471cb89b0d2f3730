"""How quickly the explorer answers on a synthetic history, in CPU time, against Datasette on the same rows.

python benchmarks/explorer.py [--sites 100] [--rounds 1000] [--datasette PATH] [--bundle PATH]
"""

import argparse
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from explorer_history import EventWatch, SyntheticHistory

from tocsin_web.explorer.index import Index
from tocsin_web.explorer.server import serving
from tocsin_web.explorer.source import BundleWatch
from tocsin_web.explorer.tables import TABLES

REPEATS = 5


def fetch(port: int, path: str) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        body = response.read()
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}.")
    return body


def measure(port: int, path: str, expected: str, clock: Callable[[], float]) -> tuple[float, int]:
    """Milliseconds and bytes, after a first request that compiles templates and is checked."""
    body = fetch(port, path)
    if expected.encode() not in body:
        raise RuntimeError(f"{path} does not show {expected}.")
    before = clock()
    for _ in range(REPEATS):
        fetch(port, path)
    return 1000 * (clock() - before) / REPEATS, len(body)


@contextmanager
def datasette(program: str, index: Index) -> Iterator[tuple[int, Callable[[], float]]]:
    """Its port and its CPU clock. It gets the explorer's own tables, indexed, and no facet suggestions."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ledger.db"
        with closing(sqlite3.connect(path)) as database, database:
            for name in ("rounds", "verdicts"):
                columns = TABLES[name].columns
                database.execute(f"create table {name} ({', '.join(map('[{}] numeric'.format, columns))})")
                marks = ", ".join("?" * len(columns))
                database.executemany(f"insert into {name} values ({marks})", TABLES[name].rows(index))
            for column in ("round", "site"):
                database.execute(f"create index by_{column} on verdicts ({column})")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        settings = ["--setting", "suggest_facets", "off", "--setting", "sql_time_limit_ms", "60000"]
        command = [program, "serve", "-i", str(path), "-p", str(port), *settings]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
            try:
                process = psutil.Process(child.pid)
                while not any(each.status == "LISTEN" for each in process.net_connections()):
                    if child.poll() is not None:
                        raise RuntimeError("Datasette did not start.")
                    time.sleep(0.2)
                yield port, lambda: sum(process.cpu_times()[:2])
            finally:
                child.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--datasette", help="The peer's program. Without it there are no ratios.")
    parser.add_argument("--bundle", type=Path, help="Also time the reading of this real bundle.")
    options = parser.parse_args()

    if options.bundle:
        before = time.process_time()
        (real := BundleWatch(options.bundle)).read()
        spent, count = time.process_time() - before, len(real.index.transactions)
        print(f"Bundle: {count:,} transactions read at {1000 * spent / count:.2f} ms each")

    events = SyntheticHistory([f"site-{number}" for number in range(options.sites)], options.rounds).events
    before = time.process_time()
    (watch := EventWatch(events)).read()
    spent, index = time.process_time() - before, watch.index
    print(
        f"Synthetic: {options.sites} sites, {options.rounds:,} rounds, {len(index.transactions):,} transactions"
    )
    print(f"Indexed in {spent:.1f} s; the process holds {psutil.Process().memory_info().rss / 1e6:.0f} MB")

    middle, model = options.rounds // 2, index.history.model
    digest = next(iter(index.history.rounds[1].updates.values())).blob.hash.hex()
    rows = "/ledger/verdicts"
    cases = [
        ("overview", "/", model.hash.hex(), None),
        ("grid", "/verdicts", "site-1<", None),
        ("list of rounds", "/rounds", "committed", "/ledger/rounds?_size=50&_sort_desc=round"),
        ("one round", f"/rounds/{middle}", "site-1<", f"{rows}?round={middle}"),
        ("one site", "/sites/1", "site-1<", f"{rows}?site=1&_size=50&_sort_desc=round"),
        ("one model", f"/models/{model.round}", model.hash.hex(), None),
        (
            "search by hash",
            f"/search?q={digest[:12]}",
            digest,
            f"{rows}?update_hash__startswith={digest[:12]}",
        ),
        ("verdicts as CSV", "/downloads/verdicts.csv", digest, f"{rows}.csv?_stream=on&_size=max"),
        ("report", "/downloads/report.html", model.hash.hex(), None),
    ]
    with ExitStack() as stack:
        port = urlsplit(stack.enter_context(serving(watch))).port or 0
        peer = stack.enter_context(datasette(options.datasette, index)) if options.datasette else None
        print(f"{'':16}{'ms':>8}{'kB':>9}{'peer ms':>9}{'ratio':>7}")
        for name, path, expected, peer_path in cases:
            # This process is the client too, which counts against the explorer.
            ours, size = measure(port, path, expected, time.process_time)
            line = f"{name:16}{ours:8.0f}{size / 1000:9,.0f}"
            if peer and peer_path:
                theirs, _ = measure(peer[0], peer_path, expected, peer[1])
                line += f"{theirs:9.0f}{theirs / ours:7.1f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
