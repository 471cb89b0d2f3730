"""The peer of benchmarks/detect.py: the same features and network, in vectorised pandas and plain torch.

It covers only the TCP and UDP flows of the benchmark's logs, and groups alerts without naming or explaining them,
so it does less than Tocsin. It should flag about the same number of flows.
"""

import ipaddress
import sys

import numpy as np
import pandas as pd
import torch

from tocsin_detector.alerts import evidence
from tocsin_detector.architectures.bilstm import BiLstm
from tocsin_detector.features import behaviour
from tocsin_detector.model.file import load_model

STATES = {
    "SF": "closed",
    "REJ": "rejected",
    "S0": "attempt",
    "S1": "established",
    "RSTO": "reset",
    "OTH": "partial",
}
HOURS, MINUTES, SECONDS = 6 * 3600, 300, 5
UNUSED = {"uid", "service", "orig_bytes", "resp_bytes", "local_orig", "local_resp", "missed_bytes", "history"}


class Keyed:
    """The log's rows by key, each key's in order of time."""

    def __init__(self, log: pd.DataFrame, *keys: str) -> None:
        groups = log.groupby(list(keys), sort=False)
        self.gaps = groups.ts.diff().fillna(np.inf).to_numpy()
        self.order = np.argsort(groups.ngroup().to_numpy(), kind="stable")

    def renewal(self, seconds: float) -> np.ndarray:
        return -np.expm1(-self.gaps / seconds)

    def faded(self, values: object, seconds: float, keep: float = 1) -> np.ndarray:
        """A running sum of values that are not negative, each fading with its age. pandas has no such sum."""
        ages = np.cumsum(np.minimum(self.gaps[self.order] / seconds, 50) - np.log(keep))
        sums = np.empty(len(ages))
        with np.errstate(divide="ignore"):
            logs = np.log(np.broadcast_to(np.asarray(values, float), len(ages))[self.order])
        sums[self.order] = np.exp(np.logaddexp.accumulate(logs + ages) - ages)
        return sums


def squashed(values: object, scale: float) -> np.ndarray:
    return np.log1p(np.maximum(values, 0)) / scale


def features(log: pd.DataFrame, pair: Keyed) -> np.ndarray:
    source, port, target = Keyed(log, "src"), Keyed(log, "src", "port"), Keyed(log, "dst")
    lookup, silent, new = (log.port == 53).to_numpy(), log.unanswered.to_numpy(), pair.renewal(HOURS)
    sent, received = (
        np.maximum(log.orig_ip_bytes, 46 * log.orig_pkts),
        np.maximum(log.resp_ip_bytes, 46 * log.resp_pkts),
    )
    size, gaps = (
        squashed((sent + received) / 64, 1),
        np.where(np.isfinite(pair.gaps), pair.gaps.clip(max=HOURS), 0),
    )
    looked_up = (source.faded(lookup, 1) - lookup).clip(0, 1)
    crowd = squashed(source.faded(pair.renewal(SECONDS), SECONDS) - 1, 2)
    count, of_source, of_port = pair.faded(1, HOURS), source.faded(1, MINUTES), port.faded(1, HOURS)
    mean_size = pair.faded(size, HOURS) / count
    values = {
        "source.peers_now": crowd,
        "source.peers_lately": squashed(source.faded(pair.renewal(MINUTES), MINUTES), 3),
        "source.flows_lately": squashed(of_source - 1, 4),
        "source.unanswered": source.faded(silent, MINUTES) / (of_source + 1),
        "source.lookups": source.faded(lookup, HOURS).clip(max=4) / 4,
        "source.peers": squashed(source.faded(new, HOURS), 4),
        "port.peers_lately": squashed(port.faded(pair.renewal(MINUTES), MINUTES), 3),
        "port.flows": squashed(of_port - 1, 4),
        "port.unanswered": port.faded(silent, HOURS) / (of_port + 1),
        "target.sources": squashed(target.faded(new, HOURS) - 1, 3),
        "target.sources_now": squashed(target.faded(pair.renewal(SECONDS), SECONDS) - 1, 3),
        "target.unanswered": target.faded(silent, MINUTES) / (target.faded(1, MINUTES) + 1),
        "pair.flows": squashed(count - 1, 3),
        "pair.flows_lately": squashed(pair.faded(1, MINUTES) - 1, 3),
        "pair.age": squashed(pair.faded(gaps, HOURS) / 10, 4),
        "pair.gap": squashed(gaps, 4),
        "pair.ports": squashed(pair.faded(port.renewal(HOURS) * (1 - new), HOURS), 2),
        "pair.unanswered": pair.faded(silent, HOURS) / count,
        "pair.sent": squashed(pair.faded(sent, HOURS) / 512, 4),
        "pair.received": squashed(pair.faded(received, HOURS) / 512, 4),
        "pair.size": mean_size / 4,
        "pair.size_spread": squashed(pair.faded(size**2, HOURS) / count - mean_size**2, 1.5),
        "pair.duration": squashed(pair.faded(log.duration, HOURS) / count, 4),
        "pair.looked_up": pair.faded(looked_up, HOURS) / count,
        "pair.first_looked_up": pair.faded(looked_up * new, HOURS),
        "pair.first_crowd": pair.faded(crowd * new, HOURS),
        "pair.crowd": pair.faded(crowd, HOURS) / count,
        "duration": squashed(log.duration, 4),
        "src_packets": squashed(log.orig_pkts - 1, 3),
        "dst_packets": squashed(log.resp_pkts, 3),
        "src_bytes": squashed(sent / 256, 4),
        "dst_bytes": squashed(received / 256, 4),
        "src_bytes.per_packet": (sent / log.orig_pkts.clip(1)).clip(upper=1500) / 750,
        "dst_bytes.per_packet": (received / log.resp_pkts.clip(1)).clip(upper=1500) / 750,
    }
    names = {name: place for place, name in enumerate(behaviour.LAYOUT.names)}
    out, rows = np.zeros((len(log), len(names)), np.float32), np.arange(len(log))
    out[:, [names[name] for name in values]] = np.array(list(values.values()), np.float32).T
    udp = (log.proto == "udp").to_numpy()
    state = log.conn_state.map({zeek: names[f"state={ours}"] for zeek, ours in STATES.items()}).to_numpy(int)
    out[rows, np.where(udp, np.where(silent, names["state=one_way"], names["state=two_way"]), state)] = 1
    out[rows, names["direction=transit"] + log.direction] = 1
    out[rows, np.where(udp, names["transport=udp"], names["transport=tcp"])] = 1
    out[rows, names["dst_port=system"] + behaviour._CHOICES["dst_port"][1][log.port]] = 1
    return out


