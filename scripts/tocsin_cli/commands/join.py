"""`tocsin join`: from an invitation to a member."""

from pathlib import Path
from typing import Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options.directory import DirOption, open_directory
from tocsin_cli.terminal.output import JsonFlag, report

app = typer.Typer()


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
    from tocsin_node.member import invitation as invitations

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
