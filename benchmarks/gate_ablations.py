"""Each of the gate's constants at a value that takes its effect away, and the case in which it should be missed."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple
from unittest.mock import patch

RULES, LEARNING = "tocsin_ledger.rules.v2", "tocsin_node.learning"


class Ablation(NamedTuple):
    module: str
    value: object
    case: tuple[str, int, int, str, str, int]
    """The sites, how many are honest, how many attack and how, the defence and the rounds."""


def _case(honest: int, attackers: int, attack: str, rounds: int = 25) -> tuple[str, int, int, str, str, int]:
    return "networks", honest, attackers, attack, "tocsin", rounds


ABLATIONS = {
    "HARM": Ablation(f"{LEARNING}.scoring", 1e9, _case(8, 4, "blind")),
    "OBJECTION": Ablation(f"{LEARNING}.scoring", 1e9, _case(5, 1, "adaptive")),
    "SLACK": Ablation(f"{LEARNING}.scoring", 1e9, _case(8, 4, "adaptive")),
    "OWN_HARM": Ablation(f"{LEARNING}.learner", 1e9, _case(8, 4, "veto")),
    "SHOWN": Ablation(f"{LEARNING}.allowance", 1e9, _case(11, 0, "none", 200)),
    "LASTING_ROUNDS": Ablation(f"{LEARNING}.noise", 1, _case(11, 0, "none")),
    "FULL_WEIGHT": Ablation(f"{RULES}.gate", 1, _case(5, 1, "veto")),
    "STEP_QUARTERS": Ablation(f"{RULES}.steps", (12, 12, 12, 12), _case(8, 4, "veto")),
    "DOUBTED": Ablation(f"{RULES}.trust", 0, _case(8, 4, "blind")),
    "RECOVERY": Ablation(f"{RULES}.trust", 0, _case(8, 4, "frame")),
    "EXCLUSION_ROUNDS": Ablation(f"{RULES}.trust", 0, _case(8, 4, "collude")),
}


@contextmanager
def ablated(name: str) -> Iterator[None]:
    with patch(f"{ABLATIONS[name].module}.{name}", ABLATIONS[name].value) if name else nullcontext():
        yield
