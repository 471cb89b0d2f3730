"""An admin's device groups. Each is a whole federation, kept in a folder of the admin's directory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import tomlkit

from tocsin_cli.directory import GROUPS_FOLDER, Directory
from tocsin_cli.directory_option import SETTINGS_FILE, open_directory
from tocsin_cli.errors import CliError
from tocsin_cli.founding import founders
from tocsin_cli.group_options import checked_group
from tocsin_cli.output import report
from tocsin_ledger.joining import JoinRequest
from tocsin_ledger.storage import write_secret

Chosen = Mapping[str | None, Directory]
"""All of an admin's groups by name, or under None the one federation that a command was pointed at."""


def groups_of(admin: Directory) -> dict[str, Directory]:
    found = (Directory(path.parent) for path in sorted(admin.path.glob(f"{GROUPS_FOLDER}/*/{SETTINGS_FILE}")))
    return {group.path.name: group for group in found if _is_in_use(group)}


def group_of(admin: Directory, name: str | None) -> Directory:
    """Makes the group if it is new."""
    if name is None or name == admin.settings.ledger.group:
        return admin
    if admin.settings.ledger.group:
        raise CliError(f"{admin.path} is for the group {admin.settings.ledger.group}, not for {name}.")
    path = admin.path / GROUPS_FOLDER / checked_group(name)
    if not (path / SETTINGS_FILE).exists():
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        settings = {"version": 1, "role": "admin", "ledger": {"group": name}}
        write_secret(path / SETTINGS_FILE, tomlkit.dumps(settings).encode())
    return Directory(path)


def choose_all(path: Path | None, name: str | None) -> Chosen:
    """The named group; else the directory's own federation; else, where it has none, every group."""
    directory = open_directory(path)
    if name == directory.settings.ledger.group and (name or _is_in_use(directory)):
        return {None: directory}
    groups = groups_of(directory)
    if name is None:
        return dict(groups.items()) or {None: directory}
    if name not in groups:
        known = ", ".join(groups) or directory.settings.ledger.group or "none"
        raise CliError(f"{directory.path} has no group called {name}; it has {known}.")
    return {None: groups[name]}


def choose_one(path: Path | None, name: str | None) -> Directory:
    return only(choose_all(path, name))


def only(chosen: Chosen) -> Directory:
    if len(chosen) > 1:
        raise CliError(f"Name one of the groups with --group: {', '.join(map(str, chosen))}.")
    return next(iter(chosen.values()))


def deployed(chosen: Chosen, wanted: bool = True) -> Chosen:
    """Those that are deployed, or that are not. If that leaves none, all: each will say what is wrong."""
    return {name: d for name, d in chosen.items() if bool(d.settings.ledger.contract) == wanted} or chosen


def groups_for(admin: Directory, requests: Sequence[JoinRequest], assigned: str | None) -> list[str | None]:
    """The group that each member belongs in, or None for the admin's own federation."""
    assigned, groups = assigned or admin.settings.ledger.group, groups_of(admin)
    names = [request.group or (assigned and checked_group(assigned)) for request in requests]
    known = sorted({*groups, *filter(None, names)})
    founding = {
        founder.account: name
        for name, group in groups.items()
        if not group.settings.ledger.contract
        for founder in founders(group)
    }
    for request, name in zip(requests, names, strict=True):
        if assigned and name != assigned:
            raise CliError(f"{request.name} asked to join the group {name}, not {assigned}.")
        if name is None and known and not _is_in_use(admin):
            raise CliError(f"{request.name} declares no group; give it one with --group: {', '.join(known)}.")
        if (other := founding.get(request.account, name)) != name:
            raise CliError(f"{request.name} is already a founder of the group {other}.")
    return names


@contextmanager
def blaming(name: str | None) -> Iterator[None]:
    """Among several groups, an error must say which."""
    try:
        yield
    except CliError as error:
        if name is None:
            raise
        raise CliError(f"Group {name}: {error}") from None


def report_each(
    as_json: bool, reports: Mapping[str | None, tuple[object, Iterable[str]]], **summary: object
) -> None:
    """`reports` has the keys of a `Chosen`, and for each a document and its lines."""
    if None in reports:
        return report(as_json, reports[None][0], *reports[None][1])
    lines = [line for name, (_, own) in reports.items() for line in ("", f"Group {name}", *own)]
    return report(
        as_json, summary | {"groups": {name: each[0] for name, each in reports.items()}}, *lines[1:]
    )


def _is_in_use(directory: Directory) -> bool:
    return bool(directory.settings.ledger.contract or any(directory.path.glob("founders/*.json")))
