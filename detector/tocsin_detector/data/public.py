"""The public data sets that `tocsin data fetch` downloads, each file pinned by size and SHA-256."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

import requests

from tocsin_detector.errors import DetectorError


@dataclass(frozen=True)
class PublicFile:
    name: str
    url: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Dataset:
    credit: str
    terms: str
    files: tuple[PublicFile, ...]


_NSL_KDD = "https://raw.githubusercontent.com/defcom17/NSL_KDD/master"
_STRATOSPHERE = "https://mcfp.felk.cvut.cz/publicDatasets"


def _iot_23(capture: str, size: int, sha256: str, path: str | None = None) -> PublicFile:
    path = path or f"IoT-23-Dataset/IndividualScenarios/{capture}/bro/conn.log.labeled"
    return PublicFile(f"{capture}.conn.log.labeled", f"{_STRATOSPHERE}/{path}", size, sha256)


DATASETS = {
    "nsl-kdd": Dataset(
        credit="NSL-KDD, Canadian Institute for Cybersecurity, University of New Brunswick. Tavallaee, "
        'Bagheri, Lu and Ghorbani, "A Detailed Analysis of the KDD CUP 99 Data Set", CISDA 2009.',
        terms="Cite the data set and the paper; see https://www.unb.ca/cic/datasets/nsl.html. "
        "The files come from a copy on GitHub.",
        files=(
            PublicFile(
                "KDDTrain+.txt",
                f"{_NSL_KDD}/KDDTrain%2B.txt",
                19_109_424,
                "1b86d2f957b33082081bba410fe129b475efebcc13c9014c3f447c8271aadf95",
            ),
            PublicFile(
                "KDDTest+.txt",
                f"{_NSL_KDD}/KDDTest%2B.txt",
                3_441_513,
                "fa46b0935342616aa83b7c2578db355b6a7aaabbc492248172c7a1e8b7ab8f84",
            ),
        ),
    ),
    "iot-23": Dataset(
        credit="IoT-23 (six of its captures), Garcia, Parmisano and Erquiaga, Stratosphere Laboratory, "
        "CTU Prague, 2020.",
        terms="Attribution is required; the licence is stated at https://doi.org/10.5281/zenodo.4743746.",
        files=(
            _iot_23(
                "CTU-Honeypot-Capture-4-1",
                61_653,
                "aebe40ea0e03b120265a5c7bc140dd9b0d3fe2fce65559e84776b7dd5360e71e",
            ),
            _iot_23(
                "CTU-Honeypot-Capture-5-1",
                182_147,
                "f36db06e7d6ba7364e932a5b003f75835e004b320d70019e8a2f0ba8685d9262",
            ),
            _iot_23(
                "CTU-IoT-Malware-Capture-8-1",
                1_431_000,
                "4877ca8f0f01902fbd18d28b7d06cb3d0be082355b7f2c8862c9deef1782eb8a",
            ),
            _iot_23(
                "CTU-IoT-Malware-Capture-20-1",
                419_604,
                "ef48ad72f65efd13d517223e61e4d877ba53a082ddb8159324b18d3f310d0711",
            ),
            _iot_23(
                "CTU-IoT-Malware-Capture-34-1",
                3_019_311,
                "7d1d052835439d77dae246b588d7628813bbdef21fdf3b323f4b3eb2c61ef146",
                "IoT-23-Dataset-v2/CTU-IoT-Malware-Capture-34-1/"
                "2018-12-21-15-50-14-192.168.1.195-zeek-conn-log.labeled",
            ),
            _iot_23(
                "CTU-IoT-Malware-Capture-44-1",
                31_179,
                "12cd99bcda78140dd5f31cf3d786642f150e42e0ebc3599190f35314e406f71f",
            ),
        ),
    ),
}


def fetch(
    file: PublicFile,
    directory: Path,
    mirror: str | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> bool:
    """Puts a verified copy in `directory`, or nothing. Returns False if it was there already."""
    target = directory / file.name
    if target.exists():
        with target.open("rb") as existing:
            if hashlib.file_digest(existing, "sha256").hexdigest() != file.sha256:
                raise DetectorError(f"{target} exists and is not the published file: move it away first.")
        advance(file.size)
        return False
    if mirror is not None and not mirror.startswith(("http://", "https://")):
        raise DetectorError("A mirror is an address that starts with http:// or https://.")
    directory.mkdir(parents=True, exist_ok=True)
    draft = directory / f".{file.name}.{os.getpid()}"
    try:
        _download(f"{mirror.rstrip('/')}/{quote(file.name)}" if mirror else file.url, file, draft, advance)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return True


def _download(url: str, file: PublicFile, draft: Path, advance: Callable[[int], None]) -> None:
    digest = hashlib.sha256()
    try:
        host = urlsplit(url).hostname  # a mirror's address may hold a password
    except ValueError as error:
        raise DetectorError("The mirror's address is malformed.") from error
    try:
        with requests.get(url, stream=True, timeout=30) as response, draft.open("wb") as output:
            if not response.ok:
                raise DetectorError(f"{host} answered HTTP {response.status_code} for {file.name}.")
            for chunk in response.iter_content(1 << 16):
                if output.tell() + len(chunk) > file.size:
                    raise DetectorError(f"{file.name} from {host} is larger than its {file.size:,} bytes.")
                output.write(chunk)
                digest.update(chunk)
                advance(len(chunk))
    except requests.RequestException as error:
        raise DetectorError(
            f"Could not download {file.name} from {host} ({type(error).__name__}): "
            "check the network, or name another source with --mirror."
        ) from error
    if digest.hexdigest() != file.sha256:
        raise DetectorError(
            f"{file.name} from {host} does not have the expected SHA-256, so it was not kept."
        )
