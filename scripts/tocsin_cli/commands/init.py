"""`tocsin init`: a new member's directory."""

import secrets
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.bench.setup import MAX_SITES
from tocsin_cli.errors import CliError
from tocsin_cli.options.directory import DirOption
from tocsin_cli.options.scenario import PathListCommand
from tocsin_cli.terminal.output import JsonFlag, report
from tocsin_ledger.governance.group_names import checked_group

if TYPE_CHECKING:
    from tocsin_node.member.directory import Directory

app = typer.Typer()


class RoleChoice(StrEnum):
    SITE = "site"
    WATCHER = "watcher"
    AGGREGATOR = "aggregator"
    ADMIN = "admin"


@app.command(cls=PathListCommand)
def init(
    directory: DirOption = None,
    name: Annotated[
        str | None, typer.Option(help="The member's name. It stays on the ledger for ever.")
    ] = None,
    role: Annotated[RoleChoice, typer.Option(help="A watcher only takes the model.")] = RoleChoice.SITE,
    sites: Annotated[
        int | None,
        typer.Option(
            min=3, max=MAX_SITES - 1, help="Make a whole federation on this host: admin, aggregator, sites."
        ),
    ] = None,
    data: Annotated[
        list[Path] | None,
        typer.Option(
            "--data", metavar="PATH...", help="The site's logs. With --sites: one each, or synthetic."
        ),
    ] = None,
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="The member's device group. With --sites, repeat it: each gets that many."
        ),
    ] = None,
    devnet: Annotated[Path, typer.Option(metavar="DIR", help="The devnet that an admin uses.")] = Path(
        "devnet"
    ),
    rpc: Annotated[
        str | None, typer.Option(metavar="URL", help="An admin's chain, if not the devnet.")
    ] = None,
    ipfs: Annotated[
        str | None, typer.Option(metavar="MULTIADDR", help="The RPC of the member's Kubo.")
    ] = None,
    account_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this account, kept as hex, and not a new one.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a member's directory, with its keys and its public join request."""
    from tocsin_ledger.ethereum.accounts import read_account
    from tocsin_node.admin import founding
    from tocsin_node.admin.groups import group_of
    from tocsin_node.member.directory import Directory

    path, logs = directory or Path("federation"), [log.absolute() for log in data or ()]
    account = read_account(account_key) if account_key else None
    if missing := [log for log in data or () if not log.exists() and not set("*?[") & set(str(log))]:
        raise CliError(f"{missing[0]} does not exist.")
    groups: list[str | None] = [*dict.fromkeys(map(checked_group, group or ()))] or [None]
    if sites and logs and len(logs) != (everyone := sites * len(groups)):
        raise CliError(f"{everyone} sites take {everyone} paths after --data, not {len(logs)}.")
    if group and not sites and (len(groups) > 1 or role is RoleChoice.ADMIN):
        raise CliError(
            "A member declares one --group, and an admin's groups are made by `tocsin member add`."
        )

    if not sites and role is not RoleChoice.ADMIN:
        if name is None:
            raise CliError("Give the member a --name, or make a whole federation on this host with --sites.")
        if rpc:
            raise CliError("--rpc is for an admin; a member learns the chain from its invitation.")
        settings: dict[str, object] = {"role": role.value, "ipfs": {"api": ipfs} if ipfs else {}}
        if role is not RoleChoice.AGGREGATOR:
            settings["traffic"] = {"paths": list(map(str, logs))}
        member = Directory.create(path, name, settings, account, groups[0])
        report(
            as_json,
            {
                "directory": str(path),
                "account": member.account.address,
                "join_request": str(member.join_request),
            },
            f"Made {path} for {name}, account {member.account.address}.",
            f"Send {member.join_request} to the admin, then run `tocsin join` on the invitation you get back.",
        )
        return

    admin = (
        founding.create_admin(path, rpc, ipfs, account)
        if rpc
        else founding.create_devnet_admin(path, devnet, account)
    )
    lines, members = [f"Made {path} for the admin, account {admin.account.address}."], []
    if sites:
        for place, each in enumerate(groups):
            owner = group_of(admin, each)
            members += _local_members(owner, sites, logs[place * sites : (place + 1) * sites])
            if not logs:
                lines.append(f"Wrote synthetic traffic to {owner.path / 'synthetic'}, as --data named none.")
            lines.append(f"Made site-1 to site-{sites} and aggregator inside {owner.path if each else 'it'}.")
        lines[-1] += " Next: `tocsin deploy`."
    else:
        lines.append("Next: `tocsin member add` with the founders' join requests.")
    report(as_json, {"directory": str(path), "account": admin.account.address, "members": members}, *lines)


def _local_members(admin: "Directory", sites: int, logs: list[Path]) -> list[str]:
    from tocsin_node.admin.founding import create_local_member

    if not logs:
        from tocsin_detector.data.synthetic import write_site_logs

        (admin.path / "synthetic").mkdir()
        written = write_site_logs(admin.path / "synthetic", sites, secrets.randbits(32))
        logs = [Path("..", "synthetic", log.name) for log in written]
    roles = {f"site-{i}": {"role": "site", "traffic": {"paths": [str(log)]}} for i, log in enumerate(logs, 1)}
    return [
        str(create_local_member(admin, folder, folder, own).path)
        for folder, own in (roles | {"aggregator": {"role": "aggregator"}}).items()
    ]
