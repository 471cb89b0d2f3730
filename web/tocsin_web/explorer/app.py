"""The explorer's addresses. All are read-only."""

import ipaddress
import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from tocsin_web.explorer.index import SHORTEST_CID, SHORTEST_HASH
from tocsin_web.explorer.rendering import render, render_report
from tocsin_web.explorer.search import MOST_HITS, search
from tocsin_web.explorer.source import Watch
from tocsin_web.explorer.tables import TABLES, summary
from tocsin_web.pages import HEADERS

LONGEST_QUERY = 200
_MEDIA = {"csv": "text/csv", "json": "application/json", "html": "text/html"}

K = TypeVar("K")
V = TypeVar("V")


def is_own_host(header: str, names: Collection[str]) -> bool:
    """Another site can point its own name at this address and then read the pages. It cannot own an IP address."""
    try:
        host = urlsplit(f"//{header}").hostname or ""
        return host in ("localhost", *map(str.lower, names)) or bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def create_app(watch: Watch, names: Collection[str] = ()) -> Flask:
    """`names` are the host names, beyond localhost, that a browser may know this server by."""
    app = Flask(__name__)

    def page(template: str, **values: Any) -> str:
        return render(watch, f"{template}.html", until=request.args.get("until", type=int), **values)

    def attachment(text: str | Iterator[str], name: str, kind: str) -> Response:
        cut = f"-cut-short-at-block-{watch.head.number}" if watch.trouble else ""
        disposition = {"Content-Disposition": f"attachment; filename=tocsin-{name}{cut}.{kind}"}
        return Response(text, mimetype=_MEDIA[kind], headers=disposition)

    @app.before_request
    def check_host() -> Response | None:
        if is_own_host(request.headers.get("Host", ""), names):
            return None
        advice = "This explorer does not answer to that host name. Start it with --allow-host NAME.\n"
        return Response(advice, 421, mimetype="text/plain")

    @app.before_request
    def hold_downloads() -> None:
        if watch.reading_to is not None and request.path.startswith("/downloads/"):
            abort(503, "The ledger is still being read, so this file would be cut short. Try again soon.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[str, int]:
        return page("error", error=error), error.code or 500

    @app.get("/", defaults={"name": "overview"})
    @app.get("/<any(verdicts, rounds, sites, models, alerts, audit, downloads):name>")
    def section(name: str) -> str:
        return page(name)

    @app.get("/rounds/<int:number>")
    def one_round(number: int) -> str:
        with watch.lock:
            return page("round", round=_found(watch.index.history.rounds, number, f"no round {number}"))

    @app.get("/sites/<int:number>")
    def one_site(number: int) -> str:
        with watch.lock:
            return page("site", member=_found(watch.index.history.members, number, f"no member {number}"))

    @app.get("/models/<int:number>")
    def one_model(number: int) -> str:
        with watch.lock:
            return page("model", model=_found(watch.index.models, number, f"no model from round {number}"))

    @app.get("/search")
    def results() -> str:
        query = request.args.get("q", "")[:LONGEST_QUERY]
        limits = {"hits": MOST_HITS, "hash": SHORTEST_HASH, "cid": SHORTEST_CID}
        with watch.lock:
            return page("search", query=query, hits=search(watch.index, watch.recent, query), limits=limits)

    @app.get("/version")
    def version() -> Response:
        return Response(watch.version, mimetype="text/plain")

    @app.get("/downloads/<name>.<any(csv, json):kind>")
    def table(name: str, kind: str) -> Response:
        found = _found(TABLES, name, "no such table")
        found = found.cut_short(watch.head.number) if watch.trouble else found
        return attachment(found.as_csv(watch) if kind == "csv" else found.as_json(watch), name, kind)

    @app.get("/downloads/summary.json")
    def whole() -> Response:
        with watch.lock:
            return attachment(json.dumps(summary(watch), indent=2), "summary", "json")

    @app.get("/downloads/report.html")
    def report() -> Response:
        return attachment(render_report(watch), "report", "html")

    return app


def _found(among: Mapping[K, V], key: K, lack: str) -> V:
    return among[key] if key in among else abort(404, f"The ledger has {lack}.")
