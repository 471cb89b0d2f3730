"""`tocsin calibrate`: set the site's own threshold from its own traffic."""

from pathlib import Path
from typing import Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options.detector import (
    HomeOption,
    InputsOption,
    ModelOption,
    PluginOption,
    open_model,
    read_batches,
)
from tocsin_cli.terminal.output import JsonFlag, print_json
from tocsin_system.text import notify, printable

app = typer.Typer()


@app.command()
def calibrate(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Your own traffic, from a time with no incident.")
    ],
    model: ModelOption,
    false_alarm_rate: Annotated[
        str | None,
        typer.Option(
            metavar="RATE", help="The share of benign flows that may be flagged: 0.01 or 1% (default)."
        ),
    ] = None,
    alerts_per_day: Annotated[
        float | None, typer.Option(help="Or: how many grouped alerts a day such traffic may raise.")
    ] = None,
    unfamiliar: Annotated[
        bool, typer.Option(help="Spend up to half the budget on kinds of flow that this traffic lacks.")
    ] = True,
    flows: Annotated[
        int, typer.Option(min=100, max=5_000_000, help="Use at most this many, the last that are read.")
    ] = 250_000,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: beside the model, where detect looks."),
    ] = None,
    home: HomeOption = None,
    inputs: InputsOption = None,
    allow_plugin: PluginOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Set a threshold that keeps false alarms on your own traffic within a budget."""
    if false_alarm_rate is not None and alerts_per_day is not None:
        raise CliError("Give either --false-alarm-rate or --alerts-per-day.")
    if alerts_per_day is not None and not 0 < alerts_per_day < float("inf"):
        raise CliError("--alerts-per-day must be a number above 0.")
    if (
        output
        and output.exists()
        and any(path.exists() and output.samefile(path) for path in (*files, model))
    ):
        raise CliError(f"{output} is also an input; write the calibration to another file.")
    rate = None if alerts_per_day else _rate(false_alarm_rate or "1%")
    loaded = open_model(model, allow_plugin)

    from tocsin_detector.alerts.calibration import Budget, Calibration, beside

    budget = Budget(false_alarm_rate=rate, alerts_per_day=alerts_per_day, unfamiliar=unfamiliar)
    from tocsin_detector.features.home_network import home_network

    calibration = Calibration.gather(
        loaded.spec, read_batches(files, inputs), budget, home_network(home), flows
    )
    fit = calibration.fit(loaded)
    path = output or beside(model)
    calibration.save(path)
    if not fit.enough:
        needed = f"{1 / rate:,.0f} flows" if rate else f"{24 / (alerts_per_day or 1):.3g} hours of traffic"
        notify(
            f"So small a budget needs at least {needed}. The threshold clears all {fit.flows:,} benign flows "
            "given, but may not keep the budget: give more logs, and raise --flows if need be."
        )
    elif fit.threshold.score > 0:
        notify(
            "The model takes more of these flows for attacks than the budget allows. If they hold real "
            "attacks, this threshold hides the like: label those, or calibrate on a clean period."
        )
    familiar = fit.threshold.familiar
    if as_json:
        print_json(
            {
                "threshold": fit.threshold.score,
                "familiar_kinds": familiar and len(familiar),
                "flows": fit.flows,
                "enough": fit.enough,
                "days": fit.days,
                "false_alarm_rate": fit.false_alarm_rate,
                "alerts_per_day": fit.alerts_per_day,
                "budget": budget.model_dump(),
                "model_hash": loaded.hash,
                "calibration": str(path),
            }
        )
        return
    daily = f", {fit.alerts_per_day:.3g} alerts a day over {fit.days * 24:.3g} hours" if fit.days else ""
    print(f"Threshold {fit.threshold.score:g} for model {loaded.hash[:12]}.")
    print(f"On these {fit.flows:,} benign flows: {fit.false_alarm_rate:.2%} flagged{daily}.")
    if familiar:
        print(f"A flow of none of their {len(familiar)} kinds may also be flagged, as unfamiliar.")
    print(
        f"Saved in {printable(str(path))}. `tocsin detect` works the threshold out again for each new model."
    )


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate <= 0.5:
        raise CliError(f"--false-alarm-rate must be above 0 and at most 50%, like 0.01 or 1%, not {text!r}.")
    return rate
