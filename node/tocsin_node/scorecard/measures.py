"""Tries models on a site's drills, incidents and benign flows, summing evidence as `detect` does."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.alerts.evidence import PairEvidence
from tocsin_detector.alerts.grouping import MANY
from tocsin_detector.alerts.scoring import Scorer, Threshold
from tocsin_detector.flows.recent import DAY
from tocsin_detector.kinds import CHANNELS, KINDS, SUSPICIOUS
from tocsin_detector.model.file import Model
from tocsin_detector.training.losses import entropies
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.shares import DRILL, is_simulated
from tocsin_node.scorecard.card import Showing

_IS_CHANNEL = np.isin([*KINDS, SUSPICIOUS], CHANNELS)
_FEWEST_SECONDS = 600
"""From less traffic than this, a day's false alerts would be a guess."""


class Yardstick:
    """An incident is one label on one host. It is found, as a drill is, if any of its flows is flagged."""

    def __init__(self, validation: Samples, own: Samples) -> None:
        self._drills = _in_order(validation[is_simulated(validation) & (validation.targets != 0)])
        self._attacks, self._benign = _in_order(own[own.targets != 0]), _in_order(own[own.targets == 0])
        self._drill_of = self._drills.traces["pair"]
        self._incident_of = np.column_stack(
            [self._attacks.hosts, self._attacks.family_codes[1].astype(np.uint64)]
        )
        self.drills, self.incidents = _distinct(self._drill_of), _distinct(self._incident_of)
        self.benign_flows = len(self._benign)
        # A silence of over a day is a hole in the logs, as in calibration.
        gaps = np.diff(self._benign.traces["time"])
        self.seconds = float(gaps[gaps < DAY].sum())

    def showing(self, model: Model) -> Showing:
        (drills, _), (attacks, _) = _flagged(model, self._drills), _flagged(model, self._attacks)
        false, kinds = _flagged(model, self._benign)
        alerts = self._alerts(false, kinds) if model.spec.memory and len(false) else None
        timed = alerts is not None and self.seconds >= _FEWEST_SECONDS
        return Showing(
            drills_found=_distinct(self._drill_of[drills]) if self.drills else None,
            incidents_found=_distinct(self._incident_of[attacks]) if self.incidents else None,
            false_alerts=alerts,
            false_alerts_per_day=(alerts or 0) * DAY / self.seconds if timed else None,
            recall=float(attacks.mean()) if len(attacks) else None,
            false_alarm_rate=float(false.mean()) if len(false) else None,
        )

    def _alerts(self, flagged: NDArray[np.bool_], kinds: NDArray[np.int64]) -> int:
        """Samples hold no addresses, so this follows the grouping of an inside host's flows by their keys."""
        traces, channel = self._benign.traces[flagged], _IS_CHANNEL[kinds]
        flows = pl.DataFrame(
            {
                "day": (traces["time"] - self._benign.traces["time"][0]) // DAY,
                "host": self._benign.hosts[flagged],
                "kind": np.where(channel, -1, kinds),
                "pair": traces["pair"] * channel,
            }
        )
        return int(flows.unique().group_by("day", "host", "kind").len()["len"].clip(0, MANY + 1).sum())


def why_worse(kept: Model, refused: Model, validation: Samples) -> str:
    """Names the validation flows on which the refused model loses most, since they may be very few."""
    before, after = (-np.expm1(-entropies(each.spec, each.weights, validation)) for each in (kept, refused))
    simulated, hostile = is_simulated(validation), validation.targets != 0
    parts = {
        "flows that count as benign": ~simulated & ~hostile,
        "harmless flows of drills": simulated & ~hostile,
    }
    for name in validation.family_codes[0]:
        what = (
            f"of the drill '{name.removeprefix(DRILL)}'" if name.startswith(DRILL) else f"labelled '{name}'"
        )
        parts[f"flows {what}"] = hostile & (validation.families == name)
    # One of many drills moves the choice far less than one of the site's own parts.
    worth = np.where(simulated, 1 / max(len(np.unique(validation.families[simulated])), 1), 1)
    lost = {what: ((after - before) * worth)[rows].mean() for what, rows in parts.items() if rows.any()}
    reason = "That one does worse on this site's validation flows"
    if not lost or lost[worst := max(lost, key=lost.__getitem__)] <= 0:
        return f"{reason}."
    rows = parts[worst]
    return (
        f"{reason}, most of all on the {rows.sum():,} {worst}: its expected error there is "
        f"{after[rows].mean():.1%}, against {before[rows].mean():.1%}."
    )


def _flagged(model: Model, samples: Samples) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Which samples are, and the kinds of those."""
    none = np.zeros(0, np.int64)
    if not len(samples):
        return np.zeros(0, np.bool_), none
    scores, logits = Scorer(model).inputs(samples.inputs)
    if not model.spec.memory:
        return scores > Threshold().score, none
    evidence = PairEvidence()
    flagged = evidence.scores(samples.traces, scores) > Threshold().score
    return flagged, evidence.kinds(samples.traces[flagged], logits[:, flagged]) if flagged.any() else none


def _in_order(samples: Samples) -> Samples:
    return samples[np.argsort(samples.traces["time"], kind="stable")]


def _distinct(keys: NDArray[np.uint64]) -> int:
    return len(np.unique(keys, axis=0))
