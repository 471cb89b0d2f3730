"""Turns a watch into HTML. Templates escape everything, and none of them uses `safe` on ledger data."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from tocsin_ledger.ethereum.abi import to_hex
from tocsin_ledger.record import agreement, reasons
from tocsin_ledger.record.summary import assurances, member_status
from tocsin_ledger.rules import for_version
from tocsin_ledger.terms import Phase, sites_of, words
from tocsin_web.explorer import charts, outcomes
from tocsin_web.explorer.columns import labelled
from tocsin_web.explorer.paging import page_of
from tocsin_web.explorer.source import Watch
from tocsin_web.explorer.tables import TABLES, iso_time, trust_of
from tocsin_web.pages import templates_of


def render(watch: Watch, template: str, *, standalone: bool = False, **values: Any) -> str:
    """A `standalone` page has no links, since nothing is there to follow them to."""
    with watch.lock:
        index = watch.index
        rules = for_version(index.history.addresses.version)
        page = _environment(standalone).get_template(template)
        return page.render(watch=watch, index=index, history=index.history, rules=rules, **values)


def render_report(watch: Watch) -> str:
    """One file that needs no server, and whose own policy forbids scripts and every request."""
    style = (files(__package__) / "static" / "explorer.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return render(watch, "report.html", standalone=True, style=Markup(style), style_digest=digest)


@cache
def _environment(standalone: bool) -> Environment:
    environment = templates_of("tocsin_web.explorer")
    environment.filters.update(
        change=lambda level, rules: _signed(None if level is None else rules.change_of(level)),
        clock=lambda timestamp: iso_time(timestamp).replace("T", " ").replace("Z", " UTC"),
        duration=_duration,
        fixed=lambda value: "" if value is None else f"{value:.2f}".replace("-", "\N{MINUS SIGN}"),
        hex0x=to_hex,
        labelled=labelled,
        signed=_signed,
        sites=sites_of,
        words=words,
    )
    environment.globals.update(
        Mark=outcomes.Mark,
        Phase=Phase,
        TABLES=TABLES,
        agreement=agreement,
        assurances=assurances,
        charts=charts,
        member_status=member_status,
        outcomes=outcomes,
        page_of=page_of,
        reasons=reasons,
        standalone=standalone,
        trust_of=trust_of,
    )
    return environment


def _signed(value: float | None, places: int = 3) -> str:
    if value is None:
        return "\N{EN DASH}"
    if not round(value, places):
        return f"{0:.{places}f}"
    return f"{value:+.{places}f}".replace("-", "\N{MINUS SIGN}")


def _duration(seconds: int) -> str:
    if seconds < 120:
        return f"{seconds} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
