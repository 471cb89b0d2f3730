"""The starter's model card."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from tocsin_detector.evaluation.networks import Capture
from tocsin_detector.model.file import Model
from tocsin_detector.starter import CARD
from tocsin_system.text import printable

_CARD = """# The starter model

A BiLSTM with memory, of {weights:,} weights. It scores network flows and names the kind of attack.

| | |
|---|---|
| Hash | `{hash}` |
| Trained on | {captures} captures from {networks} networks, and drills: synthetic attacks laid over their traffic |
| Rebuilt by | `tocsin model starter --networks INDEX --out FILE`, which also writes this card |

## Use and limits

It is meant for a first look at a network's flow logs, and as a federation's first model. An alert is a lead for an
analyst, not proof. The captures are mostly small laboratories and single infected computers, so a large network, or
an unusual one, raises more false alerts until it calibrates or trains. It reads no payload, and misses attacks that
look like ordinary use. Results on the captures below say nothing of other networks: the manual's results page has
the field test, in which each network is left out of training.

## Data

The model holds no traffic. Labels are the publisher's where the table says so. The others are model-labelled,
inferred from the publishers' write-ups and companion logs, and hold errors. Several sources state no licence.

| Network | Capture | SHA-256 starts | Labels | Credit |
|---|---|---|---|---|
"""


def card_of(model: Model, captures: Sequence[Capture]) -> str:
    networks = len({capture.network for capture in captures})
    rows = [(c.network, c.path.name, _fingerprint(c), c.labels.partition(":")[0], c.credit) for c in captures]
    head = _CARD.format(
        weights=len(model.weights), hash=model.hash, captures=len(captures), networks=networks
    )
    return head + "".join(f"| {' | '.join(map(_as_text, row))} |\n" for row in rows)


def seen_by_starter(captures: Iterable[Capture]) -> list[Capture]:
    card = CARD.read_text("utf-8")
    return [capture for capture in captures if _fingerprint(capture) in card]


def _fingerprint(capture: Capture) -> str:
    with capture.path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def _as_text(cell: str) -> str:
    return re.sub(r"[\\`*\[\]<>|]", r"\\\g<0>", printable(cell))
