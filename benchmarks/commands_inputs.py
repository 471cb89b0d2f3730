"""Makes what benchmarks/commands.py runs on: synthetic logs from seeds used nowhere else, and a live ledger."""

import gzip
import shutil
import sys
from pathlib import Path

import polars as pl
from detect_logs import FIELDS, repeated

from tocsin_cli.bench.scenario import build_scenario
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_cli.bench.simulation import simulate
from tocsin_detector.data.synthetic import write_site_logs

SEED = 900


def write_zeek(path: Path, flows: pl.DataFrame) -> None:
    rows = flows.select(
        *(name if name in flows.columns else pl.lit("-").alias(name) for name in FIELDS), "label"
    )
    text = "#fields\t" + rows.write_csv(separator="\t", float_precision=6, null_value="-")
    path.write_bytes(gzip.compress(text.encode(), 1) if path.suffix == ".gz" else text.encode())


def as_eve(flows: pl.DataFrame) -> pl.DataFrame:
    def stamp(seconds: pl.Expr) -> pl.Expr:
        return (seconds * 1e6).cast(pl.Datetime("us")).dt.strftime("%Y-%m-%dT%H:%M:%S%.6f+0000")

    end, answered = stamp(pl.col("ts") + pl.col("duration")), pl.col("conn_state") == "SF"
    flags, state = (
        pl.when(answered).then(pl.lit(a)).otherwise(pl.lit(b)) for a, b in (("1b", "02"), ("closed", "new"))
    )
    counts = {"pkts_toserver": "orig_pkts", "pkts_toclient": "resp_pkts"}
    counts |= {"bytes_toserver": "orig_ip_bytes", "bytes_toclient": "resp_ip_bytes"}
    return flows.select(
        timestamp=end,
        flow_id=pl.int_range(pl.len()) + 10**15,
        event_type=pl.lit("flow"),
        src_ip="id.orig_h",
        src_port="id.orig_p",
        dest_ip="id.resp_h",
        dest_port="id.resp_p",
        proto=pl.col("proto").str.to_uppercase(),
        flow=pl.struct(
            **counts, start=stamp(pl.col("ts")), end=end, state=state, reason=pl.lit("timeout"), alerted=False
        ),
        tcp=pl.struct(
            tcp_flags=flags,
            tcp_flags_ts=flags,
            tcp_flags_tc=pl.when(answered).then(flags).otherwise(pl.lit("00")),
        ),
    )


def write_logs(work: Path, count: int) -> None:
    simulate(build_scenario(ScenarioOptions(seed=SEED, attackers=0)), "pooled", work / "run")
    shutil.copy(work / "run/model.safetensors", work)
    paths = write_site_logs(work / "sites", 20, SEED + 1)
    names = next(line for line in paths[0].read_text().splitlines() if line.startswith("#fields")).split()[1:]
    options = {"separator": "\t", "comment_prefix": "#", "has_header": False, "new_columns": names}
    logs = [pl.read_csv(path, null_values="-", **options) for path in paths]
    base = pl.concat([logs[0], *(log.filter(label="Benign") for log in logs[1:])]).sort("ts")
    flows = pl.concat(repeated(base, 2 * count))
    write_zeek(work / "small.log", logs[0].head(2000))
    write_zeek(work / "large.log.gz", flows.head(count))
    flows.head(count).write_ndjson(work / "large.json")
    as_eve(flows.head(count)).write_ndjson(work / "large.eve.json")
    (work / "hours").mkdir()
    for hour, part in enumerate(flows.iter_slices(-(-len(flows) // 16))):
        write_zeek(work / f"hours/{hour:02}.log.gz", part)


def serve_ledger(work: Path) -> None:
    """Three sites and a small model on a real chain. Plays up to each round named on standard input."""
    sys.path.append(str(Path(__file__).parents[1]))
    from tests.support.federation import found
    from tocsin_services.devnet.launch import run_devnet

    with run_devnet(work / "devnet") as devnet:
        lab = found(work / "federation", devnet)
        for line in sys.stdin:
            lab.play(int(line) - lab.start().number + 1)
            lab.settle()
            print(devnet.rpc_url, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "logs":
        write_logs(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        serve_ledger(Path(sys.argv[2]))
