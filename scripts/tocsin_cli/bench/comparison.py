"""Alone against together: what each honest site gains by taking part."""

from dataclasses import dataclass

from tocsin_cli.bench.scenario import Scenario
from tocsin_detector.evaluation.metrics import Evaluation
from tocsin_detector.evaluation.samples import evaluate
from tocsin_detector.model.weights import Floats


@dataclass(frozen=True)
class Comparison:
    site: int
    name: str
    alone: Evaluation
    """The site's own model on the whole test set, which holds attacks that the site has never seen."""
    together: Evaluation
    """The federation's model on the same."""
    alone_at_home: Evaluation | None
    """The site's own model on its own last quarter. None if `--test` took the place of that."""
    together_at_home: Evaluation | None


def alone_against_together(
    scenario: Scenario, weights: Floats, alone: dict[int, Floats] | None = None
) -> list[Comparison]:
    """`alone` may hold models from `Scenario.alone` that were trained ahead, by site number."""
    together, rows = scenario.evaluate(weights), []
    for number, site in enumerate(scenario.sites):
        if site.attack is None:
            own = alone[number] if alone and number in alone else scenario.alone(site)
            home = [evaluate(scenario.spec, w, site.test) if len(site.test) else None for w in (own, weights)]
            rows.append(Comparison(number, site.name, scenario.evaluate(own), together, *home))
    return rows
