"""Which of a directory's federations a command acts on, and how it reports on several."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tocsin_cli.errors import CliError
from tocsin_cli.options.directory import open_directory
from tocsin_cli.terminal.output import report
from tocsin_node.admin.groups import groups_of, is_in_use
from tocsin_node.errors import NodeError
from tocsin_node.member.directory import Directory

Chosen = Mapping[str | None, Directory]
"""All of an admin's groups by name, or under None the one federation that a command was pointed at."""


def choose_all(path: Path | None, name: str | None) -> Chosen:
    """The named group; else the directory's own federation; else, where it has none, every group."""
    directory = open_directory(path)
    if name == directory.settings.ledger.group and (name or is_in_use(directory)):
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


@contextmanager
def blaming(name: str | None) -> Iterator[None]:
    """Among several groups, an error must say which."""
    try:
        yield
    except NodeError as error:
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
