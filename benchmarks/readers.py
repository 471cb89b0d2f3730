"""Reading speed on a synthetic Zeek log, against pandas in the same run, and with 1,000 label ranges.

Tocsin checks every value and builds the flow schema; pandas only parses. Times are CPU time.
"""

import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from tocsin_detector.flows import InputSettings, LabelSettings, iter_flows

FLOWS = 1_000_000
RANGES = 1000
FIELDS = """ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes
    conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes
    tunnel_parents"""
KINDS = [("tcp", "ssl", "SF", "ShADadFf"), ("tcp", "-", "S0", "S"), ("udp", "dns", "SF", "Dd")]


def write_log(path: Path) -> None:
    rng = random.Random(0)
    with path.open("w") as log:
        log.write("\t".join(["#fields", *FIELDS.split()]) + "\n")
        for index in range(FLOWS):
            protocol, service, state, history = rng.choice(KINDS)
            sent, received = rng.randrange(1, 40), rng.randrange(40)
            log.write(
                f"{1.7e9 + index / 97:.6f}\tC{rng.getrandbits(68):x}\t10.0.{rng.randrange(4)}.{index % 250}\t"
                f"{rng.randrange(1024, 65536)}\t198.18.{rng.randrange(256)}.{rng.randrange(256)}\t443\t"
                f"{protocol}\t{service}\t{rng.random():.6f}\t{sent * 60}\t{received * 900}\t{state}\tT\tF\t0\t"
                f"{history}\t{sent}\t{sent * 100}\t{received}\t{received * 940}\t-\n"
            )


def with_tocsin(path: Path) -> int:
    return sum(batch.flows for batch in iter_flows(path))


def write_ranges(path: Path) -> None:
    """Hosts and networks, with and without a peer, ports and times, so that most flows match some range."""
    rng = random.Random(1)
    with path.open("w") as sheet:
        sheet.write("address,peer,port,start,end,label\n")
        for index in range(RANGES):
            address = f"10.0.{rng.randrange(4)}.{rng.randrange(250)}/{rng.choice([32, 32, 28, 24])}"
            peer = rng.choice(["", f"198.18.{rng.randrange(256)}.0/24"])
            start = 1_700_000_000 + rng.randrange(10_000)
            period = rng.choice([",", f"{start},{start + 600}"])
            sheet.write(
                f"{address},{peer},{rng.choice(['', '443', '1-1023', '22'])},{period},kind{index % 20}\n"
            )


def with_ranges(path: Path) -> int:
    settings = InputSettings(labels=LabelSettings(ranges=path.with_name("ranges.csv")))
    return sum(batch.flows for batch in iter_flows(path, settings))


def with_pandas(path: Path) -> int:
    chunks = pd.read_csv(path, sep="\t", names=FIELDS.split(), skiprows=1, na_values="-", chunksize=60_000)
    return sum(len(chunk) for chunk in chunks)


def rate(read: Callable[[Path], int], path: Path) -> float:
    start = time.process_time()
    return read(path) / (time.process_time() - start)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "conn.log"
        write_log(path)
        write_ranges(path.with_name("ranges.csv"))
        rounds = [[rate(read, path) for read in (with_tocsin, with_pandas, with_ranges)] for _ in range(3)]
    ours, peer, labelled = map(max, zip(*rounds, strict=True))
    print(f"tocsin {ours:,.0f} flows/s a core, pandas {peer:,.0f}, ratio {ours / peer:.2f}")
    print(
        f"with {RANGES:,} label ranges {labelled:,.0f} flows/s, {ours / labelled:.2f} times the time without"
    )


if __name__ == "__main__":
    main()
