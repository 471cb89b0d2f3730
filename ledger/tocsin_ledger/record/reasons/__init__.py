"""Why each site stands as it does, in the words of its ledger's own rules."""

from collections.abc import Iterable
from dataclasses import dataclass

from tocsin_ledger.record.history import History
from tocsin_ledger.record.reasons import v1, v2
from tocsin_ledger.record.types import Round

# What follows from a change of trust is told after it.
_ORDER = {"suspect": 1, "excluded": 1, "muted": 1, "unmuted": 1, "cleared": 2}


@dataclass(frozen=True, slots=True)
class Shift:
    """One change of trust or standing, and the sites that it befell."""

    round: int
    kind: str
    sentence: str
    sites: list[int]

    @property
    def routine(self) -> bool:
        return self.kind == "recovered"


def shifts_in(history: History, round_: Round, site: int | None = None) -> list[Shift]:
    """Of one site, or of all. Each site's are in the order in which they came."""
    if not round_.trust_before.levels:
        return []
    sites = [n for n in history.members if site in (None, n) and n < len(round_.trust_before.levels)]
    shifts: list[Shift] = []
    for stage in (v1 if round_.version == 1 else v2).stages(history, round_):
        said: dict[tuple[str, str], list[int]] = {}
        for number in sites:
            for each in stage(number):
                said.setdefault(each, []).append(number)
        ordered = sorted(said.items(), key=lambda item: _ORDER.get(item[0][0], 0))
        shifts += [Shift(round_.number, *each, numbers) for each, numbers in ordered]
    return shifts


def shifts_over(history: History, rounds: Iterable[Round]) -> list[Shift]:
    return [shift for round_ in rounds for shift in shifts_in(history, round_)]


def standing_of(history: History, site: int) -> str:
    """What holds a site back now. Empty if nothing does."""
    latest = history.latest
    if not latest or site >= len(latest.trust_before.levels) or not history.sites >> site & 1:
        return ""
    if cause := exclusion_of(history, site, latest.number + 1):
        return cause
    return " ".join((v1 if latest.version == 1 else v2).standing(history, latest, site))


def exclusion_of(history: History, site: int, number: int) -> str:
    """Why the site was shut out as that round began, if it was, and if the round that did it is remembered."""
    while (round_ := history.rounds.get(number := number - 1)) and round_.trust_after.excluded >> site & 1:
        if not round_.trust_before.excluded >> site & 1:
            return next((s.sentence for s in shifts_in(history, round_, site) if s.kind == "excluded"), "")
    return ""
