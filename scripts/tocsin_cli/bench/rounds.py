"""A federation's rounds in one process: the real learners, packing and rules, without chain or encryption."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tocsin_cli.bench.scenario import Scenario
from tocsin_detector.model.weights import Floats
from tocsin_ledger import rules
from tocsin_ledger.record.isolation import RECENT_ROUNDS
from tocsin_ledger.rules import Outcome, Report
from tocsin_ledger.terms import Verdict, bitmap_of, sites_of
from tocsin_node.attacks.learner import attack_of
from tocsin_node.learning.view import RoundView
from tocsin_sealing import OutOfRange

_KEY_BITS = 2048

Levels = NDArray[np.int64]


@dataclass(frozen=True)
class PlayedRound:
    outcome: Outcome
    proposals: dict[int, Floats]
    updates: dict[int, Levels]
    sums: dict[int, Levels | None]
    attacking: list[int]


class SimulatedFederation:
    def __init__(self, scenario: Scenario) -> None:
        self.weights = scenario.weights
        self.standings = [rules.newcomer() for _ in scenario.sites]
        self.learners = [site.learner(scenario.charter) for site in scenario.sites]
        self._charter = scenario.charter
        self._cohorts: list[int] = []
        self._opened: deque[list[int]] = deque(maxlen=RECENT_ROUNDS)

    def play(self, number: int, paused: int = 0) -> PlayedRound:
        size, members = self._charter.cohort_size, bitmap_of(range(len(self.learners))) & ~paused
        standings, cohorts, scorers = rules.deal(number, size, members, self.standings, self._cohorts)
        rosters = [roster for opened in self._opened for roster in opened]
        views = {
            site: RoundView(number, site, cohorts, standings, rosters)
            for c in cohorts
            for site in sites_of(c)
        }
        proposals = {site: self.learners[site].propose(view, self.weights) for site, view in views.items()}
        updates = {site: self.learners[site].quantise(view, proposals[site]) for site, view in views.items()}
        sums = {
            i: self._open([updates[site] for site in sites_of(c)], cohorts) for i, c in enumerate(cohorts)
        }
        self._opened.append(cohorts)
        attacking = [site for site, view in views.items() if attack_of(self.learners[site], view)]

        reports = [Report(s, self.learners[s].score(views[s], self.weights, sums)) for s in sites_of(scorers)]
        verdicts, shares = rules.judge(standings, cohorts, bitmap_of(sums), reports)
        ballots, step = [], 0
        if Verdict.ACCEPTED in verdicts:
            models = rules.candidates(self._charter.quantum, self.weights, cohorts, sums, shares)
            ballots = [
                Report(s, self.learners[s].vote(views[s], self.weights, models)) for s in sites_of(scorers)
            ]
            if step := rules.choose(standings, ballots):
                self.weights = models[step - 1]
        outcome = Outcome(cohorts, 0, 0, verdicts, reports, ballots, step)
        self.standings, self._cohorts = rules.settle(number, size, standings, outcome)
        return PlayedRound(outcome, proposals, updates, sums, attacking)

    def _open(self, updates: list[Levels], cohorts: list[int]) -> Levels | None:
        """Adds packed plaintexts, as multiplying ciphertexts would, so that a slot overflows alike."""
        packing = self._charter.packing_for(cohorts)
        plaintexts = [
            sum(column) for column in zip(*(packing.pack(u, _KEY_BITS) for u in updates), strict=True)
        ]
        try:
            return packing.unpack(plaintexts, self._charter.weight_count, len(updates), _KEY_BITS)
        except OutOfRange:
            return None
