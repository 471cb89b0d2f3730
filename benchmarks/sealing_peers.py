"""Times one peer for sealing.py. Runs in the peers' environment: a job on standard input, JSON out."""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module, metadata
from typing import Any


def least_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def heu(job: dict[str, Any]) -> dict[str, float]:
    phe = import_module("heu").phe
    kit = phe.setup(phe.SchemaType.ZPaillier, job["key_bits"])
    encrypt = kit.encryptor().encrypt_raw
    # HEU's plaintexts are signed, so it takes one bit less. Its time does not depend on that bit.
    plaintexts = [plaintext % (1 << job["key_bits"] - 2) for plaintext in job["plaintexts"]]
    if kit.decryptor().decrypt_raw(encrypt(plaintexts[0])) != plaintexts[0]:
        raise RuntimeError("HEU decrypted something else")
    return {
        "seal_seconds": least_seconds(lambda: [encrypt(m).serialize() for m in plaintexts], job["repeats"])
    }


def ckks(job: dict[str, Any]) -> dict[str, float]:
    tenseal = import_module("tenseal")
    degree = 8192
    context = tenseal.context(tenseal.SCHEME_TYPE.CKKS, degree, coeff_mod_bit_sizes=[60, 40, 60], n_threads=1)
    context.global_scale = 2**40
    values, slots = job["values"], degree // 2
    chunks = [values[start : start + slots] for start in range(0, len(values), slots)]

    def seal() -> list[bytes]:
        return [tenseal.ckks_vector(context, chunk).serialize() for chunk in chunks]

    def run_round() -> None:
        updates = [[tenseal.ckks_vector_from(context, part) for part in seal()] for _ in range(job["sites"])]
        sums = [sum(column[1:], column[0]).serialize() for column in zip(*updates, strict=True)]
        for _ in range(job["sites"]):
            opened = [value for part in sums for value in tenseal.ckks_vector_from(context, part).decrypt()]
        if abs(opened[-1] - job["sites"] * values[-1]) > 0.01:
            raise RuntimeError("CKKS decrypted something else")

    return {
        "seal_seconds": least_seconds(seal, job["repeats"]),
        "round_seconds": least_seconds(run_round, job["repeats"]),
        "update_bytes": sum(map(len, seal())),
    }


if __name__ == "__main__":
    package = sys.argv[1]
    try:
        version = metadata.version(package)
    except metadata.PackageNotFoundError:
        print(json.dumps({"skipped": f"{package} is not installed for {sys.executable}"}))
    else:
        print(
            json.dumps({"version": version} | {"sf-heu": heu, "tenseal": ckks}[package](json.load(sys.stdin)))
        )
