"""Turns what a desk holds into HTML. No template uses `safe`, so text from a log stays text."""

import time
from functools import cache
from typing import Any
from urllib.parse import quote

from flask import request
from jinja2 import Environment

from tocsin_detector.alerts.formats import PROTOCOLS
from tocsin_detector.alerts.wording import size_in_words, time_in_words
from tocsin_detector.casebook.casebook import LONGEST_NOTE
from tocsin_detector.casebook.reading import PAGE, STATES
from tocsin_node.scorecard.card import MODELS, comparison
from tocsin_system.errors import sentence_of
from tocsin_web.console import plots
from tocsin_web.pages import templates_of


def render(template: str, **values: Any) -> str:
    cases, judged = values["cases"], request.args.get("judged")
    values["judged"] = cases.alert(judged) if cases and judged else None
    return _environment().get_template(f"{template}.html").render(now=time.time(), **values)


@cache
def _environment() -> Environment:
    environment = templates_of("tocsin_web.console")
    environment.filters.update(
        clock=plots.clock,
        counted=lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
        duration=time_in_words,
        protocol=lambda number: PROTOCOLS.get(number, "" if number is None else number),
        risk=lambda risk: "<1" if 0 < risk < 1 else f"{risk:.0f}",
        segment=lambda text: quote(text, safe=":"),
        sentence=sentence_of,
        size=size_in_words,
    )
    environment.globals.update(
        LONGEST_NOTE=LONGEST_NOTE, MODELS=MODELS, PAGE=PAGE, STATES=STATES, comparison=comparison, plots=plots
    )
    return environment
