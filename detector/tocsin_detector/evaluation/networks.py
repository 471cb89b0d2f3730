"""An index of labelled captures from many networks, which the field test and the starter model read."""

import csv
from dataclasses import dataclass
from pathlib import Path

from tocsin_detector.errors import DetectorError
from tocsin_detector.flows import Flows, InputSettings, LabelSettings, read_flows
from tocsin_detector.flows.schema import FLOW


@dataclass(frozen=True)
class Capture:
    path: Path
    ranges: Path | None
    """Its labels, if they are not in a column."""
    network: str
    credit: str = ""
    labels: str = ""
    """How its labels were made."""

    def read(self) -> Flows:
        flows = read_flows(self.path, InputSettings(labels=LabelSettings(ranges=self.ranges)))
        if flows.schema != FLOW.name:
            raise DetectorError(f"{self.path} holds {flows.schema!r} data, and not flows between addresses.")
        return flows


def read_index(path: Path) -> list[Capture]:
    """Tab-separated, with the columns `file` and `network`. Paths start from the index's own folder."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [
                {str(name).strip().lower(): str(cell or "").strip() for name, cell in row.items()}
                for row in csv.DictReader(file, delimiter="\t")
            ]
    except (UnicodeDecodeError, csv.Error) as error:
        raise DetectorError(f"{path} is not a tab-separated index in UTF-8 ({error}).") from None
    captures: dict[Path, Capture] = {}
    for line, row in enumerate(rows, 2):
        if not any(row.values()):
            continue
        if not (row.get("file") and row.get("network")):
            raise DetectorError(
                f"{path}, line {line}: each capture needs the tab-separated columns file and network."
            )
        file_path, ranges = (
            path.parent / row["file"],
            path.parent / row["ranges"] if row.get("ranges") else None,
        )
        if file_path.resolve() in captures:
            raise DetectorError(f"{path}, line {line}: {row['file']} is listed twice.")
        if missing := [each for each in (file_path, ranges) if each and not each.exists()]:
            raise DetectorError(f"{path}, line {line}: {missing[0]} does not exist.")
        captures[file_path.resolve()] = Capture(
            file_path, ranges, row["network"], row.get("credit", ""), row.get("labels", "")
        )
    if not captures:
        raise DetectorError(f"{path} lists no capture.")
    return list(captures.values())
