"""Drills: simulated attacks with random parameters, each laid over a stretch of one host's own traffic.

They give every site attacks to train and to validate on. Some drills are benign look-alikes, so that the model
cannot learn that whatever is simulated is an attack.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector import kinds
from tocsin_detector.features import flow
from tocsin_detector.features.behaviour import pairs_of
from tocsin_detector.features.keying import NO_HOST
from tocsin_detector.features.memory import combined
from tocsin_detector.flows.schema import BENIGN, STATES, TRANSPORTS

Range = tuple[float, float]
"""A value is drawn from it evenly by its logarithm."""

_ANY = 0
"""In a list of ports: a random one."""
_OUT, _IN, _INSIDE = ("outbound",), ("inbound",), ("internal",)
_BACKGROUND_FLOWS, _FEWEST_FLOWS = 400, 20
_MOST_PADDING = 120


@dataclass(frozen=True)
class Drill:
    kind: str
    ports: tuple[int, ...]
    flows: Range
    gap: Range
    """Seconds between flows."""
    sent: Range = (1, 1)
    received: Range = (1, 1)
    """Bytes of payload."""
    duration: Range = (0.01, 1)
    packet: Range = (400, 1400)
    """Bytes of payload in a packet."""
    peers: Range = (1, 1)
    answered: tuple[float, float] = (0.95, 1)
    spread: Range = (0.02, 1)
    """How much the flows differ in size and duration, as a standard deviation of the logarithm."""
    transport: str = "tcp"
    directions: tuple[str, ...] = _OUT
    looked_up: float = 0
    """The chance that the host asks the DNS for its peers."""
    port_each: bool = False
    """Whether each flow draws its own port."""


_WEB = (80, 443, 443, 8080, 8443)
_LOGINS = (21, 22, 22, 23, 445, 1433, 3306, 3389, 3389, 5900)
_SILENT = (0.0, 0.15)
_BEACON = Drill(
    kinds.CONTROL,
    (*_WEB, _ANY, _ANY, _ANY),
    (8, 200),
    (2, 900),
    (80, 4000),
    (60, 8000),
    (0.05, 20),
    directions=_OUT * 7 + _INSIDE,
    looked_up=0.25,
)
_SWEEP = Drill(
    kinds.SCAN,
    (*_LOGINS, 80, 443, 8080, _ANY, _ANY, _ANY),
    (30, 300),
    (0.002, 3),
    duration=(0.001, 0.1),
    peers=(1000, 1000),
    answered=_SILENT,
    directions=_OUT + _INSIDE,
)
_FLOOD = Drill(
    kinds.FLOOD,
    (53, 80, 80, 443, _ANY),
    (150, 400),
    (1e-4, 0.02),
    answered=(0, 0.05),
    directions=_OUT + _IN + _IN,
)
_POLL = Drill(
    BENIGN,
    (80, 443, 443, 443, 5223, 8883),
    (4, 100),
    (20, 3600),
    (300, 8000),
    (300, 30_000),
    (0.1, 300),
    looked_up=1,
)

ATTACKS = (
    _BEACON,
    _BEACON,
    # Falling back through a list of servers, of which some are dead.
    replace(
        _BEACON,
        flows=(10, 80),
        gap=(5, 300),
        peers=(2, 20),
        answered=(0.2, 0.9),
        looked_up=0,
        directions=_OUT,
    ),
    replace(_BEACON, ports=(_ANY,), gap=(2, 120), answered=_SILENT, directions=_OUT),
    # A remote shell or screen, which stays connected.
    replace(
        _BEACON,
        ports=(_ANY,),
        flows=(1, 12),
        gap=(30, 1500),
        sent=(1e3, 3e6),
        received=(200, 1e5),
        duration=(60, 5000),
        packet=(20, 1000),
        directions=_OUT,
    ),
    _SWEEP,
    replace(
        _SWEEP,
        ports=(_ANY, _ANY, *_LOGINS),
        gap=(0.001, 0.5),
        peers=(1, 5),
        port_each=True,
        directions=_OUT + _IN + _INSIDE * 2,
    ),
    replace(_SWEEP, flows=(1, 30), gap=(0.5, 600), peers=(1, 30), directions=_IN),
    Drill(
        kinds.GUESSING,
        _LOGINS,
        (20, 300),
        (0.02, 15),
        (30, 2500),
        (60, 4000),
        (0.02, 12),
        (15, 400),
        spread=(0.01, 0.2),
        directions=_OUT + _IN * 2 + _INSIDE * 2,
    ),
    _FLOOD,
    replace(_FLOOD, peers=(1000, 1000), directions=_IN),
    replace(
        _FLOOD,
        ports=(_ANY,),
        sent=(200, 20_000),
        peers=(30, 1000),
        transport="udp",
        port_each=True,
        directions=_IN,
    ),
    replace(
        _FLOOD,
        flows=(1, 5),
        gap=(10, 300),
        sent=(3e6, 3e9),
        duration=(10, 300),
        packet=(30, 1400),
        transport="udp",
        directions=_OUT,
    ),
    Drill(
        kinds.TUNNEL,
        (53,),
        (100, 400),
        (0.02, 2),
        (90, 280),
        (100, 900),
        (0.01, 0.5),
        (1400, 1400),
        spread=(0.02, 0.3),
        transport="udp",
        directions=_OUT + _INSIDE,
    ),
    Drill(
        kinds.TUNNEL,
        (53,),
        (1, 5),
        (60, 900),
        (1e5, 5e7),
        (1e5, 5e7),
        (60, 4000),
        (90, 600),
        transport="udp",
        directions=_OUT + _INSIDE,
    ),
    Drill(
        kinds.TUNNEL,
        (_ANY,),
        (1, 5),
        (60, 900),
        (1e5, 5e7),
        (1e5, 5e7),
        (60, 4000),
        (200, 1400),
        transport="icmp",
    ),
    Drill(
        kinds.EXFILTRATION,
        (*_WEB, 21, 22, _ANY),
        (1, 4),
        (60, 900),
        (2e8, 5e10),
        (500, 1e5),
        (60, 8000),
        (1200, 1400),
        looked_up=0.5,
    ),
    Drill(
        kinds.EXFILTRATION,
        (*_WEB, _ANY),
        (15, 150),
        (1, 120),
        (5e5, 3e7),
        (200, 6000),
        (1, 60),
        (1200, 1400),
        looked_up=0.3,
    ),
    Drill(
        kinds.LATERAL,
        (135, 445, 445, 445, 5985, 49155),
        (3, 40),
        (0.1, 20),
        (2000, 6e5),
        (1500, 4e4),
        (0.1, 120),
        (150, 1200),
        (1, 12),
        spread=(0.5, 1.5),
        directions=_INSIDE,
        port_each=True,
    ),
    Drill(
        kinds.SPAM,
        (25, 25, 465, 587),
        (20, 300),
        (0.1, 15),
        (200, 1e5),
        (200, 7000),
        (0.5, 30),
        (60, 1400),
        (15, 300),
        (0.1, 0.95),
        looked_up=0.8,
    ),
)
_LOCAL = replace(_POLL, gap=(5, 1000), duration=(0.001, 1), directions=_INSIDE, looked_up=0, spread=(0.2, 1))
_DATAGRAMS = replace(_LOCAL, sent=(30, 400), received=(40, 400), transport="udp")
_BROWSING = replace(_POLL, ports=(80, 443, 443), flows=(20, 120), gap=(0.05, 3), peers=(4, 50), spread=(1, 2))
_HABITS = (
    _BROWSING,
    _BROWSING,
    replace(
        _BROWSING,
        ports=(443,),
        flows=(5, 30),
        gap=(0.1, 20),
        peers=(2, 10),
        sent=(1500, 2e4),
        transport="udp",
    ),
    # Names, discovery, pings and a Windows domain.
    replace(
        _DATAGRAMS,
        ports=(53,),
        flows=(20, 150),
        gap=(1, 300),
        sent=(30, 80),
        answered=(0, 1),
        directions=_INSIDE + _OUT,
    ),
    replace(
        _DATAGRAMS,
        ports=(67, 137, 138, 547, 1900, 5353, 5355),
        answered=(0, 0),
        directions=("multicast", *_INSIDE),
        peers=(1, 5),
    ),
    replace(
        _DATAGRAMS,
        flows=(2, 40),
        answered=(0, 1),
        transport="icmp",
        directions=("multicast", *_INSIDE, *_IN, *_OUT),
    ),
    replace(
        _LOCAL,
        ports=(88, 135, 389, 389, 445, 49155),
        received=(300, 8000),
        duration=(0.005, 60),
        port_each=True,
    ),
    # Polling, streams and the clock.
    _POLL,
    _POLL,
    replace(
        _POLL, flows=(1, 8), sent=(2e3, 5e6), received=(2e3, 5e8), duration=(30, 20_000), packet=(100, 1400)
    ),
    replace(
        _POLL,
        ports=(123,),
        sent=(48, 48),
        received=(48, 48),
        duration=(0.005, 0.2),
        peers=(1, 6),
        answered=(0, 1),
        transport="udp",
        looked_up=0.5,
    ),
    # Monitoring, and a service that is down.
    replace(
        _POLL,
        ports=(80, 161, 443, 631, 9100, _ANY),
        gap=(5, 600),
        sent=(40, 1000),
        duration=(0.002, 2),
        answered=(0, 1),
        directions=_INSIDE,
        looked_up=0,
    ),
)
LOOK_ALIKES = (
    *_HABITS,
    replace(
        _POLL,
        ports=(22, 445, 2049),
        flows=(1, 10),
        gap=(300, 3600),
        sent=(1e6, 1e10),
        duration=(30, 8000),
        directions=_INSIDE,
    ),
    # A server's clients, and file sharing between peers.
    replace(
        _POLL,
        ports=(80, 443),
        flows=(50, 300),
        gap=(0.05, 30),
        peers=(10, 200),
        duration=(0.05, 60),
        directions=_IN,
        looked_up=0,
    ),
    Drill(
        BENIGN,
        (_ANY,),
        (100, 400),
        (0.02, 2),
        (60, 400),
        (60, 600),
        (0.05, 5),
        peers=(100, 1000),
        answered=(0.2, 0.8),
        transport="udp",
        port_each=True,
    ),
    Drill(
        BENIGN,
        (_ANY,),
        (100, 400),
        (0.1, 5),
        (70, 3e4),
        (70, 1e6),
        (0.5, 200),
        peers=(40, 300),
        answered=(0.1, 0.7),
        spread=(1, 2.5),
        port_each=True,
    ),
)


def ordinary_traffic(hosts: int, random: np.random.Generator) -> pl.DataFrame:
    """Keyed flows of synthetic hosts that browse, poll and keep house, in order of time."""
    parts = [
        _flows(habit, 0, host, random.uniform(0, 7200), random)
        for host in random.integers(3, 2**63, hosts, np.uint64)
        for habit in (_BROWSING, *_HABITS)
        if random.random() < 0.7
    ]
    return _table(parts).drop("drill", "number").sort("time").with_columns(label=pl.lit(BENIGN))


def drilled(traffic: pl.DataFrame, sets: int, random: np.random.Generator) -> pl.DataFrame:
    """Keyed flows: that many of each drill, each with a copy of its background under keys that no other has.

    `drill` is the kind of a drill's own flows, and `number` says which drill a flow belongs with.
    """
    traffic = traffic.filter(pl.col("host") != NO_HOST)
    hosts, times = traffic["host"].to_numpy(), traffic["time"].to_numpy()
    order = np.lexsort((times, hosts))
    _, starts, sizes = np.unique(hosts[order], return_index=True, return_counts=True)
    chances = np.sqrt(sizes) * (sizes >= min(_FEWEST_FLOWS, sizes.max(initial=0)))
    backgrounds, parts = [], []
    for number, drill in enumerate((ATTACKS + LOOK_ALIKES) * sets):
        rows, host, start = order[:0], np.uint64(1), 0.0
        if len(sizes):
            place = random.choice(len(sizes), p=chances / chances.sum())
            first = starts[place] + random.integers(max(1, sizes[place] - _BACKGROUND_FLOWS))
            rows = order[first : first + min(sizes[place], _BACKGROUND_FLOWS)]
            host, start = (
                hosts[rows[0]],
                times[rows[random.integers(len(rows) // 2 + 1)]] + random.exponential(60),
            )
        backgrounds.append(rows)
        parts.append(_flows(drill, number, host, start, random))
    numbers = np.repeat(np.arange(len(parts)), list(map(len, backgrounds)))
    own = _table(parts)
    both = pl.concat(
        [traffic[np.concatenate(backgrounds)].with_columns(number=numbers), own], how="diagonal_relaxed"
    )
    salt = both["number"].to_numpy()
    return both.with_columns(
        pl.Series(name, combined(both[name].to_numpy(), salt)) for name in ("host", "source", "target")
    )


def disguised(traffic: pl.DataFrame, attacks: NDArray[np.bool_], random: np.random.Generator) -> pl.DataFrame:
    """The same flows, with the attacks' packets padded as an intruder might."""
    pairs, places = np.unique(pairs_of(traffic), return_inverse=True)
    padding = pl.Series(attacks * random.integers(0, _MOST_PADDING, len(pairs))[places])
    return traffic.with_columns(
        pl.col(f"{side}_bytes") + padding * pl.col(f"{side}_packets") for side in ("src", "dst")
    )


