"""The peer of benchmarks/detect.py: the same features and network, in vectorised pandas and plain torch.

It covers only the TCP and UDP flows of the benchmark's logs, and groups alerts without explaining them,
so it does less than Tocsin. It should flag the same number of flows.
"""

import ipaddress
import sys

import numpy as np
import pandas as pd
import torch

from tocsin_detector.architectures.bilstm import BiLstm
from tocsin_detector.features import flow
from tocsin_detector.model.file import load_model

STATES = {"SF": "closed", "REJ": "rejected", "S0": "attempt"}


def features(log: pd.DataFrame) -> np.ndarray:
    names = {name: place for place, name in enumerate(flow.LAYOUT.names)}
    out = np.zeros((len(log) + 1, len(names)), np.float32)
    rows = np.arange(len(log))
    udp = (log.proto == "udp").to_numpy()
    state = log.conn_state.map({zeek: names[f"state={ours}"] for zeek, ours in STATES.items()}).to_numpy(int)
    state = np.where(udp, np.where(log.resp_pkts > 0, names["state=two_way"], names["state=one_way"]), state)
    out[rows, state] = 1
    out[rows, log.direction] = 1
    out[rows, np.where(udp, names["transport=udp"], names["transport=tcp"])] = 1
    for aspect, column in (("dst_port", "id.resp_p"), ("src_port", "id.orig_p")):
        out[rows, names[f"{aspect}=system"] + flow._CHOICES[aspect][1][log[column]]] = 1

    values = {"src_port.same": log["id.orig_p"] == log["id.resp_p"], "duration": np.log1p(log.duration) / 4}
    sides = {"": (log.orig_pkts + log.resp_pkts, log.orig_ip_bytes + log.resp_ip_bytes)}
    sides |= {"src_": (log.orig_pkts, log.orig_ip_bytes), "dst_": (log.resp_pkts, log.resp_ip_bytes)}
    for side, (packets, size) in sides.items():
        size = np.maximum(size, 46 * packets)
        values[f"{side}bytes"] = np.log1p(size / 64) / 4
        values[f"{side}packets"] = np.log1p(packets - (side != "dst_")) / (3 if side else 4)
        if side:
            values[f"{side}bytes.per_packet"] = np.log((size / packets.clip(1)).clip(46, 1500) / 46) / 2

    log = log.assign(
        port=log["id.resp_p"],
        unanswered=np.isin(state, [names[f"state={s}"] for s in ("attempt", "rejected", "one_way")]),
    )
    depth = log.earlier.clip(upper=flow.RECENT)
    shares = dict.fromkeys(("same_peer", "same_port", "same_service", "unanswered"), 0)
    for back in range(1, flow.RECENT + 1):
        known = depth >= back
        peer, port = (known & (log[column] == log[column].shift(back)) for column in ("peer", "port"))
        if back == 1:
            values["same_peer.last"] = peer
        for name, hit in zip(
            shares,
            (peer, port, peer & port, known & log.unanswered.shift(back, fill_value=False)),
            strict=True,
        ):
            shares[name] += hit.to_numpy(np.int8)
    values |= {f"{name}.share": count / flow.RECENT for name, count in shares.items()}
    times = log.ts.to_numpy()
    values["pace.gap"] = np.log1p((times - times[rows - depth.clip(upper=1)]).clip(max=3600)) / 4
    values["pace.span"] = np.log1p(((times - times[rows - depth]) / depth.clip(1)).clip(upper=3600)) / 4
    values["pace.history"] = depth / flow.RECENT
    out[:-1, [names[name] for name in values]] = np.array(list(values.values()), np.float32).T
    return out


def main(model_path: str, log_path: str) -> None:
    model = load_model(model_path)
    network = BiLstm(model.spec, flow.LAYOUT).eval()
    torch.nn.utils.vector_to_parameters(torch.tensor(model.weights), network.parameters())
    with open(log_path) as file:  # noqa: PTH123
        names = next(line for line in file if line.startswith("#fields")).split()[1:]
    unused = {
        "service",
        "orig_bytes",
        "resp_bytes",
        "local_orig",
        "local_resp",
        "missed_bytes",
        "history",
        "tunnel_parents",
    }
    log = pd.read_csv(
        log_path, sep="\t", comment="#", names=names, usecols=set(names) - unused, na_values="-"
    )

    codes, addresses = pd.factorize(pd.concat([log["id.orig_h"], log["id.resp_h"]]))
    home = np.array([ipaddress.ip_address(a) in ipaddress.ip_network("10.0.0.0/8") for a in addresses])
    src, dst = codes.reshape(2, -1)
    inbound = home[dst] & ~home[src]
    log = log.assign(src=src, direction=home[src] + 2 * home[dst])
    log = log.assign(host=np.where(inbound, dst, src), peer=np.where(inbound, src, dst))
    log = log.sort_values(["host", "ts"], ignore_index=True)
    log["earlier"] = log.groupby("host").cumcount()

    table = torch.from_numpy(features(log))
    back = np.arange(model.spec.window)[::-1]
    rows = np.where(back <= log.earlier.to_numpy()[:, None], np.arange(len(log))[:, None] - back, len(log))
    with torch.inference_mode():
        logits = torch.cat([network(table[part]) for part in torch.from_numpy(rows).split(4096)])
    log["score"] = (logits[:, 1] - logits[:, 0]).numpy()

    flagged = log[log.score > 0].sort_values(["src", "direction", "ts"])
    group = (flagged.groupby(["src", "direction"]).ts.diff().fillna(np.inf) > 900).cumsum()
    alerts = flagged.groupby(group).agg(
        start=("ts", "min"), src_ip=("id.orig_h", "first"), flows=("ts", "size"), score=("score", "max")
    )
    alerts.to_json(sys.stdout, orient="records", lines=True)
    print(f"{len(log):,} flows, {len(flagged):,} flagged: {len(alerts):,} alerts", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
