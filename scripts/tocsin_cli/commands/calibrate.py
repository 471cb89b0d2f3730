"""`tocsin calibrate`: set the site's own threshold from its own traffic."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options import outputs
from tocsin_cli.options.detector import (
    HomeOption,
    InputsOption,
    PluginOption,
    open_model,
    read_batches,
)
from tocsin_cli.options.site import SiteModelOption, SiteOption, site_defaults
from tocsin_cli.terminal.output import JsonFlag, counted, report
from tocsin_detector.starter import STARTER
from tocsin_system.text import notify

app = typer.Typer()

ALERTS_A_DAY = 10
SHOWN = 20


@app.command()
def calibrate(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE...", help="Your own traffic, from a time with no incident."),
    ] = None,
    model: SiteModelOption = None,
    directory: SiteOption = None,
    alerts_per_day: Annotated[
        float | None,
        typer.Option(help=f"The most alerts a day that such traffic may raise. Default: {ALERTS_A_DAY}."),
    ] = None,
    false_alarm_rate: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="Or: the share of flows that may be flagged, as 0.01 or 1%."),
    ] = None,
    unfamiliar: Annotated[
        bool, typer.Option(help="Spend up to half the budget on shapes of flow that this traffic lacks.")
    ] = False,
    flows: Annotated[
        int, typer.Option(min=100, max=5_000_000, help="Keep this many for later models. All are judged.")
    ] = 50_000,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Default: beside the model, or ./starter.calibration."
        ),
    ] = None,
    home: HomeOption = None,
    inputs: InputsOption = None,
    allow_plugin: PluginOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Set a threshold that keeps the alerts on your own traffic within a budget, and show what it hides."""
    if false_alarm_rate is not None and alerts_per_day is not None:
        raise CliError("Give either --false-alarm-rate or --alerts-per-day.")
    if alerts_per_day is not None and not 0 < alerts_per_day < float("inf"):
        raise CliError("--alerts-per-day must be a number above 0.")
    site = site_defaults(directory, inputs, model, home, allow_plugin)
    files, model = files or site.logs, site.awaited_model or site.model
    if not files:
        raise CliError("Give the logs to calibrate on.")
    rate = _rate(false_alarm_rate) if false_alarm_rate else None
    loaded = open_model(site.model, site.plugins)

    from tocsin_detector.alerts.calibration import Budget, Calibration, beside
    from tocsin_detector.features.home_network import home_network
    from tocsin_detector.flows.schema import FLOW

    path = output or (Path("starter.calibration") if model == STARTER else beside(model))
    outputs.check_output(path, outputs.CALIBRATION, files)
    if not (rate or alerts_per_day):
        # A table's rows have no times.
        rate, alerts_per_day = (None, ALERTS_A_DAY) if loaded.spec.flow_schema == FLOW.name else (0.01, None)
    budget = Budget(false_alarm_rate=rate, alerts_per_day=alerts_per_day, unfamiliar=unfamiliar)
    calibration = Calibration.gather(
        loaded, read_batches(files, site.inputs), budget, home_network(site.home), flows
    )
    fit = calibration.fit(loaded)
    calibration.save(path)
    if not fit.enough:
        needed = f"{1 / rate:,.0f} flows" if rate else f"{24 / (alerts_per_day or 1):.3g} hours of traffic"
        notify(
            f"So small a budget needs at least {needed}. The threshold clears all {fit.flows:,} benign flows "
            "given, but may not keep the budget: give more logs."
        )
    familiar, hidden = fit.threshold.familiar, [alert for alert in fit.alerts if alert["hidden"]]
    document = {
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
        "hidden_alerts": len(hidden),
        "alerts": fit.alerts,
    }
    daily = f", {fit.alerts_per_day:.3g} alerts a day over {fit.days * 24:,.1f} hours" if fit.days else ""
    lines = [
        f"Threshold {fit.threshold.score:g} for model {loaded.hash[:12]}.",
        f"On these {fit.flows:,} benign flows: {fit.false_alarm_rate:.2%} flagged{daily}.",
    ]
    if familiar:
        lines.append(f"A flow of none of their {len(familiar)} shapes may also be flagged, as unfamiliar.")
    lines += _listed(
        "It still raises these. Look into them first", [a for a in fit.alerts if not a["hidden"]]
    )
    lines += _listed("It hides these. If one is real, label it as an attack and calibrate again", hidden)
    use = "tocsin detect" + ("" if path == beside(model) else f" --calibration {shlex.quote(str(path))}")
    lines += ["", f"Saved in {path}. `{use}` uses it, and works the threshold out again for each new model."]
    report(as_json, document, *lines)


def _listed(title: str, alerts: list[dict[str, Any]]) -> list[str]:
    lines = ["", f"{title}:"] if alerts else []
    for alert in alerts[:SHOWN]:
        ends = f" from {alert['src_addr']} to {alert['dst_addr']}" if alert["src_addr"] else ""
        lines.append(f"  {alert['score']:5.1f}  {alert['category']}{ends}, {counted(alert['flows'], 'flow')}")
    return lines + [f"  and {len(alerts) - SHOWN:,} more, which --json lists."] * (len(alerts) > SHOWN)


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = 0
    if not 0 < rate <= 0.5:
        raise CliError(f"--false-alarm-rate must be above 0 and at most 50%, like 0.01 or 1%, not {text!r}.")
    return rate
