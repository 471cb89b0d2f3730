"""Reading speed on a synthetic Zeek log, against pandas in the same run.

Tocsin checks every value and builds the flow schema; pandas only parses. Times are CPU time.
"""

import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from tocsin_detector.flows import iter_flows

FLOWS = 1_000_000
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
        ours, peer = (max(rate(read, path) for _ in range(3)) for read in (with_tocsin, with_pandas))
    print(f"tocsin {ours:,.0f} flows/s a core, pandas {peer:,.0f}, ratio {ours / peer:.2f}")


if __name__ == "__main__":
    main()
