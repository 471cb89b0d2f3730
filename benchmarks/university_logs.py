"""Synthetic Zeek logs of a university: 20,000 hosts, half a million peers, 200 million flows a day."""

import gzip
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

HOSTS, PEERS = 20_000, 500_000
FLOWS_A_SECOND = 200e6 / 86_400
START = 1_700_000_000
OTHER_LOGS = ("dns", "http", "ssl", "x509", "files", "weird", "notice", "dhcp", "ntp", "ssh")
_AT_ONCE = 250_000


def _address(first: int, numbers: np.ndarray) -> pl.Expr:
    n = pl.lit(pl.Series(numbers))
    return pl.format(f"{first}.{{}}.{{}}.{{}}", n // 62_500, n // 250 % 250, n % 250 + 1)


def _flows(start: float, count: int, labelled: bool) -> pl.DataFrame:
    """Of a hundred flows, two are scans, and the rest are look-ups and browsing. Ten hosts call home."""
    random = np.random.default_rng(int(start))
    lot, host = random.random(count), (HOSTS * random.random(count) ** 2).astype(int)
    scan, beacon, lookup = lot < 0.02, lot > 0.9999, (lot > 0.6) & (lot <= 0.9999)
    host = np.select([scan, beacon], [host % 20, 100 + host % 10], host)
    peer = np.select(
        [beacon, lookup], [PEERS, 0], (PEERS * random.random(count) ** np.where(scan, 1, 5)).astype(int)
    )
    out, back = (
        np.where(scan | lookup, ~scan | side, random.integers(5, 40, count)) for side in (True, False)
    )
    sent, received = (np.where(beacon, 90, random.integers(60, most, count)) for most in (200, 1400))

    def by_kind(of_scan: str, of_lookup: str, of_rest: str) -> pl.Series:
        return pl.Series([of_rest, of_scan, of_lookup]).gather(scan + 2 * lookup)

    columns = {
        "ts": start + np.arange(count) / FLOWS_A_SECOND,
        "uid": pl.format("C{}", pl.lit(pl.Series(random.integers(2**56, size=count)))),
        "id.orig_h": _address(10, host),
        "id.orig_p": random.integers(32768, 61000, count),
        # 240/4 is reserved, so these addresses are nobody's.
        "id.resp_h": _address(240, peer),
        "id.resp_p": np.select([scan, beacon, lookup], [23, 4443, 53], 443),
        "proto": by_kind("tcp", "udp", "tcp"),
        "service": by_kind("-", "dns", "ssl"),
        "duration": random.exponential(2, count) * ~scan,
        "orig_bytes": out * (sent - 52) * ~scan,
        "resp_bytes": back * (received - 52),
        "conn_state": by_kind("S0", "SF", "SF"),
        **dict.fromkeys(("local_orig", "local_resp"), pl.lit("-")),
        "missed_bytes": 0,
        "history": by_kind("S", "Dd", "ShADadFf"),
        "orig_pkts": out,
        "orig_ip_bytes": out * np.where(scan, 52, sent),
        "resp_pkts": back,
        "resp_ip_bytes": back * received,
        "tunnel_parents": pl.lit("-"),
    }
    if labelled:
        columns["label"] = pl.Series(["benign", "scan", "beacon"]).gather(scan + 2 * beacon)
    return pl.select(
        **{name: pl.Series(c) if isinstance(c, np.ndarray) else c for name, c in columns.items()}
    )


def log_text(start: float, flows: int, *, header: bool = True, labelled: bool = False) -> Iterator[bytes]:
    for done in range(0, flows, _AT_ONCE):
        table = _flows(start + done / FLOWS_A_SECOND, min(_AT_ONCE, flows - done), labelled)
        if header and not done:
            yield ("#separator \\x09\n#path\tconn\n#fields\t" + "\t".join(table.columns) + "\n").encode()
        yield table.write_csv(separator="\t", include_header=False, float_precision=6).encode()


def write_archive(folder: Path, hours: int, flows: int) -> None:
    """The compressed logs of the hours before START, each cut to its first `flows`."""
    for hour in range(hours):
        start, day = START - 3600 * (hours - hour), folder / f"day-{hour // 24:02}"
        day.mkdir(parents=True, exist_ok=True)
        texts = {"conn": b"".join(log_text(start, flows))}
        for name in OTHER_LOGS:
            texts[name] = f"#separator \\x09\n#path\t{name}\n#fields\tts\tuid\n{start}\tC1\n".encode()
        for name, text in texts.items():
            (path := day / f"{name}.{hour % 24:02}.log.gz").write_bytes(gzip.compress(text, 1))
            os.utime(path, (start + 3600, start + 3600))
