"""`init`, `keygen`, `deploy` and `join`."""

import secrets
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.directory_option import DirOption, open_directory
from tocsin_cli.errors import CliError
from tocsin_cli.group_options import GroupOption, checked_group
from tocsin_cli.output import JsonFlag, report
from tocsin_cli.scenario_options import (
    MAX_SITES,
    CohortSizeOption,
    EpsilonOption,
    ModelOption,
    PathListCommand,
    ScenarioOptions,
)

if TYPE_CHECKING:
    from tocsin_cli.directory import Directory

app = typer.Typer()

UINT32 = 2**32 - 1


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
    from tocsin_cli import founding
    from tocsin_cli.directory import Directory
    from tocsin_cli.groups import group_of
    from tocsin_ledger.accounts import read_account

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
        lines[-1] += " Next: `tocsin keygen`."
    else:
        lines.append("Next: `tocsin member add` with the founders' join requests.")
    report(as_json, {"directory": str(path), "account": admin.account.address, "members": members}, *lines)


def _local_members(admin: "Directory", sites: int, logs: list[Path]) -> list[str]:
    from tocsin_cli.founding import create_local_member

    if not logs:
        from tocsin_detector.synthetic import write_site_logs

        (admin.path / "synthetic").mkdir()
        written = write_site_logs(admin.path / "synthetic", sites, secrets.randbits(32))
        logs = [Path("..", "synthetic", log.name) for log in written]
    roles = {f"site-{i}": {"role": "site", "traffic": {"paths": [str(log)]}} for i, log in enumerate(logs, 1)}
    return [
        str(create_local_member(admin, folder, folder, own).path)
        for folder, own in (roles | {"aggregator": {"role": "aggregator"}}).items()
    ]


@app.command()
def keygen(
    directory: DirOption = None,
    group: GroupOption = None,
    keyholder: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Repeat for 3 to 7 sites. Default: the present ones, or the first three."
        ),
    ] = None,
    bits: Annotated[int, typer.Option(help="2048 or 3072.")] = 2048,
    as_json: JsonFlag = False,
) -> None:
    """Hold a key ceremony. After deployment this proposes the new key to the keyholders."""
    from tocsin_cli import founding, groups

    chosen = groups.deployed(groups.choose_all(directory, group), False)
    for name, admin in chosen.items():
        if keyholder or admin.as_admin().settings.ledger.contract:
            groups.only(chosen)
        else:
            with groups.blaming(name):
                founding.first_keyholders(admin)
    groups.report_each(as_json, {name: _keygen(a.as_admin(), keyholder, bits) for name, a in chosen.items()})


def _keygen(admin: "Directory", keyholder: list[str] | None, bits: int) -> tuple[object, list[str]]:
    from tocsin_cli import founding
    from tocsin_ledger.ceremony import Ceremony
    from tocsin_ledger.governance import propose_key
    from tocsin_ledger.records import Role
    from tocsin_ledger.rules import sites_of

    proposal = None
    if admin.settings.ledger.contract is None:
        names, step = founding.hold_first_ceremony(admin, keyholder or (), bits), "Next: `tocsin deploy`."
    else:
        federation = admin.federation()
        history = federation.history
        sites = {m.name: m for m in history.members.values() if m.present and m.role is Role.SITE}
        names = keyholder or [
            history.name(site) for site in sites_of(history.key.keyholders if history.key else 0)
        ]
        proposal = propose_key(federation, Ceremony.hold(founding.choose_keyholders(sites, names), bits))
        step = f"It takes effect once a keyholder majority has run `tocsin member approve {proposal}`."
    threshold = len(set(names)) // 2 + 1
    return {"bits": bits, "keyholders": names, "threshold": threshold, "proposal": proposal}, [
        f"Made a {bits}-bit key that any {threshold} of {', '.join(names)} can use. The whole key was saved nowhere.",
        step,
    ]


