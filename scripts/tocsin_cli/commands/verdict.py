"""`tocsin verdict`: confirm or dismiss an alert, or take that back."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options.casebook import CasebookOption, trial_folder
from tocsin_cli.options.site import SiteOption, member_here
from tocsin_cli.terminal.output import JsonFlag, counted, report
from tocsin_system.text import notify

if TYPE_CHECKING:
    from tocsin_detector.casebook.casebook import Casebook

app = typer.Typer()


@app.command()
def verdict(
    alert: Annotated[
        str, typer.Argument(metavar="ALERT", help="Its id, or the start of one in the casebook.")
    ],
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="WORD", help="confirm, dismiss or undo; or the kind of attack, or attack:NAME."
        ),
    ],
    note: Annotated[str, typer.Option(help="Why, for whoever looks next.")] = "",
    directory: SiteOption = None,
    alerts: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Where `detect` wrote the alert. Default: the site's alerts.json."),
    ] = None,
    casebook: CasebookOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Confirm or dismiss an alert. A dismissal silences its like, and a site trains on both."""
    from tocsin_detector.casebook.casebook import Casebook
    from tocsin_detector.flows.labels.verdict_words import verdict_label

    word, alert = " ".join(words), alert.strip().lower()
    label = None if word.lower() in ("undo", "reopen") else verdict_label(word)
    if member := member_here(directory):
        casebook = casebook or member.settings.inputs.of_member(member.path).labels.casebook
        written = member.path / member.settings.sharing.alerts
        alerts = alerts or sorted(written.parent.glob(f"{glob.escape(written.name)}*"))
    if alerts and not casebook:
        raise CliError("Name the casebook that is to keep the verdict, with --dir or --casebook.")
    books = [Casebook(path) for path in ([casebook] if casebook else sorted(trial_folder().glob("*.sqlite")))]
    if alerts:
        _take_from(alerts, books[0].find(alert) or alert, books[0])
    found = [(book, name) for book in books if (name := book.find(alert))]
    if len({name for _, name in found}) != 1:
        where = casebook or "any casebook of `tocsin console`"
        raise CliError(
            f"Several alerts' ids start with {alert}." if found else f"There is no alert {alert} in {where}."
        )
    effect, *_ = [book.judge(name, label, note) for book, name in found]
    details, others = effect.entry.tocsin, counted(effect.others, "other alert")
    lines = [f"{effect.state.capitalize()}: {details.description}."]
    if effect.rule:
        lines.append(f"From now on this raises no alert: {effect.rule}.")
    if effect.others:
        lines.append(f"It also {'silenced' if effect.rule else 'reopened'} {others}.")
    if label and member and effect.entry.src_ip:
        lines.append(f"The node trains on its {counted(details.flow_count, 'flow')} as {effect.label}.")
    document = {
        "alert_id": details.alert_id,
        "state": effect.state,
        "label": effect.label,
        "flows": details.flow_count,
        "silences": effect.rule and effect.rule.model_dump(mode="json", exclude_defaults=True),
        "other_alerts": effect.others,
    }
    report(as_json, document, *lines)


def _take_from(paths: list[Path], alert_id: str, book: "Casebook") -> None:
    from tocsin_detector.flows.labels.feedback import find_alerts

    book.write([line.decode() for _, line in find_alerts(paths, {alert_id}, notify).values()])
