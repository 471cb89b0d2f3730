"""The `tocsin` command: gathers the commands and turns each known error into one sentence."""

import gc
import importlib
import pkgutil
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from tocsin_cli import commands
from tocsin_cli.errors import KNOWN_ERRORS, sentence_of
from tocsin_cli.output import printable

# As a new user meets them: trying it, detecting, founding, running, changing, checking and responding.
_ORDER = (
    "demo simulate report data flows evaluate calibrate detect model devnet init keygen deploy join ipfs node "
    "aggregator device status doctor member federation export audit trace prune explore watchlist blocks controller"
)


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        places = {name: place for place, name in enumerate(_ORDER.split())}
        for command in self.commands.values():
            # A summary that is given is wrapped, where one that is derived is cut short.
            command.short_help = (command.help or "").partition("\n\n")[0]
        return sorted(self.commands, key=lambda name: places.get(name, len(places)))


app = typer.Typer(
    cls=_Commands,
    help="Train one intrusion detector together, without sharing traffic.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{_module.name}").app)


def main() -> None:
    # At the default, a tenth of start-up goes on collections that find nothing among the modules being loaded.
    gc.set_threshold(50_000)
    try:
        app(prog_name="tocsin")
    except KNOWN_ERRORS as error:
        print(f"tocsin: {printable(sentence_of(error))}", file=sys.stderr)
        sys.exit(2)