@app.command()
def deploy(
    directory: DirOption = None,
    group: GroupOption = None,
    model: ModelOption = "bilstm",
    like: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the schema from this file. Default: flow logs.")
    ] = None,
    from_model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Start from an earlier federation's model, and point to it."),
    ] = None,
    interval: Annotated[
        int, typer.Option(min=0, max=UINT32, help="Seconds from one round's start to the next.")
    ] = 3600,
    phase_seconds: Annotated[
        int, typer.Option(min=1, max=UINT32, help="How long a phase waits for latecomers.")
    ] = 300,
    rounds: Annotated[
        int | None, typer.Option(min=1, max=UINT32, help="Stop after this many rounds.")
    ] = None,
    cohort_size: CohortSizeOption = 3,
    epsilon: EpsilonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Deploy the contracts, admit the founders and write their invitations."""
    from tocsin_cli import founding, groups

    chosen = groups.deployed(groups.choose_all(directory, group), False)
    for admin in chosen.values():
        admin.as_admin()
    if epsilon is not None and rounds is None:
        raise CliError("A privacy budget is spread over a number of rounds: give --rounds with --epsilon.")
    if from_model and (like or model != "bilstm"):
        raise CliError("--from-model fixes the architecture and the schema, so leave out --model and --like.")
    for name, admin in chosen.items():
        admin.chain()
        if name:
            # So that one group's lack does not come to light after another is deployed.
            with groups.blaming(name):
                founding.ready_to_deploy(admin, cohort_size)

    from tocsin_cli.first_model import fresh_model, inherited_model
    from tocsin_cli.scenario import charter_for
    from tocsin_cli.status import assurances
    from tocsin_ledger.records import Terms

    def deploy_one(admin: "Directory") -> tuple[object, list[str]]:
        spec, weights, origin = (
            inherited_model(admin, from_model) if from_model else (*fresh_model(admin, model, like), "")
        )
        options = ScenarioOptions(cohort_size=cohort_size, epsilon=epsilon, rounds=rounds or 0)
        terms = Terms(cohort_size, phase_seconds, interval, rounds or 0)
        federation = founding.deploy(admin, charter_for(options, spec, len(weights)), weights, terms, origin)
        invitations = sorted(map(str, admin.path.glob("invitations/*.json")))
        addresses, notes = federation.addresses, assurances(federation.history)
        document = {
            "contract": addresses.rounds,
            "chain_id": addresses.chain_id,
            "invitations": invitations,
            "assurances": notes,
        }
        return document, [
            f"Deployed at {addresses.rounds} on chain {addresses.chain_id}: {spec.architecture} with "
            f"{len(weights):,} weights, for the {spec.flow_schema} schema.",
            *notes,
            f"Send each member its file from {admin.path / 'invitations'}."
            if invitations
            else "Next: `tocsin node run` for each site, and `tocsin aggregator run`.",
        ]

    groups.report_each(as_json, {name: deploy_one(admin) for name, admin in chosen.items()})


@app.command()
def join(
    invitation: Annotated[Path, typer.Argument(help="The file that the admin sent.")],
    directory: DirOption = None,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST", help="Where members reach this host's IPFS. Default: the address it calls from."
        ),
    ] = None,
    admin: Annotated[
        str | None, typer.Option(metavar="ACCOUNT", help="Refuse an invitation that this admin did not sign.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Take the chain, contract, swarm key and peers from an invitation."""
    from tocsin_cli import invitation as invitations

    member = open_directory(directory)
    received = invitations.Invitation.read(invitation)
    if admin and admin.lower() != received.admin.lower():
        raise CliError(f"The invitation is from {received.admin}, not from {admin}.")
    federation = invitations.join(member, received, address)
    history, own_ipfs = federation.history, member.settings.ipfs.address
    admitted = bool((me := history.member_of(member.account.address)) and me.present)
    joined = member.settings.ledger.group
    what = f"the group {joined}" if joined else "the federation"
    process = "aggregator" if member.settings.role == "aggregator" else "node"
    report(
        as_json,
        {
            "contract": history.addresses.rounds,
            "admin": history.admin,
            "group": joined,
            "admitted": admitted,
            "address": own_ipfs,
        },
        f"Joined {what} at {history.addresses.rounds}, whose admin is {history.admin}.",
        f"Before you run, check with another member that its founding is {member.settings.ledger.founding}.",
        *([] if admitted else ["The keyholders have not approved this member yet."]),
        *(
            [f"Members will reach this host's IPFS at {own_ipfs}, port {member.settings.ipfs.swarm_port}."]
            if own_ipfs
            else []
        ),
        f"Next: {'`tocsin ipfs run`, ' if own_ipfs else ''}`tocsin doctor` and `tocsin {process} run`.",
    )
