"""Compiles the contracts into the artifacts that ship in the wheel.

python -m tocsin_cli.solidity [--check] [--lint] [NAME...]
"""

import json
import posixpath
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from tocsin_cli import toolchain
from tocsin_cli.errors import CliError

MAX_RUNTIME_BYTES = 24_576  # EIP-170
CONTRACTS = Path("contracts")
ARTIFACTS = Path("ledger/tocsin_ledger/artifacts")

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
                    raise CliError(f"Two contracts under {folder} are named {name}.")
    if missing := sorted(set(names) - set(artifacts)):
        raise CliError(f"No deployable contract under {folder} is named {', '.join(missing)}.")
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
        raise CliError(f"{file} does not compile:\n{error.message}") from error
    for warning in answer.get("errors", []):
        print(warning["formattedMessage"], file=sys.stderr)
    for name, contract in answer.get("contracts", {}).get(file, {}).items():
        bytecode, runtime = (contract["evm"][part]["object"] for part in ("bytecode", "deployedBytecode"))
        if not bytecode or not re.search(rf"\bcontract\s+{name}\b", request["sources"][file]["content"]):
            continue
        if len(runtime) // 2 > MAX_RUNTIME_BYTES:
            raise CliError(f"{name} is {len(runtime) // 2:,} bytes; a chain takes {MAX_RUNTIME_BYTES:,}.")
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
            raise CliError(f"{file} imports {name}, which does not exist.")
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


def _main(
    names: Annotated[list[str] | None, typer.Argument(help="Only these contracts.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; fail if out of date.")] = False,
    lint: Annotated[bool, typer.Option("--lint", help="Run solhint first.")] = False,
) -> None:
    """Compile contracts/ into the ledger's artifacts. Run from the root of the checkout."""
    try:
        if not CONTRACTS.is_dir():
            raise CliError("There is no contracts folder here: run this from the root of the checkout.")
        if lint and not _solhint_passes():
            raise typer.Exit(1)
        stale = build(Path(), names or (), check=check)
    except CliError as error:
        print(error, file=sys.stderr)
        raise typer.Exit(2) from error
    if check and stale:
        print(f"Out of date, run `make contracts`: {', '.join(map(str, stale))}", file=sys.stderr)
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(_main)
