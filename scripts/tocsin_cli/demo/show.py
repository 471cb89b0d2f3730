"""What the demo prints."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tocsin_cli.bench.comparison import Comparison
from tocsin_cli.bench.scenario import Scenario
from tocsin_detector.evaluation.metrics import Evaluation
from tocsin_ledger.record.types import Round
from tocsin_ledger.terms import TRUST_SCALE, Ending, Verdict, sites_of, words
from tocsin_system.text import printable

_STYLES = {
    Verdict.ACCEPTED: "green",
    Verdict.NO_GAIN: "yellow",
    Verdict.HARMFUL: "bold red",
    Verdict.SKIPPED: "dim",
}


def show_sites(console: Console, scenario: Scenario) -> None:
    traffic = "synthetic traffic" if scenario.synthetic else "the given flows"
    console.print(
        f"{len(scenario.sites)} sites train a {scenario.spec.architecture} of {len(scenario.weights):,} weights on "
        f"{traffic}, for {scenario.options.rounds} rounds."
    )
    for number, site in enumerate(scenario.sites):
        if site.attack:
            console.print(f"Site {number} (marked *) attacks by {site.attack.kind}. The others are not told.")
    console.print("Each round lists its cohorts: their verdict, and each site's number and trust.\n")


def show_round(console: Console, scenario: Scenario, round_: Round, result: Evaluation) -> None:
    assert round_.ending is not None
    outcome = f"model {round_.model.hash.hex()[:8]}" if round_.model else words(round_.ending)
    outcome = outcome if round_.ending is Ending.COMMITTED else f"model kept ({outcome})"
    rates = f"recall {_share(result.recall)}, false alarms {_share(result.false_alarm_rate)}"
    console.print(Text.assemble((f"Round {round_.number}", "bold"), f": {outcome}, {rates}"))

    def listed(sites: int) -> str:
        return "  ".join(
            f"{site:>2}{'*' if scenario.sites[site].attack else ' '}{round_.trust_after.levels[site] / TRUST_SCALE:.2f}"
            for site in sites_of(sites)
        )

    for cohort, roster in enumerate(round_.cohorts):
        verdict = round_.judgement.verdicts[cohort] if round_.judgement else Verdict.SKIPPED
        console.print(Text.assemble((f"  {words(verdict):9}", _STYLES[verdict]), listed(roster)))
    if excluded := round_.trust_before.excluded:
        console.print(Text.assemble((f"  {'excluded':9}", "dim"), listed(excluded)))


def show_comparison(console: Console, rows: Sequence[Comparison]) -> None:
    table = Table(
        title="Alone against together, on all honest sites' test flows",
        title_justify="left",
        box=None,
        pad_edge=False,
    )
    table.add_column("Site")
    for heading in ("Recall\nalone", "Recall\ntogether", "False alarms\nalone", "False alarms\ntogether"):
        table.add_column(heading, justify="right")
    for row in rows:
        rates = (
            row.alone.recall,
            row.together.recall,
            row.alone.false_alarm_rate,
            row.together.false_alarm_rate,
        )
        table.add_row(f"{row.site:>2} {printable(row.name)}", *map(_share, rates))
    console.print()
    console.print(table)


def _share(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"
