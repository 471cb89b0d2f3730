"""The names of peers, from the DNS and TLS records that lie beside the flows. They are shown, and never scored."""

import re
from collections import deque
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl

from tocsin_detector.features.home_network import parse_address
from tocsin_detector.flows import Flows
from tocsin_detector.live.follower import LogFollower, Position
from tocsin_system.errors import KNOWN_ERRORS

MOST_NAMES = 200_000
_LOGS_FOLLOWED = 8
_LONGEST_NAME = 128
_ADDRESS = r"\d+\.\d+\.\d+\.\d+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*"

Names = dict[str, str]


class PeerNames:
    """Reads nothing until an alert asks."""

    def __init__(self) -> None:
        self._names: Names = {}
        self._sources: dict[str, bool] = {}
        self._followers: dict[Path, LogFollower[Names]] = {}

    def note(self, flows: Flows) -> None:
        self._sources[flows.source] = "suricata" in flows.format

    def read(self) -> Names:
        """By address. Of several names for one, the latest holds."""
        for source, is_eve in self._sources.items():
            for path in [Path(source)] if is_eve else _beside(Path(source)):
                with suppress(*KNOWN_ERRORS):  # Names are a help, and no reason to stop detecting.
                    self._take(path)
        self._sources = dict(deque(self._sources.items(), _LOGS_FOLLOWED // 2))
        return self._names

    def _take(self, path: Path) -> None:
        if not path.is_file():
            return
        follower = self._followers.pop(path, None) or LogFollower(
            [path], [], _NameReader, Position(), lambda _: None
        )
        self._followers[path] = follower
        if len(self._followers) > _LOGS_FOLLOWED:
            self._followers.pop(next(iter(self._followers))).close()
        for names in follower.poll():
            self._names |= names
            if len(self._names) > MOST_NAMES:
                self._names = dict(islice(self._names.items(), len(self._names) - MOST_NAMES // 2, None))


def _beside(log: Path) -> list[Path]:
    """Zeek's logs of one period differ only in the word `conn`, and perhaps in how they are packed."""
    if not (found := re.fullmatch(r"(.*)(?<![a-z])conn(?![a-z])(.*?)(\.labeled)?(\.gz)?", log.name)):
        return []
    return [
        log.with_name(f"{found[1]}{kind}{found[2]}{end}") for kind in ("dns", "ssl") for end in ("", ".gz")
    ]


class _NameReader:
    """Takes Zeek's dns and ssl logs, as text or JSON, and Suricata's dns and tls events."""

    def __init__(self, name: str, state: str | None) -> None:
        self._fields = state

    def check_start(self, text: bytes) -> None:
        """A line that holds no name is passed over, wherever it stands."""

    def feed(self, text: bytes) -> Names:
        lines = (
            pl.Series([text.decode("utf-8-sig", errors="replace")])
            .str.split("\n")
            .explode()
            .str.strip_chars_end("\r")
        )
        if len(header := lines.filter(lines.str.starts_with("#fields\t"))):
            self._fields = header[-1]
        columns = _of_text(self._fields.split("\t")[1:]) if self._fields else _of_json()
        found = (
            lines.to_frame("line")
            .with_columns(**columns)
            .filter(~pl.col("name").is_in(["", "-", "(empty)"]), ~pl.col("line").str.starts_with("#"))
            .select(pl.col("addresses").str.extract_all(_ADDRESS), pl.col("name").str.slice(0, _LONGEST_NAME))
            .explode("addresses")
            .drop_nulls()
            .unique("addresses", keep="last", maintain_order=True)
        )
        return {
            str(parse_address(address)) if ":" in address else address: name
            for address, name in found.iter_rows()
        }

    finish = feed

    def state(self) -> str | None:
        return self._fields


def _of_text(fields: list[str]) -> dict[str, pl.Expr]:
    wanted = ("query", "answers") if "query" in fields else ("server_name", "id.resp_h")
    cells = pl.col("line").str.split("\t")
    name, addresses = (
        cells.list.get(fields.index(each) if each in fields else 2**20, null_on_oob=True) for each in wanted
    )
    return {"name": name, "addresses": addresses}


def _of_json() -> dict[str, pl.Expr]:
    line = pl.col("line").str
    served = line.extract(r'"(?:server_name|sni)": ?"([^"\\]*)"')
    answers = line.extract(r'"(?:answers|rdata|grouped)": ?(\[[^\]]*|"[^"]*"|\{[^}]*)')
    return {
        "name": served.fill_null(line.extract(r'"(?:query|rrname)": ?"([^"\\]*)"')),
        "addresses": pl.when(served.is_null())
        .then(answers)
        .otherwise(line.extract(r'"(?:id\.resp_h|dest_ip)": ?"([^"]*)"')),
    }
