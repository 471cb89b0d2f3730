"""The cost of sealing against its peers, in CPU time, in one run. Every timed result is also checked."""

import argparse
import json
import math
import os
import secrets
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from phe import PaillierPrivateKey
from phe.util import mulmod
from pydantic import ValidationError
from rich.console import Console
from rich.table import Table

import tocsin_sealing as sealing
from tocsin_ledger.record.charter import Charter
from tocsin_sealing.openssl import libcrypto
from tocsin_sealing.plan import plaintexts_for

COHORT = 3
KEYHOLDERS = 3
PEER_SAMPLE = 40


class Clock:
    """CPU seconds by step, summed over one pass."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, step: str) -> Iterator[None]:
        start = time.process_time()
        yield
        self.seconds[step] += time.process_time() - start


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    unit: str
    tocsin: float
    theirs: float


def require(correct: bool) -> None:
    if not correct:
        raise RuntimeError("A timed computation gave the wrong result.")


def tocsin_round(
    keys: list[sealing.PrivateKey], packing: sealing.Packing, values: np.ndarray, number: int
) -> tuple[dict[str, float], int]:
    """Every party's work, and the bytes of an update. All keyholders check and total, and one aggregator opens.
    The aggregator and the keyholders then check every total, and all sites read the sums."""
    clock, (sites, weights) = Clock(), values.shape
    count = packing.plaintext_count(weights, sealing.SCALAR_BITS)
    public = tuple(key.public for key in keys)
    rosters = [((1 << COHORT) - 1) << first for first in range(0, sites, COHORT)]
    plans = [sealing.CohortPlan(1, bytes(20), number, bytes(32), roster, public, count) for roster in rosters]
    blobs = []
    for site in range(sites):
        plan, sealer = plans[site // COHORT], sealing.Sealer()
        with clock("prepare"):
            # A site also keeps masks for the keyholder that gets a seed, but uses those in a later round.
            sealer.prepare([public[holder] for holder in plan.holders if holder not in plan.seeded], count)
        with clock("pack"):
            scalars = packing.pack(values[site], sealing.SCALAR_BITS)
        with clock("seal"):
            blobs.append(sealer.seal(plan, site, scalars).to_bytes())

    def parse() -> list[sealing.SealedUpdate]:
        return [sealing.SealedUpdate.from_bytes(plans[s // COHORT], s, blob) for s, blob in enumerate(blobs)]

    given: list[dict[int, bytes]] = [{} for _ in plans]
    for holder, key in enumerate(keys):
        with clock("check"):
            checked = sealing.check_updates(parse(), [holder])
        for plan, totals in zip(plans, given, strict=True):
            with clock("total"):
                total = sealing.give_total(key, holder, [checked[site] for site in plan.sites])
                totals[holder] = total.to_bytes() if total else b""

    def totals_of(cohort: int) -> dict[int, sealing.Total]:
        return {
            holder: sealing.Total.from_bytes(plans[cohort], data) for holder, data in given[cohort].items()
        }

    with clock("open"):
        updates = parse()
        cohorts = [[updates[site] for site in plan.sites] for plan in plans]
        opened = [
            sealing.open_sum(plans[i], totals_of(i), sealing.add_points(u.commitments[0] for u in cohort))
            for i, cohort in enumerate(cohorts)
        ]
    for _ in range(1 + len(keys)):
        with clock("blame"):
            claims = [(h, total, c) for i, c in enumerate(cohorts) for h, total in totals_of(i).items()]
            require(all(sealing.totals_hold(claims)))
    for _ in range(sites):
        with clock("read"):
            sums = [packing.read(each[:-1], weights, COHORT, sealing.SCALAR_BITS) for each in opened]
        require(np.array_equal(sums, values.reshape(-1, COHORT, weights).sum(axis=1)))
    return clock.seconds, len(blobs[0])


def phe_seconds(private: PaillierPrivateKey) -> dict[str, float]:
    """For one ciphertext."""
    clock, key = Clock(), private.public_key
    plaintexts = [secrets.randbelow(key.n // 4) for _ in range(PEER_SAMPLE)]
    with clock("phe_encrypt"):
        ciphertexts = [key.raw_encrypt(plaintext) for plaintext in plaintexts]
    with clock("phe_add"):
        doubled = [mulmod(c, c, key.nsquare) for c in ciphertexts]
    with clock("phe_decrypt"):
        decrypted = [private.raw_decrypt(c) for c in doubled]
    require(decrypted == [2 * plaintext for plaintext in plaintexts])
    return {step: seconds / PEER_SAMPLE for step, seconds in clock.seconds.items()}


def outside_peer(python: str | None, package: str, job: dict[str, Any]) -> dict[str, Any]:
    if python is None or shutil.which(python) is None:
        return {"skipped": "--peers names no Python; see benchmarks/peers.txt"}
    command = [python, "-P", str(Path(__file__).with_name("sealing_peers.py")), package]
    done = subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True)
    return dict(json.loads(done.stdout.splitlines()[-1]))


def measure(settings: argparse.Namespace) -> dict[str, Any]:
    sites, weights, bits = settings.sites, settings.weights, settings.key_bits
    charter = Charter(model={}, training={}, weight_count=weights, slot_bits=settings.slot_bits)
    packing = charter.packing_for([(1 << COHORT) - 1])
    values = np.random.default_rng(0).integers(-packing.limit, packing.limit + 1, (sites, weights))
    count, once = packing.plaintext_count(weights, sealing.SCALAR_BITS), Clock()
    with once("keys"):
        keys = [sealing.PrivateKey.generate(bits) for _ in range(KEYHOLDERS)]
    with once("tables"):
        sealing.Sealer().prepare([key.public for key in keys], 0)
    passes = []
    # Ours and theirs take turns, so that a busy machine slows both alike.
    for number in range(settings.repeats):
        seconds, update_bytes = tocsin_round(keys, packing, values, number)
        passes.append(seconds | phe_seconds(keys[0].paillier))
    t = {step: min(one[step] for one in passes) for step in passes[0]}
    job = {"key_bits": bits, "sites": sites, "repeats": 3 * settings.repeats}
    heu = outside_peer(settings.peers, "sf-heu", job | {"plaintexts": packing.pack(values[0], bits)})
    ckks = outside_peer(settings.peers, "tenseal", job | {"values": values[0].tolist()})

    steps = {step: seconds for step, seconds in t.items() if not step.startswith("phe_")}
    whole, pack_ms = sum(steps.values()), 1e3 * t["pack"] / sites
    seal_ms, prepare_ms = pack_ms + 1e3 * t["seal"] / sites, 1e3 * t["prepare"] / sites
    upload = update_bytes / weights
    # Each site encrypts; with one key shared by all, each site also decrypts.
    per_site, wide = t["phe_encrypt"] + t["phe_add"], math.ceil(weights / ((bits - 1) // 16))
    rows = [
        Row(
            "round",
            "phe, a ciphertext a weight (extrapolated)",
            "s",
            whole,
            weights * (sites * per_site + t["phe_decrypt"]),
        ),
        Row(
            "round",
            "phe, 16-bit slots, shared key (extrapolated)",
            "s",
            whole,
            wide * sites * (per_site + t["phe_decrypt"]),
        ),
        Row(
            "round",
            "phe, Tocsin's slots, shared key (extrapolated)",
            "s",
            whole,
            packing.plaintext_count(weights, bits) * sites * (per_site + t["phe_decrypt"]),
        ),
        Row("upload, a weight", "float32", "bytes", upload, np.dtype(np.float32).itemsize),
        Row("upload, a weight", "phe, a ciphertext a weight", "bytes", upload, 2 * bits // 8),
    ]
    if "skipped" not in heu:
        peer, theirs = (
            f"HEU {heu['version']} ZPaillier, same slots, one key",
            pack_ms + 1e3 * heu["seal_seconds"],
        )
        rows += [
            Row("sealing, masks ready", peer, "ms", seal_ms, theirs),
            Row("sealing, masks counted", peer, "ms", seal_ms + prepare_ms, theirs),
        ]
    if "skipped" not in ckks:
        peer = f"TenSEAL {ckks['version']} CKKS, shared key"
        rows += [
            Row("round", peer, "s", whole, ckks["round_seconds"]),
            Row("sealing, masks ready", peer, "ms", seal_ms, 1e3 * ckks["seal_seconds"]),
            Row("upload, a weight", peer, "bytes", upload, ckks["update_bytes"] / weights),
        ]
    return {
        "settings": {
            "sites": sites,
            "weights": weights,
            "key_bits": bits,
            "slot_bits": charter.slot_bits,
            "powers": "OpenSSL" if libcrypto() else "GMP",
        },
        "scalars": count,
        "ciphertexts": (KEYHOLDERS - KEYHOLDERS // 2) * plaintexts_for(count, keys[0].public)
        + KEYHOLDERS // 2,
        "key_seconds": once.seconds["keys"] / KEYHOLDERS,
        "round_seconds": steps,
        "table_seconds": once.seconds["tables"],
        "rows": [
            asdict(row) | {"ratio": row.theirs / row.tocsin} for row in sorted(rows, key=lambda row: row.work)
        ],
        "skipped": {
            name: peer["skipped"] for name, peer in (("HEU", heu), ("TenSEAL", ckks)) if "skipped" in peer
        },
    }


def show(report: dict[str, Any]) -> None:
    table = Table(
        "Work", "Peer", "Tocsin", "Theirs", "Ratio", title="CPU time and size; above 1, Tocsin wins"
    )
    for row in report["rows"]:
        ours, theirs = (f"{row[side]:,.2f} {row['unit']}" for side in ("tocsin", "theirs"))
        table.add_row(row["work"], row["peer"], ours, theirs, f"{row['ratio']:.2f}")
    console = Console(markup=False, highlight=False)
    console.print(table)
    console.print(", ".join(f"{name} {value}" for name, value in report["settings"].items()))
    console.print("A round:", ", ".join(f"{step} {s:.2f} s" for step, s in report["round_seconds"].items()))
    console.print(
        f"Extrapolated rows scale the time of {PEER_SAMPLE} ciphertexts. No peer makes or checks proofs."
    )
    for name, reason in report["skipped"].items():
        console.print(f"Skipped {name}: {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=12)
    parser.add_argument("--weights", type=int, default=5162)
    parser.add_argument("--slot-bits", type=int, default=Charter.model_fields["slot_bits"].default)
    parser.add_argument("--key-bits", type=int, default=2048, choices=sealing.KEY_SIZES)
    parser.add_argument("--repeats", type=int, default=3, help="each step's fastest pass counts")
    parser.add_argument(
        "--peers", default=os.environ.get("TOCSIN_PEERS"), help="the Python that has peers.txt"
    )
    parser.add_argument("--json", action="store_true")
    settings = parser.parse_args()
    if min(settings.sites, settings.weights, settings.repeats) < 1 or settings.sites % COHORT:
        parser.error(f"counts must be positive, and --sites a multiple of {COHORT}")
    try:
        report = measure(settings)
    except sealing.SealingError as error:
        parser.error(str(error))
    except ValidationError as error:
        parser.error("; ".join(" ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors()))
    if settings.json:
        print(json.dumps(report, indent=2))
    else:
        show(report)


if __name__ == "__main__":
    main()
