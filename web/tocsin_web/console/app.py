"""The console's addresses. Only a verdict changes anything."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from flask import Blueprint, Flask, Response, abort, redirect, request
from werkzeug import Response as Answer
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from tocsin_detector.casebook.casebook import LONGEST_NOTE
from tocsin_detector.casebook.database import transaction
from tocsin_detector.casebook.entry import listed_flows
from tocsin_detector.casebook.reading import STATES, CaseReader
from tocsin_detector.flows.schema import ATTACK, BENIGN
from tocsin_system.errors import TocsinError
from tocsin_web.console.desk import Desk
from tocsin_web.console.guard import Guard
from tocsin_web.console.rendering import render
from tocsin_web.pages import HEADERS

_VERDICTS = {"confirm": ATTACK, "dismiss": BENIGN, "undo": None}
_LONGEST_QUERY, _LAST_NUMBER = 100, 2**62
_STATIC = {
    "explorer.css": ("explorer", "text/css"),
    "bell.svg": ("explorer", "image/svg+xml"),
    "console.css": ("console", "text/css"),
    "news.js": ("console", "text/javascript"),
}
# With no referrer at all, a browser would hide the origin of the console's own forms too.
_HEADERS = HEADERS | {"Referrer-Policy": "same-origin", "Cache-Control": "no-store"}


def create_app(desk: Desk, guard: Guard) -> Flask:
    app, pages = Flask(__name__, static_folder=None), Blueprint("pages", __name__)
    app.before_request(guard.check)

    @contextmanager
    def reading() -> Iterator[CaseReader]:
        with transaction(desk.casebook.path) as connection:
            yield CaseReader(connection)

    def page(template: str, cases: CaseReader | None, **values: Any) -> str:
        here = request.full_path.removeprefix(guard.root).removesuffix("?")
        version = _version(desk, cases) if cases else ""
        return render(template, desk=desk, root=guard.root, here=here, version=version, cases=cases, **values)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[str, int]:
        return page("error", None, error=error), error.code or 500

    @app.errorhandler(TocsinError)
    def explain_trouble(error: TocsinError) -> tuple[str, int]:
        return explain(ServiceUnavailable(str(error)))

    @pages.get("/")
    def hosts() -> str | Answer:
        query = request.args.get("q", "").strip().lower()[:_LONGEST_QUERY]
        skip = min(max(request.args.get("skip", 0, int), 0), _LAST_NUMBER)
        with reading() as cases:
            found = cases.hosts(skip, query)
            if query and not found and (alert_id := desk.casebook.find(query)):
                return redirect(f"{guard.root}/alerts/{alert_id}", 303)
            return page("hosts", cases, hosts=found, skip=skip, query=query)

    @pages.get("/hosts/<address>")
    def host(address: str) -> str:
        with reading() as cases:
            found = cases.host(address) or abort(404, "No alert that is kept names this host.")
            return page("host", cases, host=found, alerts=cases.of_host(address, _before()))

    @pages.get("/alerts")
    def alerts() -> str:
        if (state := request.args.get("state", "open")) not in STATES:
            abort(404, "Alerts have no such state.")
        with reading() as cases:
            return page("alerts", cases, state=state, alerts=cases.in_state(state, _before()))

    @pages.get("/alerts/<alert_id>")
    def alert(alert_id: str) -> str:
        with reading() as cases:
            case = cases.alert(alert_id) or abort(404, "There is no such alert, or it is no longer kept.")
            return page("alert", cases, case=case, flows=listed_flows(case.line), by=cases.dismissal_of(case))

    @pages.post("/alerts/<alert_id>")
    def judge(alert_id: str) -> Answer:
        word, note = request.form.get("verdict", ""), request.form.get("note", "").strip()
        if word not in _VERDICTS or len(note) > LONGEST_NOTE:
            abort(
                400, f"A verdict is confirm, dismiss or undo, with a note of up to {LONGEST_NOTE} characters."
            )
        with reading() as cases:
            cases.alert(alert_id) or abort(404, "There is no such alert, or it is no longer kept.")
        desk.casebook.judge(alert_id, _VERDICTS[word], note)
        back = request.form.get("back", "")
        back = back if back.startswith("/") and back.isprintable() else f"/alerts/{alert_id}"
        path, _, query = back.partition("?")
        kept = [part for part in query.split("&") if part and not part.startswith("judged=")]
        return redirect(f"{guard.root}{path}?{'&'.join([*kept, f'judged={alert_id}'])}", 303)

    @pages.get("/scorecard")
    def scorecard() -> str:
        score = None
        if member := desk.member:
            from tocsin_node.scorecard.card import site_score

            score = site_score(member.model_file, member.state)
        with reading() as cases:
            return page("scorecard", cases, score=score)

    @pages.get("/version")
    def version() -> Response:
        with reading() as cases:
            return Response(_version(desk, cases), mimetype="text/plain")

    @pages.get("/static/<name>")
    def static(name: str) -> Response:
        package, kind = _STATIC.get(name) or abort(404)
        return Response((files(f"tocsin_web.{package}") / "static" / name).read_bytes(), mimetype=kind)

    app.register_blueprint(pages, url_prefix=guard.root)
    return app


def _version(desk: Desk, cases: CaseReader) -> str:
    return f"{cases.counts['alerts']} {cases.counts['verdicts']} {desk.reading} {len(desk.troubles)}"


def _before() -> tuple[float, int]:
    """A page is named by the alert before its first, so it holds still while new ones come."""
    number = min(max(request.args.get("number", 0, int), 0), _LAST_NUMBER)
    return request.args.get("before", math.inf, float), number
