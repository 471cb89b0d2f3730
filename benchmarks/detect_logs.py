"""Writes the model and the synthetic logs that benchmarks/detect.py runs on."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.flows import read_flows
from tocsin_detector.model.file import save_model
from tocsin_detector.model.torch_runner import initial_weights
from tocsin_detector.spec import ModelSpec, TrainingSettings
from tocsin_detector.training.local import train
from tocsin_detector.training.samples import Samples, labelled_samples

# The columns that Zeek writes by default.
FIELDS = """ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes
    conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes
    tunnel_parents""".split()  # noqa: SIM905


def write(path: Path, parts) -> None:
    with path.open("wb") as file:
        file.write(("#separator \\x09\n#path\tconn\n#fields\t" + "\t".join(FIELDS) + "\n").encode())
        for part in parts:
            rows = part.select(name if name in part.columns else pl.lit("-").alias(name) for name in FIELDS)
            file.write(rows.write_csv(separator="\t", include_header=False, float_precision=6).encode())


def repeated(base: pl.DataFrame, flows: int):
    for turn, start in enumerate(range(0, flows, len(base))):
        yield base.head(flows - start).with_columns(pl.col("ts") + turn * 7 * 3600)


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


def main(work: Path, flows: int, peer_flows: int, addresses: int) -> None:
    paths = write_site_logs(work / "sites", 40, seed=0)
    spec = ModelSpec()
    samples = Samples.concatenate([labelled_samples(spec, read_flows(path)) for path in paths[:20]])
    # Pooled training, without the settings that keep federated sites from undoing each other's work.
    settings = TrainingSettings(
        steps=1000, batch_size=256, balance=0, prior_adjustment=0, settled=1, anchor=0
    )
    weights = train(spec, initial_weights(spec, 0), samples, settings, 0)
    save_model(work / "model.safetensors", spec, weights)

    names = next(line for line in paths[0].read_text().splitlines() if line.startswith("#fields")).split(
        "\t"
    )[1:]
    options = {"separator": "\t", "comment_prefix": "#", "has_header": False, "new_columns": names}
    logs = [pl.read_csv(path, **options) for path in paths]
    write(work / "storm.log", repeated(pl.concat(logs).sort("ts"), peer_flows))
    # The attacks of only two of the forty sites: 1.7% of the flows, where the storm has 27%.
    base = pl.concat([*logs[:2], *(log.filter(label="Benign") for log in logs[2:])]).sort("ts")
    write(work / "long.log", repeated(base, flows))
    write(work / "short.log", repeated(base, peer_flows))
    # 240/4 is reserved, so the scanners' addresses are nobody's.
    write(work / "from-many.log", scan(addresses, spread(240), pl.lit("10.0.0.5")))
    write(work / "to-many.log", scan(addresses, pl.lit("240.0.0.1"), spread(10)))
    write(work / "many-many.log", scan(addresses, spread(240), spread(10)))
    write(work / "scan-lines.log", scan(30, pl.lit("SOURCE"), pl.lit("TARGET")))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
