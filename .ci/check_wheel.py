"""Fails unless the wheel holds every tracked file of every package, compiled contracts included."""

import subprocess
import sys
import zipfile
from pathlib import Path


def main(wheel: str) -> None:
    listing = subprocess.check_output(["git", "ls-files", "-z", ":(glob)*/tocsin_*/**"], text=True)
    expected = {name.partition("/")[2]: Path(name) for name in listing.split("\0") if name}
    if not any("/artifacts/" in name for name in expected):
        sys.exit("No compiled contract is tracked: run `make contracts` and commit the artifacts.")
    with zipfile.ZipFile(wheel) as archive:
        held = set(archive.namelist())
        for name, source in expected.items():
            if name not in held or archive.read(name) != source.read_bytes():
                sys.exit(f"{wheel} does not hold {source}.")
    print(f"{wheel} holds all {len(expected)} files.")


if __name__ == "__main__":
    main(sys.argv[1])
