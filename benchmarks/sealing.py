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
from gmpy2 import powmod
from phe import PaillierPrivateKey
from phe.util import mulmod
from pydantic import ValidationError
from rich.console import Console
from rich.table import Table

import tocsin_sealing as sealing
from tocsin_ledger.record.charter import Charter
from tocsin_sealing.openssl import libcrypto
from tocsin_sealing.testing import deal_insecure_key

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
    key: sealing.ThresholdKey,
    key_shares: list[sealing.KeyShare],
    packing: sealing.Packing,
    values: np.ndarray,
) -> dict[str, float]:
    """Every party's work: all keyholders check and share, one aggregator combines, all sites verify."""
    clock, (sites, weights) = Clock(), values.shape
    count = packing.plaintext_count(weights, key.bits)
    cohorts = [range(first, first + COHORT) for first in range(0, sites, COHORT)]
    contexts = [
        sealing.Context(1, bytes(20), 1, bytes(32), sum(1 << member for member in cohort), site)
        for cohort in cohorts
        for site in cohort
    ]
    blobs = []
    for context in contexts:
        sealer = sealing.Sealer(key)
        with clock("prepare"):
            sealer.prepare(count)
        with clock("pack"):
            plaintexts = packing.pack(values[context.sender], key.bits)
        with clock("seal"):
            blobs.append(sealer.seal(plaintexts, context).to_bytes())

    def parse(site: int) -> sealing.SealedUpdate:
        return sealing.SealedUpdate.from_bytes(key, count, blobs[site])

    given: dict[range, dict[int, bytes]] = {cohort: {} for cohort in cohorts}
    for share in key_shares:
        with clock("check"):
            verdicts = sealing.check_updates(key, [(parse(context.sender), context) for context in contexts])
        checked = [update for update in verdicts if update is not None]
        require(len(checked) == sites)
        for cohort in cohorts:
            with clock("share"):
                product = sealing.multiply(key, [checked[site] for site in cohort])
                given[cohort][share.holder] = sealing.give_share(key, share, product).to_bytes()
    openings = []
    for cohort in cohorts:
        with clock("combine"):
            shares = {
                holder: sealing.DecryptionShare.from_bytes(key, count, data)
                for holder, data in given[cohort].items()
            }
            product = sealing.multiply(key, [parse(site) for site in cohort])
            opening, _ = sealing.combine(key, product, shares)
            openings.append(opening.to_bytes())
            packing.unpack(opening.plaintexts, weights, COHORT, key.bits)
    for _ in range(sites):
        with clock("verify"):
            products = [sealing.multiply(key, [parse(site) for site in cohort]) for cohort in cohorts]
            opened = [sealing.Opening.from_bytes(key, count, data) for data in openings]
            sealing.verify_openings(key, zip(products, opened, strict=True))
            sums = [packing.unpack(opening.plaintexts, weights, COHORT, key.bits) for opening in opened]
        require(np.array_equal(sums, values.reshape(-1, COHORT, weights).sum(axis=1)))
    return clock.seconds


def paillier_peers(key: sealing.ThresholdKey, private: PaillierPrivateKey) -> dict[str, float]:
    """Seconds a ciphertext: phe, and Damgård and Jurik's 2-of-3 threshold decryption without its proofs."""
    clock, n, n_squared, delta = Clock(), key.n, key.n_squared, key.delta
    plaintexts = [secrets.randbelow(n // 4) for _ in range(PEER_SAMPLE)]
    with clock("phe_encrypt"):
        ciphertexts = [key.paillier.raw_encrypt(plaintext) for plaintext in plaintexts]
    with clock("phe_add"):
        doubled = [mulmod(c, c, n_squared) for c in ciphertexts]
    with clock("phe_decrypt"):
        decrypted = [private.raw_decrypt(c) for c in doubled]
    require(decrypted == [2 * plaintext for plaintext in plaintexts])

    order = (private.p // 2) * (private.q // 2)
    secret, slope = order * pow(order, -1, n), secrets.randbelow(n * order)
    with clock("textbook_shares"):
        first, second = (
            [powmod(c, 2 * delta * ((secret + slope * x) % (n * order)), n_squared) for c in ciphertexts]
            for x in (1, 2)
        )
    with clock("textbook_combine"):
        unscale = pow(4 * delta**2, -1, n)
        opened = [
            powmod(a, 4 * delta, n_squared) * powmod(b, -2 * delta, n_squared) % n_squared // n * unscale % n
            for a, b in zip(first, second, strict=True)
        ]
    require(opened == plaintexts)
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
    # The peers need the whole private key, which the real ceremony never hands out.
    key, key_shares, private = deal_insecure_key(bits, KEYHOLDERS)
    values = np.random.default_rng(0).integers(-packing.limit, packing.limit + 1, (sites, weights))
    once = Clock()
    with once("tables"):
        sealing.Sealer(key)
    # Ours and theirs take turns, so that a busy machine slows both alike.
    passes = [
        tocsin_round(key, key_shares, packing, values) | paillier_peers(key, private)
        for _ in range(settings.repeats)
    ]
    t = {step: min(one[step] for one in passes) for step in passes[0]}
    job = {"key_bits": bits, "sites": sites, "repeats": 3 * settings.repeats}
    heu = outside_peer(settings.peers, "sf-heu", job | {"plaintexts": packing.pack(values[0], bits)})
    ckks = outside_peer(settings.peers, "tenseal", job | {"values": values[0].tolist()})

    count, cohorts = packing.plaintext_count(weights, bits), sites // COHORT
    steps = {step: t[step] for step in ("prepare", "pack", "seal", "check", "share", "combine", "verify")}
    whole, pack_ms = sum(steps.values()), 1e3 * t["pack"] / sites
    seal_ms, prepare_ms = pack_ms + 1e3 * t["seal"] / sites, 1e3 * t["prepare"] / sites
    share_ms = 1e3 * t["share"] / (KEYHOLDERS * cohorts * count)
    open_ms = key.threshold * share_ms + 1e3 * t["combine"] / (cohorts * count)
    upload = sealing.SealedUpdate.size(key, count) / weights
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
            "one share, a ciphertext",
            "textbook threshold Paillier",
            "ms",
            share_ms,
            1e3 * t["textbook_shares"] / 2,
        ),
        Row(
            "two shares and combining, a ciphertext",
            "textbook threshold Paillier",
            "ms",
            open_ms,
            1e3 * (t["textbook_shares"] + t["textbook_combine"]),
        ),
        Row("upload, a weight", "float32", "bytes", upload, np.dtype(np.float32).itemsize),
        Row("upload, a weight", "phe, a ciphertext a weight", "bytes", upload, 2 * key.width),
    ]
    if "skipped" not in heu:
        peer, theirs = f"HEU {heu['version']} ZPaillier, same packing", pack_ms + 1e3 * heu["seal_seconds"]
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
        "ciphertexts": count,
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
