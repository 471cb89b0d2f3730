"""Writes the logs that the benchmarks of `detect` run on."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.evaluation.networks import read_index
from tocsin_detector.features.home_network import AddressColumns
from tocsin_detector.features.keying import Keyer

# The columns that Zeek writes by default.
FIELDS = """ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes
    conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes
    tunnel_parents""".split()  # noqa: SIM905
STATES = {
    "attempt": ("S0", "S"),
    "rejected": ("REJ", "Sr"),
    "established": ("S1", "ShADad"),
    "closed": ("SF", "ShADadFf"),
    "reset": ("RSTO", "ShADadR"),
    "one_way": ("S0", "D"),
    "two_way": ("SF", "Dd"),
}


def lines(part: pl.DataFrame) -> bytes:
    rows = part.select(name if name in part.columns else pl.lit("-").alias(name) for name in FIELDS)
    return rows.write_csv(separator="\t", include_header=False, float_precision=6).encode()


def write(path: Path, parts) -> None:
    with path.open("wb") as file:
        file.write(("#separator \\x09\n#path\tconn\n#fields\t" + "\t".join(FIELDS) + "\n").encode())
        file.writelines(map(lines, parts))


def repeated(base: pl.DataFrame, flows: int):
    span = base["ts"].max() - base["ts"].min()
    for turn, start in enumerate(range(0, flows, len(base))):
        yield base.head(flows - start).with_columns(pl.col("ts") + turn * span)


def scan(count: int, source: pl.Expr, target: pl.Expr) -> list[pl.DataFrame]:
    fixed = {"proto": "tcp", "conn_state": "S0", "history": "S", "id.orig_p": 45_000, "duration": 0}
    fixed |= {"orig_pkts": 1, "orig_ip_bytes": 52, "resp_pkts": 0, "resp_ip_bytes": 0}
    n = pl.col("n")
    return [
        pl.DataFrame({"n": np.arange(count)}).with_columns(
            *(pl.lit(value).alias(name) for name, value in fixed.items()),
            source.alias("id.orig_h"),
            target.alias("id.resp_h"),
            (1024 + n % 9000).alias("id.resp_p"),
            ts=1.7e9 + n / 1000,
            uid=pl.format("C{}", n),
        )
    ]


def spread(first_octet: int) -> pl.Expr:
    n = pl.col("n")
    return pl.format(f"{first_octet}.{{}}.{{}}.{{}}", n // 65536 % 256, n // 256 % 256, n % 256)


def real(index: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The TCP and UDP flows of the captures' first days, side by side: those with no attack in them, and all."""
    calm, rest = [], []
    for number, capture in enumerate(read_index(index)):
        table = capture.read().table.filter(
            pl.col("transport").is_in(["tcp", "udp"]), pl.col("src_packets") > 0
        )
        table = table.with_columns(pl.col("time") - pl.col("time").min()).filter(pl.col("time") < 86_400)
        home = Keyer()
        home.keyed(table)
        addresses = AddressColumns(table["src_addr"], table["dst_addr"])
        own = addresses.among(home.home).sort()
        moved = {address: f"10.{number}.{n // 250}.{n % 250 + 1}" for n, address in enumerate(own)}
        state = pl.col("state").cast(pl.String)
        (calm if (table["label"] == "benign").all() else rest).append(
            table.select(
                pl.col("src_addr").replace(moved).alias("id.orig_h"),
                pl.col("dst_addr").replace(moved).alias("id.resp_h"),
                pl.col("src_port").alias("id.orig_p"),
                pl.col("dst_port").alias("id.resp_p"),
                pl.col("duration").fill_null(0),
                ts=pl.col("time") + 1.7e9,
                uid=pl.format(f"C{number}x{{}}", pl.int_range(pl.len())),
                proto=pl.col("transport").cast(pl.String),
                conn_state=state.replace_strict(
                    {ours: zeek[0] for ours, zeek in STATES.items()}, default="OTH"
                ),
                history=state.replace_strict({ours: zeek[1] for ours, zeek in STATES.items()}, default="D"),
                orig_pkts="src_packets",
                orig_ip_bytes="src_bytes",
                resp_pkts="dst_packets",
                resp_ip_bytes="dst_bytes",
            )
        )
    return pl.concat(calm).sort("ts"), pl.concat(calm + rest).sort("ts")


def synthetic(work: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    paths = write_site_logs(work / "sites", 40, seed=0)
    names = next(line for line in paths[0].read_text().splitlines() if line.startswith("#fields")).split(
        "\t"
    )[1:]
    options = {"separator": "\t", "comment_prefix": "#", "has_header": False, "new_columns": names}
    logs = [pl.read_csv(path, **options) for path in paths]
    storm = pl.concat(logs).sort("ts")
    # The attacks of only two of the forty sites: 1.7% of the flows, where the storm has 27%.
    base = pl.concat([*logs[:2], *(log.filter(label="Benign") for log in logs[2:])]).sort("ts")
    return base, storm


def university(base: pl.DataFrame, flows: int, hosts: int = 20_000) -> pl.DataFrame:
    """A hundred replays of `base` at once, each from another place in it. Each replay hands each of its
    conversations to one of the hosts. The times are left to the caller."""
    n = np.arange(flows)
    replay = n % 100
    table = base[(replay * (len(base) // 100) + n // 100) % len(base)].with_columns(replay=replay)

    def moved(name: str, other: str) -> pl.Expr:
        host = pl.struct(name, other, "replay").hash() % hosts
        inside = pl.format("10.200.{}.{}", host // 250, host % 250 + 1)
        return pl.when(pl.col(name).str.starts_with("10.")).then(inside).otherwise(name).alias(name)

    return table.with_columns(moved("id.orig_h", "id.resp_h"), moved("id.resp_h", "id.orig_h"))


def main(work: Path, flows: int, peer_flows: int, addresses: int, index: Path | None) -> None:
    base, storm = real(index) if index else synthetic(work)
    write(work / "storm.log", repeated(storm, peer_flows))
    write(work / "long.log", repeated(base, flows))
    write(work / "short.log", repeated(base, peer_flows))
    # 240/4 is reserved, so the scanners' addresses are nobody's.
    write(work / "from-many.log", scan(addresses, spread(240), pl.lit("10.0.0.5")))
    write(work / "to-many.log", scan(addresses, pl.lit("240.0.0.1"), spread(10)))
    write(work / "many-many.log", scan(addresses, spread(240), spread(10)))
    write(work / "scan-lines.log", scan(30, pl.lit("SOURCE"), pl.lit("TARGET")))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:5]), Path(sys.argv[5]) if sys.argv[5:] else None)
