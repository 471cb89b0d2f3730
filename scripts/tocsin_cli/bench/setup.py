"""What a simulated federation is asked to be. Light, since `--help` imports it."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

NO_ATTACK = "none"
MAX_SITES = 128
MAX_SEED = 2**32 - 1
DEFAULT_ROUNDS = 12


class SplitKind(StrEnum):
    FILE = "file"
    IID = "iid"
    DIRICHLET = "dirichlet"
    HOST = "host"


@dataclass(frozen=True)
class ScenarioOptions:
    data: tuple[Path, ...] = ()
    test: tuple[Path, ...] = ()
    sites: int | None = None
    attackers: int | None = None
    attack: str = "label-flip"
    lie: bool = False
    model: str = "bilstm"
    rounds: int = DEFAULT_ROUNDS
    seed: int = 0
    split: SplitKind | None = None
    alpha: float = 0.5
    cohort_size: int = 3
    epsilon: float | None = None

    @property
    def attacker_count(self) -> int:
        return int(not self.data) if self.attackers is None else self.attackers

    @property
    def split_kind(self) -> SplitKind:
        return self.split or (SplitKind.IID if len(self.data) == 1 else SplitKind.FILE)


class Method(StrEnum):
    """How the sites of a simulated group come by their detectors."""

    GROUP = "group"
    GLOBAL = "global"
    LOCAL = "local"
    TREE = "tree"
    LOGISTIC = "logistic"
    ENSEMBLE = "ensemble"

    @property
    def is_classical(self) -> bool:
        return self in (Method.TREE, Method.LOGISTIC, Method.ENSEMBLE)
