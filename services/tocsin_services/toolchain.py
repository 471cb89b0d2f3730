"""The outside programs that Tocsin runs, each installed into the user's cache when first needed.

A program named in its setting (`TOCSIN_ANVIL`, `TOCSIN_IPFS`, ...) or found on PATH is used instead.
"""

import asyncio
import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs

from tocsin_services.errors import ServiceError

ANVIL_VERSION = "1.7.1"
GANACHE_VERSION = "7.9.2"
KUBO_VERSION = "0.40.1"
NODE_VERSION = "22"
OPENZEPPELIN_VERSION = "5.0.2"
SOLC_VERSION = "0.8.30"
SOLHINT_VERSION = "6.2.4"
_OLDEST_NODE = 20

# py-solc-x expects the native compiler's command line; the package's own `solcjs` prints a banner.
_SOLC_SCRIPT = """\
const solc = require("solc");
process.stdout.write(process.argv.includes("--version")
  ? `Version: ${solc.version()}\\n`
  : solc.compile(require("fs").readFileSync(0, "utf8")));
"""


def cache_directory() -> Path:
    return Path(os.environ.get("TOCSIN_CACHE") or platformdirs.user_cache_path("tocsin")).absolute()


def anvil() -> list[str]:
    if program := _users_own("anvil"):
        return [program]
    package = _npm_package("@foundry-rs/anvil", ANVIL_VERSION)
    # The package's entry point is a Node wrapper; the binary itself can be signalled and needs no Node.
    for binary in package.parent.glob("anvil-*/bin/anvil"):
        return [str(binary)]
    raise ServiceError("Anvil has no build for this platform: install it and name it in TOCSIN_ANVIL.")


def kubo() -> list[str]:
    return [_users_own("ipfs") or str(_conda_package("kubo", KUBO_VERSION) / "bin" / "ipfs")]


def ganache() -> list[str]:
    if program := _users_own("ganache"):
        return [program]
    return [_node(), str(_npm_package("ganache", GANACHE_VERSION) / "dist" / "node" / "cli.js")]


def solhint() -> list[str]:
    if program := _users_own("solhint"):
        return [program]
    return [_node(), str(_npm_package("solhint", SOLHINT_VERSION) / "solhint.js")]


def solc() -> Path:
    """One executable, as py-solc-x wants. Another version on PATH is passed over: its bytes would differ."""
    if program := _users_own("solc"):
        if f"Version: {SOLC_VERSION}+" in _version_text(program):
            return Path(program)
        if os.environ.get("TOCSIN_SOLC"):
            raise ServiceError(f"TOCSIN_SOLC names {program}, which is not solc {SOLC_VERSION}.")
    prefix = _npm_package("solc", SOLC_VERSION).parent.parent
    _replace(prefix / "compile.js", _SOLC_SCRIPT)
    _replace(prefix / "solc", f'#!/bin/sh\nexec {shlex.join([_node(), str(prefix / "compile.js")])} "$@"\n')
    return prefix / "solc"


def openzeppelin() -> Path:
    """The folder that `@openzeppelin/contracts/` stands for in an import."""
    return _npm_package("@openzeppelin/contracts", OPENZEPPELIN_VERSION)


def _users_own(name: str) -> str | None:
    setting = f"TOCSIN_{name.upper()}"
    named = os.environ.get(setting)
    found = shutil.which(named or name)
    if named and not found:
        raise ServiceError(f"{setting} names {named}, which is not a program that can be run.")
    return str(Path(found).absolute()) if found else None


def _version_text(program: str) -> str:
    return subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout


def _node(*, with_npm: bool = False) -> str:
    if program := _users_own("node"):
        major = _version_text(program).removeprefix("v").partition(".")[0]
        if major.isdigit() and int(major) >= _OLDEST_NODE and (not with_npm or _npm_of(program)):
            return program
        if os.environ.get("TOCSIN_NODE"):
            raise ServiceError(
                f"TOCSIN_NODE names {program}, but Node {_OLDEST_NODE} or later with npm is needed."
            )
    return str(_conda_package("nodejs", NODE_VERSION) / "bin" / "node")


def _path_with(node: str) -> str:
    return os.pathsep.join([str(Path(node).parent), os.environ.get("PATH", os.defpath)])


def _npm_of(node: str) -> str | None:
    return shutil.which("npm", path=_path_with(node))


def _npm_package(name: str, version: str) -> Path:
    def install(prefix: Path) -> None:
        node = _node(with_npm=True)
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
        done = subprocess.run(
            ["npm", "install", "--prefix", str(prefix), *quiet, f"{name}@{version}"],
            env=os.environ | {"PATH": _path_with(node)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            reason = " ".join(done.stderr.split())[:300]
            raise ServiceError(f"npm could not install {name} {version} ({reason}).")

    return installed(name, version, install) / "node_modules" / name


def _conda_package(name: str, version: str) -> Path:
    async def solve_and_install(prefix: Path) -> None:
        import rattler

        downloads = cache_directory() / "downloads"
        records = await rattler.solve(
            ["conda-forge"],
            [f"{name} {version}.*"],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=sys.stderr.isatty())

    def install(prefix: Path) -> None:
        try:
            asyncio.run(solve_and_install(prefix))
        except Exception as error:  # rattler's errors share no base class
            reason = " ".join(str(error).split())[:300]
            raise ServiceError(f"Could not install {name} {version} from conda-forge ({reason}).") from error

    return installed(name, version, install)


def installed(name: str, version: str, install: Callable[[Path], None]) -> Path:
    """The package's folder in the cache, which `install` fills unless an earlier call saw it through.

    Conda packages embed their own path, so a folder is filled in place and then marked, not renamed.
    """
    prefix = cache_directory() / f"{name.lstrip('@').replace('/', '-')}-{version}"
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Installing {name} {version} into {prefix} ...", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            prefix.mkdir()
            install(prefix)
            complete.touch()
            print(f"Installed {name} {version}.", file=sys.stderr, flush=True)
    return prefix


def _replace(script: Path, text: str) -> None:
    if not script.exists() or script.read_text() != text:
        draft = script.with_name(f"{script.name}.{os.getpid()}")
        draft.write_text(text)
        draft.chmod(0o755)
        draft.replace(script)