def summed(log: pd.DataFrame, pair: Keyed, opinions: np.ndarray) -> np.ndarray:
    most, day, keep = -evidence.OPINIONS[0], 86_400, evidence.KEEP
    raised, say = opinions.clip(*evidence.OPINIONS) + most, 1 + np.log1p(log.duration.to_numpy() / 60)
    first, spared = pair.renewal(HOURS) > 0.5, np.zeros(len(log))
    wave = Keyed(log[first], "host", "direction", "unanswered")
    pairs = wave.faded(1, day, keep)
    hostile = (wave.faded(raised[first], day, keep) - most * pairs) / (pairs + evidence.WAVE_PAIRS)
    spared[first] = hostile.clip(0, 1) * -evidence.DOUBT * evidence.DOUBT_FLOWS
    said = pair.faded(say, day, keep)
    total = pair.faded(say * raised + spared, day, keep) - most * said
    return (total + evidence.DOUBT_FLOWS * evidence.DOUBT) / (said + evidence.DOUBT_FLOWS)


def main(model_path: str, log_path: str) -> None:
    model = load_model(model_path)
    network = BiLstm(model.spec, behaviour.LAYOUT).eval()
    torch.nn.utils.vector_to_parameters(torch.tensor(model.weights), network.parameters())
    with open(log_path) as file:  # noqa: PTH123
        names = next(line for line in file if line.startswith("#fields")).split()[1:]
    log = pd.read_csv(
        log_path, sep="\t", comment="#", names=names, usecols=set(names) - UNUSED, na_values="-"
    )
    log = log.sort_values("ts", ignore_index=True, kind="stable")

    codes, texts = pd.factorize(pd.concat([log["id.orig_h"], log["id.resp_h"]]))
    addresses, own = list(map(ipaddress.ip_address, texts)), ipaddress.ip_network("10.0.0.0/8")
    home, many = np.array([(address in own, address.is_multicast) for address in addresses]).T
    src, dst = codes.reshape(2, -1)
    log = log.assign(
        src=src,
        dst=dst,
        port=log["id.resp_p"],
        host=np.where(home[dst] & ~home[src], dst, src),
        direction=np.where(many[dst], 4, home[src] + 2 * home[dst]),
        unanswered=log.conn_state.isin(["S0", "REJ"]),
    )
    pair = Keyed(log, "src", "dst")
    with torch.inference_mode():
        logits = torch.cat(
            [network(part) for part in torch.from_numpy(features(log, pair)[:, None]).split(4096)]
        )
    log["score"] = summed(log, pair, (logits[:, 1] - logits[:, 0]).numpy())

    flagged = log[log.score > 0].sort_values(["src", "direction", "ts"])
    group = (flagged.groupby(["src", "direction"]).ts.diff().fillna(np.inf) > 900).cumsum()
    alerts = flagged.groupby(group).agg(
        start=("ts", "min"), src_ip=("id.orig_h", "first"), flows=("ts", "size"), score=("score", "max")
    )
    alerts.to_json(sys.stdout, orient="records", lines=True)
    print(f"{len(log):,} flows, {len(flagged):,} flagged: {len(alerts):,} alerts", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
