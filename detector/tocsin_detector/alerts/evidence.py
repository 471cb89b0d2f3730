"""Sums a network's opinions of single flows into a score for their pair, so that one odd flow raises nothing."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.features.behaviour import Traces, pair_flows
from tocsin_detector.features.memory import MOST_ROWS, Memory
from tocsin_detector.features.windows import Windows
from tocsin_detector.kinds import KINDS
from tocsin_detector.model.weights import Floats

OPINIONS = (-3.0, 8.0)
"""In log-odds: the most that one flow can say. Harmless-looking flows, which cost nothing to add, say less."""
DOUBT, DOUBT_FLOWS = -3.0, 2.0
"""A pair starts as if it had had this many flows with this opinion."""
WAVE_PAIRS = 16
"""About how many hostile new pairs make a wave."""
KEEP = 1 - 1 / 32
"""What each flow leaves of the earlier ones' say, so that a long harmless past hides nothing for long."""
SURE = 0.6
"""The share of the evidence that a kind needs to be named."""
_FADING_SECONDS = 86_400


class PairEvidence:
    def __init__(self) -> None:
        sums = dict.fromkeys(("opinion", "say"), _FADING_SECONDS)
        self.memories = {
            "evidence": Memory(sums, 1_000_000),
            "wave": Memory(sums, 200_000),
            "kind": Memory(dict.fromkeys(KINDS, _FADING_SECONDS), 100_000),
        }

    def scores(self, traces: Traces, opinions: Floats) -> Floats:
        """Each flow's score, from its own log-odds and those of its pair's earlier flows."""
        scores = opinions.copy()
        for start in range(0, len(traces), MOST_ROWS):
            rows = slice(start, start + MOST_ROWS)
            scores[rows] = np.where(
                traces["wave"][rows], self._summed(traces[rows], opinions[rows]), scores[rows]
            )
        return scores

    def kinds(self, traces: Traces, logits: Floats) -> NDArray[np.int64]:
        """For flagged flows: the place in KINDS that their pair's flagged flows point to, or one past the last."""
        chances = np.exp(logits - logits.max(axis=0))
        chances /= chances.sum(axis=0)
        for start in range(0, len(traces), MOST_ROWS):
            rows = slice(start, start + MOST_ROWS)
            visit = self.memories["kind"].visit(traces["pair"][rows], traces["time"][rows])
            chances[:, rows] = list(visit.add(dict(zip(KINDS, chances[:, rows], strict=True)), KEEP).values())
        return np.where(chances.max(axis=0) >= SURE * chances.sum(axis=0), chances.argmax(axis=0), len(KINDS))

    def _summed(self, traces: Traces, opinions: Floats) -> Floats:
        opinions, times = opinions.clip(*OPINIONS), np.ascontiguousarray(traces["time"])
        # A connection that stays open for an hour is more than one passing flow.
        say = 1 + np.log(1 + traces["duration"] / 60)
        # A scan or a flood gives each pair only a flow or two. Where a host's other new pairs look hostile,
        # the next one is spared the doubt. Harmless ones among them only dilute that.
        spared = np.zeros_like(opinions)
        if len(new := np.flatnonzero(traces["first"])):
            visit = self.memories["wave"].visit(traces["wave"][new], times[new])
            wave = visit.add({"opinion": np.maximum(opinions[new], 0), "say": 1}, KEEP)
            spared[new] = np.clip(wave["opinion"] / (wave["say"] + WAVE_PAIRS), 0, 1) * -DOUBT * DOUBT_FLOWS
        visit = self.memories["evidence"].visit(traces["pair"], times)
        pair = visit.add({"opinion": say * opinions + spared, "say": say}, KEEP)
        scores: Floats = (pair["opinion"] + DOUBT_FLOWS * DOUBT) / (pair["say"] + DOUBT_FLOWS)
        return scores


def summed(windows: Windows, opinions: Floats) -> Floats:
    """The scores of one whole log, from a network's opinion of each of `windows.inputs()`."""
    if windows.traces is None:
        return opinions
    return PairEvidence().scores(windows.traces, opinions[np.argsort(windows.judged)])[windows.judged]


def changed_scores(flows: pl.DataFrame, features: Floats, opinions: Floats) -> Floats:
    """About what other `opinions` would make of these flows' `score`, when they are only some of their pairs' flows."""
    change = pl.Series(opinions).clip(*OPINIONS) - flows["opinion"].clip(*OPINIONS)
    mean = (
        flows.with_columns(change=change)
        .select(pl.col("change").mean().over("src_addr", "dst_addr"))
        .to_series()
    )
    count = pair_flows(features)
    moved = flows["score"] + mean * pl.Series(count / (count + DOUBT_FLOWS))
    alone = flows["time"].is_null() | flows["src_addr"].is_null() | flows["dst_addr"].is_null()
    return pl.Series(opinions).zip_with(alone, moved.cast(pl.Float32)).to_numpy()
