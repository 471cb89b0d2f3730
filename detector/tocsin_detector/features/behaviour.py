"""Features of a flow together with what its pair, its source and its target have done over the last hours.

The network reads them in three steps: the hosts, the pair, the flow. Left out on purpose is whatever an intruder
can change at no cost: the source port, and how regular the timing is. Sizes are logarithms, so padding moves
them little.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.features import flow
from tocsin_detector.features.keying import NO_HOST
from tocsin_detector.features.layout import Layout
from tocsin_detector.features.memory import MOST_ROWS, Keys, Memory, combined
from tocsin_detector.flows.schema import STATES, TRANSPORTS, UNANSWERED
from tocsin_detector.model.weights import Floats

_HOURS, _MINUTES, _SECONDS, _MOMENT = 6 * 3600, 300, 5, 1
_MANY = 256
"""Counts stop here. Training shows little beyond it, so a huge scan or a huge network would be judged by guesswork."""

_SERVICES = {
    "dns": (53,),
    "ntp": (123,),
    "http": (80,),
    "https": (443,),
    "http_alt": (81, 3128, 8000, 8008, 8080, 8081, 8443, 8888),
    "login": (21, 22, 23, 1433, 2222, 2323, 3306, 3389, 5432, 5900),
    "smtp": (25, 465, 587),
    "windows": (135, 139, 445, 5985, 5986),
    "directory": (88, 389, 464, 636, 3268),
    "discovery": (67, 68, 137, 138, 546, 547, 1900, 3702, 5351, 5353, 5355),
    "client": (110, 143, 853, 993, 995, 1883, 3478, 5222, 5223, 5228, 8883),
}
_CHOICES: flow.Choices = {
    "direction": (flow.DIRECTIONS, None),
    "transport": (TRANSPORTS, None),
    "state": (STATES, None),
    "dst_port": ((*flow.PORT_RANGES, *_SERVICES), flow.lookup(65536, flow.PORT_RANGES, _SERVICES)),
    "icmp_type": flow.CHOICES["icmp_type"],
}
_UNANSWERED = np.isin([*STATES, ""], UNANSWERED)

_HOSTS = (
    *(
        "source.peers_now",
        "source.peers_lately",
        "source.flows_lately",
        "source.unanswered",
        "source.lookups",
    ),
    *("source.peers", "port.peers_lately", "port.flows", "port.unanswered"),
    *("target.sources", "target.sources_now", "target.unanswered"),
)
_PAIR = (
    *("pair.flows", "pair.flows_lately", "pair.age", "pair.gap", "pair.ports", "pair.unanswered"),
    *("pair.sent", "pair.received", "pair.size", "pair.size_spread", "pair.duration"),
    *("pair.looked_up", "pair.first_looked_up", "pair.first_crowd", "pair.crowd"),
)
MEASURES = (
    *(
        "duration",
        "duration.unknown",
        "packets.unsplit",
        "src_packets",
        "dst_packets",
        "src_bytes",
        "dst_bytes",
    ),
    *("src_bytes.per_packet", "dst_bytes.per_packet"),
)
LAYOUT = Layout((_HOSTS, _PAIR, (*flow.flag_names(_CHOICES), *MEASURES)))

TRACE = np.dtype([("pair", "<u8"), ("wave", "<u8"), ("time", "<f8"), ("duration", "<f4"), ("first", "<u4")])
"""What summing evidence takes besides a score. A wave is a host's answered, or its unanswered, flows in one
direction; it is 0 for a flow that is judged alone. `first` is 1 for the first flow of a pair in hours."""
Traces = NDArray[np.void]


class Behaviour:
    """What is remembered of the flows so far."""

    def __init__(self) -> None:
        slow = ("flows", "age", "ports", "unanswered", "sent", "received", "size", "squares", "duration")
        self.memories = {
            "pair": Memory(
                dict.fromkeys((*slow, "looked_up", "crowd"), _HOURS)
                | {"lately": _MINUTES, "first_looked_up": _HOURS, "first_crowd": _HOURS},
                1_000_000,
            ),
            "source": Memory(
                {"lookup": _MOMENT, "peers_now": _SECONDS}
                | dict.fromkeys(("peers_lately", "flows", "unanswered"), _MINUTES)
                | dict.fromkeys(("lookups", "peers"), _HOURS),
                400_000,
            ),
            "port": Memory({"peers": _MINUTES, "flows": _HOURS, "unanswered": _HOURS}, 400_000),
            "target": Memory(
                {"sources": _HOURS, "sources_now": _SECONDS, "flows": _MINUTES, "unanswered": _MINUTES},
                400_000,
            ),
        }

    def encode(self, flows: pl.DataFrame) -> tuple[Floats, Traces]:
        """A row of features, stored column by column, and a trace for each keyed flow. They must be in order."""
        columns, traces = np.empty((LAYOUT.width, len(flows)), np.float32), np.empty(len(flows), TRACE)
        flow.write_flags(flows, _CHOICES, columns[len(_HOSTS) + len(_PAIR) :])
        for start in range(0, len(flows), MOST_ROWS):
            rows, part = slice(start, start + MOST_ROWS), flows.slice(start, MOST_ROWS)
            own = _Sizes(part)
            for name, values in (own.measures() | self._recall(part, own, traces[rows])).items():
                columns[LAYOUT.names.index(name), rows] = values
        return columns.T, traces

    def _recall(self, flows: pl.DataFrame, own: "_Sizes", traces: Traces) -> dict[str, Floats]:
        """The features of the hosts and the pair. It fills in `traces`."""
        source, target, time = flows["source"].to_numpy(), flows["target"].to_numpy(), times_of(flows)
        port = flows["dst_port"].fill_null(0).to_numpy()
        unanswered = _UNANSWERED[flows["state"].to_physical().fill_null(len(STATES)).to_numpy()]
        is_lookup = port == 53

        pair_visit = self.memories["pair"].visit(pair := pairs_of(flows), time)
        port_visit = self.memories["port"].visit(combined(source, port), time)
        now, lately, new = (pair_visit.renewal(seconds) for seconds in (_SECONDS, _MINUTES, _HOURS))
        each = {"flows": 1, "unanswered": unanswered}
        of_source = (
            self.memories["source"]
            .visit(source, time)
            .add(
                {
                    **each,
                    "lookup": is_lookup,
                    "lookups": is_lookup,
                    "peers_now": now,
                    "peers_lately": lately,
                    "peers": new,
                }
            )
        )
        of_port = port_visit.add({**each, "peers": lately})
        of_target = (
            self.memories["target"].visit(target, time).add({**each, "sources": new, "sources_now": now})
        )
        looked_up = np.clip(of_source["lookup"] - is_lookup, 0, 1)
        crowd = _count(of_source["peers_now"] - 1, 2)
        size, gaps = _log((own.sent + own.received) / 64, 1), pair_visit.gaps
        of_pair = pair_visit.add(
            {
                **each,
                "lately": 1,
                "age": np.minimum(gaps, _HOURS),
                "ports": port_visit.renewal(_HOURS) * (1 - new),
                "sent": own.sent,
                "received": own.received,
                "size": size,
                "squares": size * size,
                "duration": own.duration,
                "looked_up": looked_up,
                "crowd": crowd,
                "first_looked_up": looked_up * new,
                "first_crowd": crowd * new,
            }
        )
        host = flows["host"].to_numpy()
        traces["pair"], traces["time"], traces["duration"] = pair, time, own.duration
        traces["wave"] = combined(host, 2 * flows["direction"].to_numpy() + unanswered) * (host != NO_HOST)
        traces["first"] = new > 0.5
        count = of_pair["flows"]
        mean_size = of_pair["size"] / count
        return {
            "source.peers_now": crowd,
            "source.peers_lately": _count(of_source["peers_lately"], 3),
            "source.flows_lately": _count(of_source["flows"] - 1, 4),
            "source.unanswered": of_source["unanswered"] / (of_source["flows"] + 1),
            "source.lookups": np.minimum(of_source["lookups"], 4) / 4,
            "source.peers": _count(of_source["peers"], 4),
            "port.peers_lately": _count(of_port["peers"], 3),
            "port.flows": _count(of_port["flows"] - 1, 4),
            "port.unanswered": of_port["unanswered"] / (of_port["flows"] + 1),
            "target.sources": _count(of_target["sources"] - 1, 3),
            "target.sources_now": _count(of_target["sources_now"] - 1, 3),
            "target.unanswered": of_target["unanswered"] / (of_target["flows"] + 1),
            "pair.flows": _count(count - 1, 3),
            "pair.flows_lately": _count(of_pair["lately"] - 1, 3),
            "pair.age": _log(of_pair["age"] / 10, 4),
            "pair.gap": _log(np.minimum(gaps, _HOURS), 4),
            "pair.ports": _count(of_pair["ports"], 2),
            "pair.unanswered": of_pair["unanswered"] / count,
            "pair.sent": _log(of_pair["sent"] / 512, 4),
            "pair.received": _log(of_pair["received"] / 512, 4),
            "pair.size": mean_size / 4,
            "pair.size_spread": _log(of_pair["squares"] / count - mean_size * mean_size, 1.5),
            "pair.duration": _log(of_pair["duration"] / count, 4),
            "pair.looked_up": of_pair["looked_up"] / count,
            "pair.first_looked_up": of_pair["first_looked_up"],
            "pair.first_crowd": of_pair["first_crowd"],
            "pair.crowd": of_pair["crowd"] / count,
        }


def pairs_of(flows: pl.DataFrame) -> Keys:
    return combined(flows["source"].to_numpy(), flows["target"].to_numpy())


def other_sources(features: Floats) -> NDArray[np.int64]:
    """For each row, about how many other hosts have lately contacted its target."""
    return np.rint(np.expm1(3 * features[:, LAYOUT.names.index("target.sources")])).astype(np.int64)


def pair_flows(features: Floats) -> Floats:
    """For each row, about how many flows its pair has lately had, this one included."""
    counts: Floats = np.exp(3 * features[:, LAYOUT.names.index("pair.flows")])
    return counts


def times_of(flows: pl.DataFrame) -> NDArray[np.float64]:
    return np.asarray(np.nan_to_num(flows["time"].fill_null(0).to_numpy(), posinf=0, neginf=0))


class _Sizes:
    """A flow's counts. Where the sensor gives only totals, each side gets half."""

    def __init__(self, flows: pl.DataFrame) -> None:
        def count(name: str, otherwise: pl.Expr | int = 0) -> pl.Expr:
            return pl.col(name).fill_null(otherwise).cast(pl.Float32).fill_nan(0).fill_null(0).clip(0, 1e12)

        sides = [
            count(f"{side}_{what}", pl.col(what) // 2)
            for what in ("packets", "bytes")
            for side in ("src", "dst")
        ]
        self.duration, self._out, self._back, sent, received = (
            column.to_numpy() for column in flows.select(count("duration"), *sides)
        )
        self.sent = np.maximum(sent, flow.PADDED * self._out)
        self.received = np.maximum(received, flow.PADDED * self._back)
        self._unknown = flows["duration"].is_null().to_numpy(), flows["src_packets"].is_null().to_numpy()

    def measures(self) -> dict[str, Floats]:
        values = (
            *(_log(self.duration, 4), *self._unknown, _log(self._out - 1, 3), _log(self._back, 3)),
            *(_log(self.sent / 256, 4), _log(self.received / 256, 4)),
            np.minimum(self.sent / np.maximum(self._out, 1), 1500) / 750,
            np.minimum(self.received / np.maximum(self._back, 1), 1500) / 750,
        )
        return dict(zip(MEASURES, values, strict=True))


def _count(values: NDArray[np.floating], scale: float) -> Floats:
    return _log(np.minimum(values, _MANY), scale)


def _log(values: NDArray[np.floating], scale: float) -> Floats:
    result: Floats = np.log(np.maximum(values, 0) + 1) / scale
    return result
