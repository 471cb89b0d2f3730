"""`simulate --group`: trains each group's line, compares the methods asked for, and leaves the models."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from tocsin_cli.bench.groups.comparison import compare, split_into_groups, trained
from tocsin_cli.bench.scenario import Scenario
from tocsin_cli.bench.setup import Method
from tocsin_cli.errors import CliError
from tocsin_detector.model.file import save_model
from tocsin_detector.model.weights import model_hash
from tocsin_ledger.terms import TRUST_SCALE


def simulate_groups(
    whole: Scenario, rules: Sequence[str], methods: Sequence[Method], directory: Path | None, out: Console
) -> dict[str, Any]:
    """Gives the JSON document. With a `directory`, each group's model is left there."""
    groups, methods = split_into_groups(whole, rules), list(dict.fromkeys(methods or [Method.GROUP]))
    if directory and directory.exists() and any(directory.iterdir()):
        raise CliError(f"{directory} is not empty; choose another --dir.")
    lines = {name: trained(group) for name, group in groups.items() if Method.GROUP in methods}
    results = compare(whole, groups, methods, {name: line.weights for name, line in lines.items()})

    described: dict[str, dict[str, Any]] = {}
    for name, group in groups.items():
        sites = [{"name": site.name, "attacker": site.attack is not None} for site in group.sites]
        described[name] = {"sites": sites}
        if line := lines.get(name):
            described[name]["model_hash"] = model_hash(line.weights)
            for site, standing in zip(sites, line.standings, strict=True):
                site |= {"trust": standing.trust / TRUST_SCALE, "excluded": standing.excluded}
            if directory:
                directory.mkdir(parents=True, exist_ok=True)
                save_model(directory / f"{name}.safetensors", whole.spec, line.weights)

    table = Table(
        "Group", "Method", "Flows", "Accuracy", "Recall", "False alarms", "Recall, all groups", box=None
    )
    for result in results:
        name, method, flows, *rates = astuple(result)
        table.add_row(name, method, f"{flows:,}", *("-" if rate is None else f"{rate:.2%}" for rate in rates))
    out.print(f"Each honest site on its own {'synthetic ' if whole.synthetic else ''}test flows:", table)
    return {
        "rounds": whole.options.rounds,
        "synthetic": whole.synthetic,
        "groups": described,
        "results": list(map(asdict, results)),
    }
