"""In a member's directory, the commands that read logs take what they are not told from its settings."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.options.detector import input_settings
from tocsin_detector.starter import STARTER
from tocsin_node.member import SETTINGS_FILE

if TYPE_CHECKING:
    from tocsin_detector.flows import InputSettings
    from tocsin_detector.live.reloader import PolicyFiles
    from tocsin_node.member.directory import Directory

SiteOption = Annotated[
    Path | None,
    typer.Option(
        "--dir",
        metavar="DIR",
        envvar="TOCSIN_DIR",
        help=f"Take defaults from this member's {SETTINGS_FILE}. Default: this directory's, if it has one.",
    ),
]
SiteModelOption = Annotated[
    Path | None,
    typer.Option(
        "--model",
        "-m",
        metavar="FILE",
        help="A model.safetensors file. Default: the site's, else the starter.",
    ),
]


@dataclass(frozen=True)
class SiteDefaults:
    """An option that was given always wins."""

    member: "Directory | None"
    model: Path
    home: list[str] | None
    plugins: list[str]
    inputs: "InputSettings"
    logs: list[Path] = field(default_factory=list)
    archives: list[Path] = field(default_factory=list)
    awaited_model: Path | None = None
    """Where the node will put its first model, while the starter stands in."""

    def unlabelled(self) -> "InputSettings":
        """Detection needs no labels, so a site's label sources must neither slow it nor stop it."""
        from tocsin_detector.flows import LabelSettings

        return self.inputs.model_copy(update={"labels": LabelSettings()}) if self.member else self.inputs

    def policy(
        self,
        calibration: Path | None,
        rules: Path | None,
        watchlist: Path | None,
        casebook: Path | None = None,
    ) -> "PolicyFiles":
        from tocsin_detector.live.reloader import PolicyFiles

        if member := self.member:
            from tocsin_node.sharing.watchlist import WATCHLIST_FILE

            suppress = member.settings.detect.suppress
            rules, watchlist = (
                rules or (suppress and member.path / suppress),
                watchlist or member.path / WATCHLIST_FILE,
            )
        casebook, awaited = casebook or self.inputs.labels.casebook, self.awaited_model
        return PolicyFiles(awaited or self.model, calibration, rules, watchlist, casebook, bool(awaited))


def member_here(directory: Path | None) -> "Directory | None":
    if directory is None and not Path(SETTINGS_FILE).exists():
        return None
    from tocsin_node.member.directory import Directory

    return Directory(directory or Path())


def site_defaults(
    directory: Path | None,
    inputs: Path | None,
    model: Path | None = None,
    home: list[str] | None = None,
    plugins: list[str] | None = None,
) -> SiteDefaults:
    if not (member := member_here(directory)):
        return SiteDefaults(None, model or STARTER, home, plugins or [], input_settings(inputs))
    settings = member.settings
    awaited = None if model or member.model_file.exists() else member.model_file
    own = settings.inputs.of_member(member.path)
    if inputs:
        given = input_settings(inputs)
        labels = given.labels.model_copy(update={"casebook": given.labels.casebook or own.labels.casebook})
        own = given.model_copy(update={"labels": labels})
    return SiteDefaults(
        member,
        model or (STARTER if awaited else member.model_file),
        home or list(settings.traffic.home),
        [*settings.plugins, *(plugins or ())],
        own,
        [member.path / path for path in settings.traffic.paths],
        [member.path / path for path in settings.detect.archive],
        awaited,
    )