def _flows(
    drill: Drill, number: int, host: np.uint64, start: float, random: np.random.Generator
) -> dict[str, np.ndarray]:
    def drawn(between: Range) -> float:
        return float(np.exp(random.uniform(*np.log(between))))

    count, spread = round(drawn(drill.flows)), drawn(drill.spread)

    def each(between: Range) -> NDArray[np.float64]:
        return drawn(between) * random.lognormal(0, spread, count)

    jitter = random.random()
    times = start + np.cumsum(drawn(drill.gap) * random.uniform(1 - jitter, 1 + jitter, count))
    peer_count = round(drawn(drill.peers))
    peers = random.integers(peer_count, size=count)
    if random.random() < 0.5:
        peers.sort()
    keys = random.integers(2**64, size=peer_count, dtype=np.uint64)[peers]
    ports = random.choice(drill.ports, count)
    ports = np.where(
        ports == _ANY, np.exp(random.uniform(np.log(400), np.log(65535), count)).astype(int), ports
    )
    ports = ports if drill.port_each else ports[peers % count if drill.kind == kinds.CONTROL else 0 * peers]
    # A peer is mostly either there or not.
    alive = np.interp(random.beta(0.4, 0.4), (0, 1), drill.answered)
    answered = (random.random(peer_count)[peers] if peer_count > 5 else random.random(count)) < alive
    direction = str(random.choice(drill.directions))

    packet, sent, received = drawn(drill.packet), each(drill.sent), each(drill.received) * answered
    duration = each(drill.duration)
    out, back = np.ceil(sent / packet), np.ceil(received / packet)
    if drill.transport == "tcp":
        header, refused = (
            random.choice([40, 52]),
            ~answered & (random.random(count) < random.choice([0, 0, 0.3, 1])),
        )
        tries, acknowledging = random.choice([1, 1, 2, 3, 3, 5]), random.uniform(0.2, 1)
        out, back = (
            np.where(answered, random.integers(3, 6) + out + np.floor(back * acknowledging), tries),
            np.where(answered, random.integers(2, 5) + back + np.floor(out * acknowledging), refused * tries),
        )
        sent, duration = sent * answered, np.where(answered, duration, 2.0 ** (tries - 1) - 1)
        ending = random.choice(["closed", "reset", "established"], count, p=random.dirichlet([1, 0.4, 0.1]))
        state = np.select([answered, refused], [ending, "rejected"], "attempt")
    else:
        header, state = 28, np.where(answered, "two_way", "one_way")
        duration *= out + back > 1
    header += random.integers(_MOST_PADDING) * (random.random() < 0.3)
    hosts = np.full(count, host)
    flows = {
        "time": times,
        "host": hosts,
        "source": keys if direction == "inbound" else hosts,
        "target": hosts if direction == "inbound" else keys,
        # Where the home network is not known, a flow has no direction.
        "direction": np.full(
            count, flow.DIRECTIONS.index(direction) * (drill.kind == BENIGN or random.random() > 0.05)
        ),
        "transport": np.full(count, drill.transport),
        "state": state,
        "dst_port": ports,
        "duration": duration,
        "src_packets": out,
        "dst_packets": back,
        "src_bytes": sent + header * out,
        "dst_bytes": received + header * back,
        "drill": np.full(count, drill.kind),
        "number": np.full(count, number),
    }
    if direction == "inbound" or random.random() >= drill.looked_up:
        return flows
    asking = random.random(count) < random.random()
    asking[np.unique(peers, return_index=True)[1]] = True
    lookups = {name: values[asking] for name, values in flows.items()}
    lookups["time"] = lookups["time"] - drawn((0.005, 0.3))
    same = {"target": np.uint64(2), "transport": "udp", "state": "two_way", "dst_port": 53, "drill": ""}
    same |= {
        "duration": drawn((0.001, 0.1)),
        "src_packets": 1,
        "dst_packets": 1,
        "src_bytes": 70,
        "dst_bytes": 160,
    }
    lookups |= {name: np.full(asking.sum(), value) for name, value in same.items()}
    return {name: np.concatenate([values, lookups[name]]) for name, values in flows.items()}


def _table(parts: list[dict[str, np.ndarray]]) -> pl.DataFrame:
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    is_icmp = pl.col("transport") == "icmp"
    return pl.DataFrame(columns).with_columns(
        pl.col("transport").cast(pl.Enum(TRANSPORTS)),
        pl.col("state").cast(pl.Enum(STATES)),
        pl.col("src_packets", "dst_packets", "src_bytes", "dst_bytes").cast(pl.Int64),
        pl.col("direction").cast(pl.UInt8),
        pl.col("drill").replace("", None),
        dst_port=pl.when(~is_icmp).then("dst_port"),
        icmp_type=pl.when(is_icmp).then(
            pl.when(direction=flow.DIRECTIONS.index("multicast")).then(135).otherwise(8)
        ),
        packets=(pl.col("src_packets") + pl.col("dst_packets")).cast(pl.Int64),
        bytes=(pl.col("src_bytes") + pl.col("dst_bytes")).cast(pl.Int64),
    )
