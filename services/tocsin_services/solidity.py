"""Compiles the contracts into the artifacts that ship in the wheel.

python -m tocsin_services.solidity [--check] [--lint] [NAME...]
"""

import json
import posixpath
import re
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tocsin_ledger.audit import releases
from tocsin_ledger.rules import LEDGER_VERSION
from tocsin_services import toolchain
from tocsin_services.errors import ServiceError

MAX_RUNTIME_BYTES = 24_576  # EIP-170
CONTRACTS = Path("contracts")
ARTIFACTS = Path(f"ledger/tocsin_ledger/rules/v{LEDGER_VERSION}/artifacts")

_OPENZEPPELIN = "@openzeppelin/contracts/"
_IMPORT = re.compile(r"""^\s*import\b[^;"']*["']([^"']+)["']""", re.MULTILINE)
_SETTINGS = {
    "evmVersion": "shanghai",  # the newest that Ganache runs
    "viaIR": True,
    "optimizer": {"enabled": True, "runs": 10_000},
    "metadata": {"bytecodeHash": "none", "appendCBOR": False},
}

Artifact = dict[str, Any]


def compile_contracts(folder: Path, names: Sequence[str] = ()) -> dict[str, Artifact]:
    """An artifact for each deployable contract under `folder`, or only for those in `names`.

    Each file is compiled with its own imports alone, so its bytes never depend on what else was built.
    """
    files = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.sol"))
    wanted = "|".join(map(re.escape, names)) or r"\w+"
    declaration = re.compile(rf"^\s*contract\s+(?:{wanted})\b", re.MULTILINE)
    artifacts: dict[str, Artifact] = {}
    for file in files:
        if declaration.search((folder / file).read_text(encoding="utf-8")):
            for name, artifact in _compile_file(folder, file, names):
                if artifacts.setdefault(name, artifact) is not artifact:
                    raise ServiceError(f"Two contracts under {folder} are named {name}.")
    if missing := sorted(set(names) - set(artifacts)):
        raise ServiceError(f"No deployable contract under {folder} is named {', '.join(missing)}.")
    return artifacts


def _compile_file(folder: Path, file: str, names: Sequence[str]) -> Iterable[tuple[str, Artifact]]:
    import solcx

    outputs = ["abi", "evm.bytecode.object", "evm.deployedBytecode.object"]
    request = {
        "language": "Solidity",
        "sources": _with_imports(folder, file),
        "settings": _SETTINGS | {"outputSelection": {file: dict.fromkeys(names or ["*"], outputs)}},
    }
    try:
        answer = solcx.compile_standard(request, solc_binary=toolchain.solc())
    except solcx.exceptions.SolcError as error:
        raise ServiceError(f"{file} does not compile:\n{error.message}") from error
    for warning in answer.get("errors", []):
        print(warning["formattedMessage"], file=sys.stderr)
    for name, contract in answer.get("contracts", {}).get(file, {}).items():
        bytecode, runtime = (contract["evm"][part]["object"] for part in ("bytecode", "deployedBytecode"))
        if not bytecode or not re.search(rf"\bcontract\s+{name}\b", request["sources"][file]["content"]):
            continue
        if len(runtime) // 2 > MAX_RUNTIME_BYTES:
            raise ServiceError(f"{name} is {len(runtime) // 2:,} bytes; a chain takes {MAX_RUNTIME_BYTES:,}.")
        yield name, {"abi": contract["abi"], "bytecode": f"0x{bytecode}", "runtime": f"0x{runtime}"}


def _with_imports(folder: Path, file: str) -> Any:
    sources: dict[str, dict[str, str]] = {}
    pending = [file]
    while pending:
        name = pending.pop()
        if name in sources:
            continue
        outside = name.startswith(_OPENZEPPELIN)
        path = toolchain.openzeppelin() / name.removeprefix(_OPENZEPPELIN) if outside else folder / name
        if not path.is_file():
            raise ServiceError(f"{file} imports {name}, which does not exist.")
        sources[name] = {"content": path.read_text(encoding="utf-8")}
        for target in _IMPORT.findall(sources[name]["content"]):
            base = posixpath.dirname(name) if target.startswith(".") else ""
            pending.append(posixpath.normpath(posixpath.join(base, target)))
    return sources


def build(root: Path, names: Sequence[str] = (), *, check: bool = False) -> list[Path]:
    """Brings the artifacts in line with the sources (or only compares); returns those that differed."""
    folder = root / ARTIFACTS
    texts: dict[Path, str | None] = {} if names else dict.fromkeys(folder.glob("*.json"))
    for name, artifact in compile_contracts(root / CONTRACTS, names).items():
        print(
            f"{name}: {len(artifact['runtime']) // 2 - 1:,} of {MAX_RUNTIME_BYTES:,} bytes", file=sys.stderr
        )
        texts[folder / f"{name}.json"] = json.dumps(artifact, indent=1, sort_keys=True) + "\n"
    stale = [path for path, text in texts.items() if text != (path.read_text() if path.exists() else None)]
    for path in [] if check else stale:
        folder.mkdir(parents=True, exist_ok=True)
        if (text := texts[path]) is None:
            path.unlink()
        else:
            path.write_text(text)
    return stale


def _solhint_passes() -> bool:
    options = ["--disc", "--noPoster", "--max-warnings", "0"]  # --disc: no check for updates
    return subprocess.call([*toolchain.solhint(), *options, f"{CONTRACTS}/**/*.sol"]) == 0


def _main() -> None:
    parser = ArgumentParser(
        description="Compile contracts/ into the ledger's artifacts, from the checkout's root."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these contracts")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if out of date")
    parser.add_argument("--lint", action="store_true", help="run solhint first")
    asked = parser.parse_args()
    try:
        if not CONTRACTS.is_dir():
            raise ServiceError("There is no contracts folder here: run this from the root of the checkout.")
        if asked.lint and not _solhint_passes():
            sys.exit(1)
        # A released version's artifacts are how its ledgers are read, so they are only ever compared.
        frozen = LEDGER_VERSION in releases.released()
        stale = build(Path(), asked.names, check=asked.check or frozen)
    except ServiceError as error:
        parser.exit(2, f"{error}\n")
    if frozen and stale:
        sys.exit(
            f"contracts/ differs from ledger version {LEDGER_VERSION}, which is released; add a version."
        )
    if asked.check and stale:
        sys.exit(f"Out of date, run `make contracts`: {', '.join(map(str, stale))}")


if __name__ == "__main__":
    _main()
