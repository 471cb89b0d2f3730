"""`simulate` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli import scenario_options as options
from tocsin_cli.errors import CliError
from tocsin_cli.group_options import GroupRulesOption, MethodOption
from tocsin_cli.output import JsonFlag, console, print_json, printable

if TYPE_CHECKING:
    from rich.console import Console

    from tocsin_cli.bench.records import Row, Run

app = typer.Typer()


@app.command(cls=options.PathListCommand)
def simulate(
    data: options.DataOption = None,
    test: options.TestOption = None,
    sites: options.SitesOption = None,
    attackers: options.AttackersOption = None,
    attack: options.AttackOption = "label-flip",
    lie: options.LieOption = False,
    defence: Annotated[
        str,
        typer.Option(
            metavar="KIND",
            help="tocsin; fedavg; median, trimmed-mean, krum or fltrust, which must see single updates; "
            "the references local and pooled; or module:Class.",
        ),
    ] = "tocsin",
    model: options.ModelOption = "bilstm",
    rounds: options.RoundsOption = options.DEFAULT_ROUNDS,
    seed: options.SeedOption = 0,
    split: options.SplitOption = None,
    alpha: options.AlphaOption = 0.5,
    cohort_size: options.CohortSizeOption = 3,
    epsilon: options.EpsilonOption = None,
    groups: GroupRulesOption = None,
    methods: MethodOption = None,
    directory: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="For the records. Default: a folder under ./tocsin-runs."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run demo's training and rules in one process, without chain or encryption."""
    if methods and not groups:
        raise CliError(
            "--method compares ways to train groups; for one group of all sites, add --group 'all=*'."
        )
    if groups and defence != "tocsin":
        raise CliError("Groups train through the gate; leave out --defence, and compare with --method.")

    from tocsin_cli.bench import simulation
    from tocsin_cli.scenario import build_scenario

    scenario = build_scenario(
        options.ScenarioOptions(
            data=tuple(data or ()),
            test=tuple(test or ()),
            sites=sites,
            attackers=attackers,
            attack=attack,
            lie=lie,
            model=model,
            rounds=rounds,
            seed=seed,
            split=split,
            alpha=alpha,
            cohort_size=cohort_size,
            epsilon=epsilon,
        )
    )
    out = console(stderr=as_json)
    if groups:
        from tocsin_cli.bench.group_run import simulate_groups

        document = simulate_groups(scenario, groups, methods or (), directory, out)
        if as_json:
            print_json(document)
        return
    directory = directory or Path("tocsin-runs") / simulation.settings_of(scenario, defence).name
    run = simulation.simulate(
        scenario, defence, directory, lambda row: out.print(_round(row), soft_wrap=True)
    )
    _show(out, run)
    out.print(f"Records are in {printable(str(directory))}.", soft_wrap=True)
    if as_json:
        print_json(run.model_dump(mode="json") | {"directory": str(directory)})


@app.command()
def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs' folders, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the tables and plots.")] = Path(
        "tocsin-report"
    ),
    as_json: JsonFlag = False,
) -> None:
    """Compare simulated runs: tables with intervals over seeds (Markdown, CSV, LaTeX), and plots."""
    from tocsin_cli.bench import plots, records, summary, tables

    groups = summary.grouped(records.read_runs(runs))
    rows, text = [tables.numbers(group) for group in groups], tables.markdown(groups)
    out.mkdir(parents=True, exist_ok=True)
    files = [out / f"table.{suffix}" for suffix in ("md", "tex", "csv")]
    files[0].write_text(text, encoding="utf-8")
    files[1].write_text(tables.latex(groups), encoding="utf-8")
    records.write_csv(files[2], rows)
    files += plots.plot(groups, out)
    if as_json:
        print_json({"rows": rows, "files": list(map(str, files))})
    else:
        print(f"{text}\nLeft in {printable(str(out))}: {', '.join(file.name for file in files)}.")


def _percent(value: object) -> str:
    return f"{value:7.2%}" if isinstance(value, float) else "      -"


def _round(row: "Row") -> str:
    recall, alarms = _percent(row["recall"]), _percent(row["false_alarm_rate"])
    line = f"Round {row['round']:>3}  recall {recall}  false alarms {alarms}"
    if "step" not in row:
        return line
    verdicts = f"{row['accepted']} accepted, {row['no_gain']} no gain, {row['harmful']} harmful"
    return f"{line}  {verdicts}{'' if row['step'] else '; model kept'}"


def _show(out: "Console", run: "Run") -> None:
    from rich.table import Table

    if any(site.trust is not None for site in run.sites):
        table = Table("Site", "Role", "Trust", "Excluded", box=None)
        for site in run.sites:
            past = f"in round {site.first_exclusion}, now back" if site.first_exclusion else ""
            role = "attacker" if site.attacker else "honest"
            table.add_row(printable(site.name), role, f"{site.trust:.2f}", "yes" if site.excluded else past)
        out.print("", table, "")
    flows = "synthetic test flows" if run.synthetic else "the test flows"
    out.print(f"Accuracy on {flows}: {run.accuracy:.2%}. Macro F1: {run.macro_f1:.3f}.")
    if run.model_hash:
        out.print(f"Model {run.model_hash}")
