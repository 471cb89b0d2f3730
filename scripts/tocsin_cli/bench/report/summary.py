"""Gathers runs that differ only in their seed, with a 95% interval for each mean."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from statistics import fmean, stdev

from scipy.stats import t as student

from tocsin_cli.bench.report.records import Run, RunSettings, SiteResult
from tocsin_cli.bench.setup import NO_ATTACK

CAUGHT_WITHIN = 10  # rounds from an attacker's first attack


def in_time(site: SiteResult, round: int | None) -> bool:
    return bool(round and site.first_attack and round - site.first_attack < CAUGHT_WITHIN)


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half the width of Student's 95% interval. None with one seed."""
    highest: float


def estimate(values: Iterable[float | None]) -> Estimate | None:
    given = [value for value in values if value is not None]
    if len(given) < 2:
        return Estimate(given[0], None, given[0]) if given else None
    margin = float(student.ppf(0.975, len(given) - 1)) * stdev(given) / math.sqrt(len(given))
    return Estimate(fmean(given), margin, max(given))


@dataclass(frozen=True)
class Group:
    setup: str
    attack: str
    defence: str
    runs: Sequence[Run]

    def of(self, measure: str) -> Estimate | None:
        return estimate(attrgetter(measure)(run) for run in self.runs)

    @property
    def caught(self) -> tuple[int, int]:
        """Attackers excluded in time, and all attackers. (0, 0) under a defence that excludes nobody."""
        sites = [s for run in self.runs for s in run.sites if s.attacker and s.trust is not None]
        return sum(in_time(site, site.first_exclusion) for site in sites), len(sites)

    @property
    def wronged(self) -> tuple[int, int]:
        """Honest sites excluded at the end, and all honest sites."""
        sites = [s for run in self.runs for s in run.sites if not s.attacker and s.trust is not None]
        return sum(site.excluded for site in sites), len(sites)


def grouped(runs: Iterable[Run]) -> list[Group]:
    alike: dict[tuple[str, str, str, str], list[Run]] = defaultdict(list)
    for run in runs:
        settings = run.settings
        alike[_setup(settings), _fingerprint(settings), _attack(settings), settings.defence].append(run)
    variants: dict[str, set[str]] = defaultdict(set)
    for setup, fingerprint, _, _ in alike:
        variants[setup].add(fingerprint)
    groups = [
        Group(f"{setup} [{fingerprint}]" if len(variants[setup]) > 1 else setup, attack, defence, members)
        for (setup, fingerprint, attack, defence), members in alike.items()
    ]
    return sorted(
        groups, key=lambda g: (g.setup, g.attack != NO_ATTACK, g.attack, g.defence != "tocsin", g.defence)
    )


def _attack(settings: RunSettings) -> str:
    options = settings.options
    return (
        f"{options.attack} x{options.attackers}{', lying' * options.lie}" if options.attackers else NO_ATTACK
    )


def _setup(settings: RunSettings) -> str:
    options = settings.options
    if len(options.data) > 1:
        parts = [f"{len(options.data)} files"]
    else:
        parts = [options.data[0].name if options.data else "synthetic"]
    if options.split or len(options.data) < 2:
        parts.append(f"{options.sites} sites")
    if options.split:
        parts.append(f"{options.split} {options.alpha:g}" if options.split == "dirichlet" else options.split)
    if options.test:
        parts.append(f"tested on {', '.join(path.name for path in options.test)}")
    parts += [options.model, f"{options.rounds} rounds"]
    if options.cohort_size != 3:
        parts.append(f"cohorts of {options.cohort_size}")
    if options.epsilon is not None:
        parts.append(f"epsilon {options.epsilon:g}")
    return ", ".join(parts)


def _fingerprint(settings: RunSettings) -> str:
    """Tells apart set-ups that read alike, such as two lists of files, so that they are never averaged."""
    options = replace(settings.options, sites=None, attackers=None, attack="", lie=False, seed=0)
    shared = RunSettings(options=options, defence="", charter=settings.charter)
    return hashlib.sha256(shared.model_dump_json().encode()).hexdigest()[:6]
