"""`status` and `doctor`."""

from dataclasses import asdict
from typing import Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options.bundle import BundleOrLive
from tocsin_cli.options.directory import DirOption, open_directory
from tocsin_cli.options.group import GroupOption
from tocsin_cli.terminal.output import JsonFlag, report

app = typer.Typer()


@app.command()
def status(
    path: BundleOrLive = None,
    directory: DirOption = None,
    group: GroupOption = None,
    after_round: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="First wait until this round has ended.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the round, the model, each member's trust and the open proposals."""
    from tocsin_cli.options import federations
    from tocsin_cli.terminal.status import show_status
    from tocsin_ledger.bundle import Bundle
    from tocsin_node.member.status import RECENT_ROUNDS, await_round, status_in, status_of
    from tocsin_node.scorecard.card import site_score

    if path and (group or after_round):
        raise CliError("A bundle stands still; --group and --after-round are for a live federation.")
    found: dict[str | None, dict[str, object]] = {}
    if path:
        with Bundle(path) as bundle:
            found[None] = {"group": None, **status_in(bundle)}
    for name, member in (
        {} if path else federations.deployed(federations.choose_all(directory, group))
    ).items():
        federation = member.federation(keep=RECENT_ROUNDS + 1, signing=False)
        if after_round:
            await_round(federation, after_round)
        found[name] = {"group": member.settings.ledger.group, **status_of(federation)}
        if member.settings.role in ("site", "watcher"):
            score = site_score(member.model_file, member.state, federation.history.model.round)
            found[name]["scorecard"] = score.model_dump()
    if as_json:
        federations.report_each(True, {name: (each, ()) for name, each in found.items()})
        return
    for place, each in enumerate(found.values()):
        if place:
            print()
        show_status(each)


@app.command()
def doctor(directory: DirOption = None, as_json: JsonFlag = False) -> None:
    """Check keys, disk, chain, clock, funds, IPFS peers and data, and say how to mend each."""
    from tocsin_node.member.doctor import Doctor

    checks = Doctor(open_directory(directory)).examine()
    ok = all(check.ok for check in checks)
    lines = []
    for check in checks:
        lines.append(f"{'ok' if check.ok else 'FAIL':5}{check.name:12}{check.detail}")
        lines += [f"{'':17}{check.fix}"] if check.fix else []
    report(as_json, {"ok": ok, "checks": [asdict(check) for check in checks]}, *lines)
    raise typer.Exit(0 if ok else 1)
