"""Says what a log lacks that a model leans on, and how to get it."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.parsing.catalogue import CURES
from tocsin_detector.flows.schema import FLOW

ENOUGH_FLOWS = 1000
"""A log that goes on is judged after this many."""
# Suricata logs a flow only when it has timed out, long after its other events.
_ENOUGH_OTHERS = 100_000
_MAX_LOGS = 1000
_IS_TCP = pl.col("transport") == "tcp"
_EVERY = pl.col("transport").is_not_null()
# What is missing, the flows that should have it, and the column that shows it.
_NEEDS = {
    "times": (_EVERY, "time"),
    "addresses": (_EVERY, "src_addr"),
    "ports": (pl.col("transport").is_in(["tcp", "udp"]), "dst_port"),
    "durations": (_EVERY, "duration"),
    "sizes": (_EVERY, "bytes"),
    "packet counts": (_EVERY, "packets"),
    "counts for each side": (
        pl.col("packets").is_not_null() & pl.col("state").ne_missing("attempt"),
        "dst_packets",
    ),
    "TCP flags": (_IS_TCP, "src_syn"),
}
_SHOOK_HANDS = _IS_TCP & pl.col("src_syn") & pl.col("dst_syn")
_COUNTS = {
    **{f"{what} due": due for what, (due, _) in _NEEDS.items()},
    **{what: due & pl.col(column).is_null() for what, (due, column) in _NEEDS.items()},
    "handshakes": _SHOOK_HANDS,
    "one-sided": _SHOOK_HANDS & ((pl.col("src_packets") == 0) | (pl.col("dst_packets") == 0)),
}
_MAPPING_CURE = "name their columns under [inputs.mapping.flow]"
_OFFLOADING_CURE = (
    "if the sensor runs on a host that offloads checksums, start Zeek with -C; "
    "otherwise mirror both directions to it"
)


@dataclass
class _Log:
    name: str
    format: str
    counts: Counter[str]
    others: Counter[str]


class Omissions:
    """Watches the batches of any logs. Each thing is said once, of the first log that shows it.

    Logs that are `followed` have no end, so they are judged from their first flow.
    """

    def __init__(self, *, followed: bool = False) -> None:
        self._followed = followed
        self._logs: dict[str, _Log] = {}
        self._said: set[tuple[str, str]] = set()

    def see(self, flows: Flows) -> list[str]:
        log = self._logs.setdefault(flows.source, _Log(flows.source, flows.format, Counter(), Counter()))
        if len(self._logs) > _MAX_LOGS:
            del self._logs[next(iter(self._logs))]
        if log.counts["flows"] >= ENOUGH_FLOWS:
            return []
        log.format = flows.format
        log.others.update(flows.tally.others)
        log.counts["flows"] += flows.table.height
        if flows.definition == FLOW and flows.table.height:
            sums = flows.table.select(**{name: rows.sum() for name, rows in _COUNTS.items()})
            log.counts.update(sums.row(0, named=True))
        if self._followed:
            is_due = log.counts["flows"] > 0 or log.others.total() >= _ENOUGH_OTHERS
        else:
            is_due = log.counts["flows"] >= ENOUGH_FLOWS
        return self._sentences(log) if is_due else []

    def end(self, source: str) -> list[str]:
        log = self._logs.pop(source, None)
        return self._sentences(log) if log else []

    def _sentences(self, log: _Log) -> list[str]:
        counts, found = log.counts, {}
        cure = CURES.get(log.format.partition("+")[0], _MAPPING_CURE)
        if not counts["flows"]:
            kinds = ", ".join(f"{kind} ({count:,})" for kind, count in log.others.most_common(3))
            found["flows"] = f"{log.name} holds no flows" + (
                f", only {kinds}; {cure}." if kinds else "; check the sensor, and any filter or time range."
            )
        if missing := [what for what in _NEEDS if counts[what] > counts[f"{what} due"] / 2]:
            listed = " and ".join(filter(None, [", ".join(missing[:-1]), missing[-1]]))
            found[listed] = f"{log.name} is missing {listed}, so its flows are judged less well; {cure}."
        share = counts["one-sided"] / max(1, counts["handshakes"])
        # A few come from lost packets, on any sensor.
        if (share > 0.05 and counts["one-sided"] >= 20) or (share > 0.5 and not self._followed):
            found["side"] = (
                f"{log.name} is missing one side of {share:.0%} of its TCP connections; {_OFFLOADING_CURE}."
            )
        new = [sentence for what, sentence in found.items() if (log.format, what) not in self._said]
        self._said.update((log.format, what) for what in found)
        return new
