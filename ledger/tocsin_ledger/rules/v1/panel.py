"""Turns the scorers' bytes into figures that a minority of liars cannot set.

Sites differ, so a median ignores the one site that has a problem, while a mean obeys a liar. The panel gives
both, after silencing whoever is far from everyone else, or always on the other side. All figures are in units
of scores.UNITS_PER_NAT.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tocsin_ledger.rules.v1.scores import decode_report
from tocsin_ledger.rules.v1.types import Report, Standing
from tocsin_ledger.terms import bitmap_of

BENIGN_WEIGHT = 2  # benign flows far outnumber attacks, so a false alarm counts double
DISSENT_TIMES = 6  # a scorer dissents at this many times the usual distance from the median,
DISSENT_BENIGN = 720  # plus this much on benign flows
DISSENT_ATTACK = 5_400  # or this much on attacks, where honest sites differ more
GAIN_DISCOUNT = 3  # a site with much to learn gains far more than the rest, and must still be heard
# Where sites label the same traffic differently, the attack label should win: a false alarm is seen, and a
# miss is not. So one scorer's change in benign loss counts only this far beyond zero and the median.
BENIGN_GAIN_CAP = 72
BENIGN_LOSS_CAP = 270
CONTRARY_ITEMS = 8  # enough to show a habit; more would only cost gas
CONTRARY_LOSS = 200  # the change that counts as a plain opinion
CONTRARY_MARGIN = 1_500

Column = Sequence[int | None]


@dataclass(frozen=True)
class Assessment:
    """What the panel says of one cohort or candidate."""

    mean: int
    attack_mean: int
    median: int
    margin: int
    flagged: bool
    stuck: bool


class Panel:
    def __init__(
        self, standings: Sequence[Standing], reports: Sequence[Report], items: Iterable[int], leeway: int = 1
    ) -> None:
        """`items` are the cohorts or candidates that were scored. `leeway` multiplies what dissent allows."""
        self._scores = [decode_report(report.scores) for report in reports]
        self._voices = [standings[report.site].trust for report in reports]
        items = list(items)
        benign = [[_units(scores[item].benign) for scores in self._scores] for item in items]
        attack = [[_units(scores[item].attack) for scores in self._scores] for item in items]
        seats = self._outliers(benign, leeway * DISSENT_BENIGN) | self._outliers(
            attack, leeway * DISSENT_ATTACK
        )
        first = [[scores[item] for scores in self._scores] for item in items[:CONTRARY_ITEMS]]
        losses = [[(s.benign, s.attack) for s in scores] for scores in first]
        margins = [[(s.benign_margin, s.attack_margin) for s in scores] for scores in first]
        seats |= self._contrary(losses, CONTRARY_LOSS) & self._contrary(margins, CONTRARY_MARGIN)
        self.dissenters = bitmap_of(reports[seat].site for seat in seats)
        self._voices = [0 if seat in seats else voice for seat, voice in enumerate(self._voices)]

    def assess(self, item: int) -> Assessment:
        scores = [scores[item] for scores in self._scores]
        benign, attack = [_units(s.benign) for s in scores], [_units(s.attack) for s in scores]
        benign_margin, attack_margin = (
            [_units(s.benign_margin) for s in scores],
            [_units(s.attack_margin) for s in scores],
        )
        usual = self._median(benign)
        least, most = min(usual, 0) - BENIGN_GAIN_CAP, max(usual, 0) + BENIGN_LOSS_CAP
        capped = [None if value is None else max(least, min(value, most)) for value in benign]
        return Assessment(
            mean=BENIGN_WEIGHT * self._mean(capped) + self._mean(attack),
            attack_mean=self._mean(attack),
            median=usual + self._median(attack),
            margin=self._median(benign_margin) + self._median(attack_margin),
            flagged=self._majority([s.flagged for s in scores]),
            stuck=self._majority([s.stuck for s in scores]),
        )

    def _outliers(self, columns: Sequence[Column], allowance: int) -> set[int]:
        medians = [self._median(column) for column in columns]
        distances: list[int | None] = []
        for seat in range(len(self._voices)):
            gaps = [
                max(v - m, (m - v) // GAIN_DISCOUNT)
                for c, m in zip(columns, medians, strict=True)
                if (v := c[seat]) is not None
            ]
            distances.append(sum(gaps) // len(gaps) if gaps else None)
        limit = DISSENT_TIMES * self._median(distances) + allowance
        return {seat for seat, distance in enumerate(distances) if distance is not None and distance > limit}

    def _contrary(self, items: Sequence[Sequence[tuple[int | None, int | None]]], plain: int) -> set[int]:
        """The seats that see harm where the median sees gain, and the reverse, as flipped labels would.

        Both kinds are added, since a mere shift of the threshold helps one and hurts the other.
        """
        agreement = [0] * len(self._voices)
        for levels in items:
            benign, attack = [_units(b) for b, _ in levels], [_units(a) for _, a in levels]
            usual = max(-plain, min(self._median(benign) + self._median(attack), plain))
            for seat, (b, a) in enumerate(zip(benign, attack, strict=True)):
                if b is not None and a is not None:
                    agreement[seat] += usual * max(-2 * plain, min(b + a, 2 * plain))
        return {seat for seat, total in enumerate(agreement) if 5 * total < -2 * plain * plain * len(items)}

    def _given(self, column: Column) -> list[tuple[int, int]]:
        return [(v, voice) for v, voice in zip(column, self._voices, strict=True) if v is not None and voice]

    def _median(self, column: Column) -> int:
        """The lowest value with half of the voices at or below it; 0 if all abstain."""
        given = sorted(self._given(column))
        left = sum(voice for _, voice in given)
        for value, voice in given:
            left -= 2 * voice
            if left <= 0:
                return value
        return 0

    def _mean(self, column: Column) -> int:
        """Rounded towards zero, as Solidity divides."""
        given = self._given(column)
        total, voices = sum(value * voice for value, voice in given), sum(voice for _, voice in given)
        return abs(total) // max(voices, 1) * (-1 if total < 0 else 1)

    def _majority(self, marks: Sequence[bool]) -> bool:
        return 2 * sum(voice for mark, voice in zip(marks, self._voices, strict=True) if mark) > sum(
            self._voices
        )


def _units(level: int | None) -> int | None:
    return None if level is None else level * abs(level)
