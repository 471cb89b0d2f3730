"""Drills: simulated attacks with random parameters, each laid over a stretch of one host's own traffic.

They give every site attacks to train and to validate on. Some drills are benign look-alikes, so that the model
cannot learn that whatever is simulated is an attack.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector import kinds
from tocsin_detector.features import flow
from tocsin_detector.features.behaviour import pairs_of
from tocsin_detector.features.keying import NO_HOST
from tocsin_detector.features.memory import combined
from tocsin_detector.flows.schema import BENIGN, STATES, TRANSPORTS
from tocsin_detector.training.drill_catalogue import ANY, ATTACKS, BROWSING, HABITS, LOOK_ALIKES, Drill, Range

_BACKGROUND_FLOWS, _FEWEST_FLOWS = 400, 20
_MOST_PADDING = 120


def ordinary_traffic(hosts: int, random: np.random.Generator) -> pl.DataFrame:
    """Keyed flows of synthetic hosts that browse, poll and keep house, in order of time."""
    parts = [
        _flows(habit, 0, host, random.uniform(0, 7200), random)
        for host in random.integers(3, 2**63, hosts, np.uint64)
        for habit in (BROWSING, *HABITS)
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
        ports == ANY, np.exp(random.uniform(np.log(400), np.log(65535), count)).astype(int), ports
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
    if drill.sweeping and direction == "inbound":
        hosts, keys = keys, np.full(count, keys[0])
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
