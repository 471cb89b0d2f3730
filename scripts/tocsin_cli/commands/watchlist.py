"""`tocsin watchlist`: the outside addresses that several trusted sites have reported."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options import outputs
from tocsin_cli.options.directory import DirOption, open_directory
from tocsin_cli.terminal.output import JsonFlag
from tocsin_system.text import printable

if TYPE_CHECKING:
    from tocsin_node.member.directory import Directory
    from tocsin_node.sharing.watchlist import WatchList

app = typer.Typer()


class ListFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    STIX = "stix"
    ZEEK = "zeek"


@app.command()
def watchlist(
    directory: DirOption = None,
    list_format: Annotated[
        ListFormat | None,
        typer.Option(
            "--format", help="stix is a STIX 2.1 bundle, and zeek a Zeek intel file. Default: text."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Replace this file, in one step.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Derive the watch list from the ledger, with its evidence. Exits 1 if a batch is out of reach."""
    import json

    from tocsin_node.sharing.exports import stix_bundle, zeek_intel
    from tocsin_system.files import write_durably
    from tocsin_system.text import notify

    if as_json and list_format not in (None, ListFormat.JSON):
        raise CliError("Give either --json or --format.")
    list_format = ListFormat.JSON if as_json else list_format or ListFormat.TEXT
    outputs.check_output(output, outputs.WATCH_LISTS[list_format])
    found, unread, notes = _derive(open_directory(directory))
    match list_format:
        case ListFormat.JSON:
            text = json.dumps(found.model_dump(mode="json", exclude={"peers"}) | {"unread": unread}, indent=2)
        case ListFormat.STIX:
            text = json.dumps(stix_bundle(found), indent=2)
        case ListFormat.ZEEK:
            text = zeek_intel(found).removesuffix("\n")
        case _:
            text = "\n".join(map(printable, _lines(found)))
    if output:
        write_durably(output, f"{text}\n".encode(), 0o640)
    else:
        print(text)
    for note in notes:
        notify(note)
    if any(batch["may_arrive"] for batch in unread):
        raise typer.Exit(1)


def _derive(directory: "Directory") -> tuple["WatchList", list[dict[str, object]], list[str]]:
    import time
    from collections import Counter
    from contextlib import closing

    from tocsin_ledger.errors import BadBlob
    from tocsin_node.response.service import boundary_of
    from tocsin_node.sharing.exports import moment
    from tocsin_node.sharing.inbox import Inbox
    from tocsin_node.sharing.reports import LIFETIME_SECONDS
    from tocsin_node.sharing.watchlist import FIRST_READ_SECONDS, WatchList

    if directory.settings.role == "admin":
        raise CliError("Alerts are encrypted for members, and an admin is not one; name a site with --dir.")
    federation, now = directory.federation(), time.time()
    history, me = federation.history, federation.me
    if not me.present:
        raise CliError(f"{me.name} is no longer a member of this federation.")
    federation.ipfs.peer_id()
    with closing(Inbox(federation, me.number, directory.encryption_key, hold=False)) as inbox:
        inbox.update(now)
        while inbox.waiting() and time.time() < now + FIRST_READ_SECONDS:
            time.sleep(0.05)
            inbox.update(now)
    unread: list[dict[str, object]] = [
        {
            "site": history.name(posting.member),
            "cid": posting.blob.cid,
            "problem": str(problem),
            "may_arrive": not isinstance(problem, BadBlob),
        }
        for posting, problem in inbox.problems().items()
    ]
    notes = [
        f"{count} batch(es) from {site} {'are out of reach, so the list may be short' if later else 'are bad'}."
        for (site, later), count in Counter((batch["site"], batch["may_arrive"]) for batch in unread).items()
    ]
    earlier = max((p.time for p in history.alerts if not p.recipients >> me.number & 1), default=0)
    if earlier + LIFETIME_SECONDS > now:
        notes.append(
            "This member cannot read batches from before it joined, so its list may be shorter than "
            f"the others' until {moment(earlier + LIFETIME_SECONDS)}."
        )
    return WatchList.of(history, inbox, boundary_of(directory), now), unread, notes


def _lines(found: "WatchList") -> list[str]:
    from tocsin_node.sharing.exports import moment

    lines = [] if found.entries else ["No address is listed."]
    for entry in found.entries:
        lines.append(
            f"{entry.address}  {entry.sites} sites, trust {entry.trust:.2f}, until {moment(entry.expires)}"
        )
        lines += [f"    {evidence}, last at {moment(evidence.last)}" for evidence in entry.evidence]
    if found.not_outside:
        lines.append(f"Left out: {found.not_outside} listed address(es) in the home network, or not public.")
    return lines
