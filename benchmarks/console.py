"""How quickly the console answers with a million synthetic alerts, in CPU time and on the clock.

python benchmarks/console.py [--alerts 1000000] [--hosts 20000]

The starter raises real alerts on synthetic logs. Some thousands of copies, with other ids, hosts and times, go in as
a detector's do, and SQL multiplies those. A tenth of all alerts are one host's.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path

from tocsin_detector.alerts.formats import eve
from tocsin_detector.casebook.casebook import Casebook
from tocsin_detector.casebook.database import transaction
from tocsin_detector.casebook.risk import rank_hosts
from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.detector import Detector
from tocsin_detector.flows import read_flows
from tocsin_detector.live.reloader import PolicyFiles, Reloader
from tocsin_detector.starter import STARTER
from tocsin_system.http import listen
from tocsin_web.console.desk import Desk
from tocsin_web.console.server import LOOPBACK, serving_console

SEEDS, REPEATS, VERDICTS, DAYS = 5000, 7, 200, 90
BUSIEST = "10.0.0.1"
START = 1_700_000_000


def seed_lines(folder: Path, count: int, hosts: int) -> list[str]:
    (log,), rng, lines = write_site_logs(folder, 1, 0), random.Random(0), []
    alerts = Detector.load().alerts(read_flows(log))
    longest = max(alerts, key=lambda alert: alert.count)
    for number in range(count):
        alert, other = rng.choice(alerts) if number else longest, rng.randrange(hosts)
        own = alert.lead.dst_addr if alert.direction == "inbound" else alert.lead.src_addr
        host = f"10.1.{other // 256}.{other % 256}" if number % 10 else BUSIEST
        event = json.loads(eve(alert).replace(f'"{own}"', f'"{host}"'))
        end = datetime.fromtimestamp(START + rng.uniform(0, DAYS * 86_400), UTC).isoformat()
        event["tocsin"] |= {"alert_id": str(uuid.UUID(int=rng.getrandbits(128))), "end": end}
        lines.append(json.dumps(event))
    return lines


def multiply(book: Casebook, seeds: int, alerts: int, hosts: int) -> None:
    """The busiest host's copies stay alike, so that dismissing one silences thousands."""
    with transaction(book.path, writing=True) as connection:
        connection.execute("PRAGMA cache_size = -500000")
        for made in range(seeds, alerts, seeds):
            values = {"made": made, "count": min(seeds, alerts - made), "hosts": hosts, "busiest": BUSIEST}
            connection.execute(
                """INSERT INTO alerts SELECT number + :made, lower(hex(randomblob(16))),
                    iif(host = :busiest, host, format('10.1.%d.%d', (number + :made) % :hosts / 256,
                        (number + :made) % :hosts % 256)),
                    state, category, points, last + :made / 1000.0, flows,
                    iif(host = :busiest, likeness, random()), stored
                FROM alerts WHERE number <= :count""",
                values,
            )
            connection.execute(
                "INSERT INTO events SELECT number + :made, line FROM events WHERE number <= :count", values
            )
        rank_hosts(connection, [host for (host,) in connection.execute("SELECT DISTINCT host FROM tallies")])


def timed(action: Callable[[], object]) -> tuple[float, float]:
    cpu, clock = time.process_time(), time.perf_counter()
    action()
    return 1000 * (time.process_time() - cpu), 1000 * (time.perf_counter() - clock)


def measure(folder: Path, alerts: int, hosts: int) -> dict[str, object]:
    book, lines = Casebook(folder / "casebook.sqlite"), seed_lines(folder, min(SEEDS, alerts), hosts)
    writing, _ = timed(lambda: book.write(lines))
    multiply(book, len(lines), alerts, hosts)
    ids = [json.loads(line)["tocsin"]["alert_id"] for line in lines]
    for number, name in enumerate([name for number, name in enumerate(ids) if number % 10][1 : VERDICTS + 1]):
        book.judge(name, "benign" if number % 2 else "attack")
    with transaction(book.path) as connection:
        stored, ranked = connection.execute(
            "SELECT count(*), (SELECT count(*) FROM hosts) FROM alerts"
        ).fetchone()
    desk = Desk(book, Reloader(PolicyFiles(STARTER), None, None, print), None, print)
    with listen(LOOPBACK, 0, "the console") as listener, serving_console(listener, desk) as (_, token):

        def ask(path: str, form: str | None = None, expected: str = "") -> str:
            headers = {
                "Authorization": f"Bearer {token}",
                "Content-Type": "application/x-www-form-urlencoded",
            }
            with closing(HTTPConnection(*listener.getsockname())) as link:
                link.request("POST" if form else "GET", path, form, headers)
                answer = link.getresponse()
                if answer.status >= 400 or expected not in answer.read().decode():
                    raise RuntimeError(f"{path} answered {answer.status}, or lacks {expected!r}.")
                return answer.getheader("Location", "")

        root, middle = ask("/").rstrip("/"), f"before={START + DAYS * 43_200}"
        pages = {
            "hosts": ("/", "Next"),
            "the last hosts": (f"/?skip={max(ranked - 50, 0)}", "10.1."),
            "a search": ("/?q=10.1.", "10.1."),
            "the busiest host": (f"/hosts/{BUSIEST}", "Earlier"),
            "its middle page": (f"/hosts/{BUSIEST}?{middle}", "Earlier"),
            "open alerts": ("/alerts", "Earlier"),
            "their middle page": (f"/alerts?{middle}", "Earlier"),
            "dismissed alerts": ("/alerts?state=dismissed", "Undo"),
            "an alert": (f"/alerts/{ids[0]}", "Flows over time"),
            "the scorecard": ("/scorecard", "the starter"),
        }
        times = {
            name: [timed(lambda: ask(root + path, None, expected)) for _ in range(REPEATS)]  # noqa: B023
            for name, (path, expected) in pages.items()
        }
        like = book.judge(ids[0], "benign").others
        book.judge(ids[0], None)
        for name, alert in {
            "a dismissal": ids[1],
            f"a dismissal that silences {like:,} alerts": ids[0],
        }.items():
            times[name] = []
            for _ in range(REPEATS):
                times[name].append(timed(lambda: ask(f"{root}/alerts/{alert}", "verdict=dismiss")))  # noqa: B023
                book.judge(alert, None)
    return {
        "alerts": stored,
        "hosts": ranked,
        "bytes_an_alert": book.path.stat().st_size // stored,
        "alerts_stored_a_cpu_second": round(1000 * len(lines) / writing),
        "milliseconds": {
            name: {
                "median_cpu": round(statistics.median(cpu for cpu, _ in each), 1),
                "slowest_cpu": round(max(cpu for cpu, _ in each), 1),
                "median_clock": round(statistics.median(clock for _, clock in each), 1),
            }
            for name, each in times.items()
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alerts", type=int, default=1_000_000)
    parser.add_argument("--hosts", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tocsin-bench-") as folder:
        print(json.dumps(measure(Path(folder), options.alerts, options.hosts), indent=2))


if __name__ == "__main__":
    main()
