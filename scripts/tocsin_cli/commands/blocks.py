"""`tocsin blocks`: what this site blocks and why, and lifting a block."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options.directory import DirOption, open_directory
from tocsin_cli.terminal.output import JsonFlag, report

if TYPE_CHECKING:
    from tocsin_node.member.directory import Directory
    from tocsin_node.sharing.addresses import Address

app = typer.Typer()
blocks = typer.Typer()
app.add_typer(blocks, name="blocks")

_LIFT_SECONDS = 3.0


@blocks.callback(invoke_without_command=True)
def show(context: typer.Context, directory: DirOption = None, as_json: JsonFlag = False) -> None:
    """Show what this site blocks and why, or lift a block."""
    if context.invoked_subcommand:
        return
    from tocsin_node.response.records import ENFORCERS, BlockRecords
    from tocsin_node.sharing.exports import moment

    member, now = open_directory(directory), time.time()
    settings, records = member.settings.response, BlockRecords(member.state)
    enabled = [name for name in ENFORCERS if getattr(settings, name)]
    rows: dict[str, list[dict[str, Any]]] = {"blocks": [], "spared": []}
    lines, over_cap = [], 0
    # Real blocks are shown whatever the settings say now, since they last until they expire.
    for name, dry_run in [(name, False) for name in ENFORCERS] + [
        (n, True) for n in enabled if settings.dry_run
    ]:
        plan = records.plan(name, dry_run=dry_run)
        live = [block for block in (*plan.blocks, *plan.spared) if block.expires > now]
        over_cap = max(over_cap, plan.over_cap if live else 0)
        for block in live:
            row = block.model_dump(mode="json", exclude_none=True) | {"enforcer": name, "dry_run": dry_run}
            rows["spared" if block.spared else "blocks"].append(row)
            state = f"{'would be ' * dry_run}blocked by {name} until {moment(block.expires)}"
            lines.append(f"{block.address}  {f'spared by {name}: {block.spared}' if block.spared else state}")
            lines += [f"    {reason}" for reason in block.reasons]
    if not rows["blocks"]:
        lines.append("Nothing is blocked.")
    if over_cap:
        lines.append(f"{over_cap} more would be blocked but for the cap of {settings.max_blocks}.")
    if not enabled:
        lines.append("Blocking is off; `nftables` or `openflow` under [response] in tocsin.toml turns it on.")
    lifts = {str(address): end for address, end in records.lifts().items() if end > now}
    lines += [f"{address} is lifted until {moment(end)}." for address, end in lifts.items()]
    document = {
        "enforcers": enabled,
        "dry_run": settings.dry_run,
        **rows,
        "over_cap": over_cap,
        "lifts": lifts,
    }
    report(as_json, document, *lines)


@blocks.command()
def lift(
    context: typer.Context,
    addresses: Annotated[list[str] | None, typer.Argument(metavar="ADDRESS...")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every block in force.")] = False,
    hours: Annotated[
        float, typer.Option(min=0, max=8760, help="How long it is not blocked again. 0 takes a lift back.")
    ] = 24,
    directory: DirOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Lift blocks. Exits 1 if one is still in force."""
    from tocsin_node.response.records import ENFORCERS, BlockRecords
    from tocsin_node.sharing.addresses import parse_address
    from tocsin_node.sharing.exports import moment

    if bool(addresses) == everything:
        raise CliError("Give either addresses or --all.")
    if not hours >= 0:
        raise CliError("--hours takes a number.")
    chosen = []
    for text in addresses or ():
        if (address := parse_address(text.strip())) is None:
            raise CliError(f"{text!r} is not an IP address; a range belongs in `allow` under [response].")
        chosen.append(address)
    outer = context.parent.params if context.parent else {}
    member, now = open_directory(directory or (outer["directory"] and Path(outer["directory"]))), time.time()
    records, until = BlockRecords(member.state), int(now + hours * 3600)
    blocked = {b.address for name in ENFORCERS for b in records.plan(name).blocks if b.expires > now}
    chosen = sorted(blocked, key=int) if everything else chosen
    records.lift(chosen, until, now)
    left = _see_lifted(member, set(chosen)) if until > now else []
    lines = [
        f"{address} {'is lifted' if address in blocked else 'was not blocked'}, and is spared until {moment(until)}."
        if until > now
        else f"{address} may be blocked again."
        for address in chosen
        if address not in left
    ]
    lines += [f"{address} stays in the switches until it expires or the controller runs." for address in left]
    document = {"lifted": list(map(str, chosen)), "until": until, "still_blocked": list(map(str, left))}
    report(as_json or outer["as_json"], document, *(lines or ["Nothing is blocked."]))
    if left:
        raise typer.Exit(1)


def _see_lifted(member: "Directory", lifted: set["Address"]) -> list["Address"]:
    """Waits for the node and the controller, and does the firewall's part itself if no node does."""
    from tocsin_node.response.nftables import Nftables
    from tocsin_node.response.records import ENFORCERS, BlockRecords

    records, give_up = BlockRecords(member.state), time.monotonic() + _LIFT_SECONDS

    def left(enforcer: str) -> list["Address"]:
        return [
            b.address
            for b in records.plan(enforcer).blocks
            if b.address in lifted and b.expires > time.time()
        ]

    while any(map(left, ENFORCERS)) and time.monotonic() < give_up:
        time.sleep(0.1)
    if left("nftables"):
        plan = records.plan("nftables")
        plan.blocks = [block for block in plan.blocks if block.address not in lifted]
        Nftables(member.settings.response.table).enforce(plan.blocks)
        records.save_plan("nftables", plan)
    return left("openflow")
