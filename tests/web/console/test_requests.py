"""Who the console answers, and what it does with odd requests and odd logs."""

import re

import pytest

from tests.detector.casework import CALLER, calls, lines_on, scan
from tests.detector.traffic import HEADER
from tocsin_detector.casebook.casebook import Casebook
from tocsin_detector.casebook.database import labels_in
from tocsin_detector.flows import FlowError, InputSettings
from tocsin_detector.live.reloader import PolicyFiles, Reloader
from tocsin_detector.starter import STARTER
from tocsin_web.console.app import create_app
from tocsin_web.console.desk import Desk
from tocsin_web.console.guard import Guard

OWN = {"Origin": "http://localhost"}


@pytest.fixture
def desk(tmp_path):
    return Desk(
        Casebook(tmp_path / "casebook"), Reloader(PolicyFiles(STARTER), None, None, print), None, print
    )


@pytest.fixture
def visit(desk):
    desk.casebook.write(lines_on(scan(), calls()))
    guard = Guard()
    client = (app := create_app(desk, guard)).test_client()
    page = client.get(f"/?token={guard.token}", follow_redirects=True)
    assert CALLER in page.text
    alert = re.search(r'action="([^"]*/alerts/[^"]*)"', client.get(f"{guard.root}/alerts").text)[1]
    return app, guard, client, alert


def test_without_the_token_no_address_gives_anything(visit, desk):
    app, guard, _, alert = visit
    paths = [re.sub("<.*>", "x", rule.rule) for rule in app.url_map.iter_rules()]
    for path in (*paths, alert, "/", "/?token=wrong", "/?token=\N{SNOWMAN}", "/nothing"):
        for headers in (OWN, OWN | {"Authorization": "Bearer wrong"}):
            for method in ("GET", "POST"):
                answer = app.test_client().open(
                    path, method=method, headers=headers, data={"verdict": "dismiss"}
                )
                assert answer.status_code == 401 and guard.root not in answer.text
    assert labels_in(desk.casebook.path) == []


def test_with_the_cookie_other_hosts_and_origins_are_still_refused(visit, desk):
    app, guard, client, alert = visit
    bearer = {"Authorization": f"Bearer {guard.token}"}
    for host in (
        "console.example",
        "localhost.example",
        "127.0.0.1.example",
        "localhost:1@example",
        "192.0.2.1",
    ):
        assert client.get(alert, headers=bearer | {"Host": host}).status_code == 421
    for headers in (
        *({"Origin": origin} for origin in ("http://console.example", "http://localhost:1", "null")),
        *(OWN | {"Sec-Fetch-Site": site} for site in ("same-site", "cross-site")),
        {},
    ):
        assert client.post(alert, headers=headers, data={"verdict": "dismiss"}).status_code == 403
    assert client.get(f"{alert}?verdict=dismiss").status_code == 200
    assert labels_in(desk.casebook.path) == []
    assert app.test_client().post(alert, headers=bearer, data={"verdict": "dismiss"}).status_code == 303
    assert len(labels_in(desk.casebook.path)) == 1
    cookie = client.get_cookie("tocsin_console", path=guard.root)
    assert cookie.http_only and cookie.same_site == "Strict"


def test_odd_requests_get_a_page_and_a_verdict_leads_nowhere_else(visit):
    _, guard, client, alert = visit
    for path, status in {
        "/?skip=-5": 200,
        f"/?skip={10**30}": 200,
        "/?q=%00%ff'%22%25": 200,
        f"/alerts?before=nan&number={10**30}&judged=x": 200,
        f"/hosts/{CALLER}?before=0": 200,
        "/alerts?state=x": 404,
        "/alerts/x": 404,
        "/hosts/x": 404,
        "/static/app.py": 404,
    }.items():
        assert client.get(guard.root + path).status_code == status, path
    assert client.get(f"{guard.root}/?q={alert.rpartition('/')[2][:8]}").location == alert
    for data in ({"verdict": "x"}, {"verdict": "confirm", "note": "x" * 501}):
        assert client.post(alert, headers=OWN, data=data).status_code == 400
    for back in ("//console.example", "http://console.example", "/\r\nX: y"):
        answer = client.post(alert, headers=OWN, data={"verdict": "undo", "back": back})
        assert answer.location.startswith(f"{guard.root}/")


def test_a_bad_log_stops_the_start_but_after_a_good_one_it_is_shown(desk, tmp_path):
    good, bad = tmp_path / "conn.log", tmp_path / "notes.txt"
    good.write_text(HEADER + scan())
    bad.write_text("Dear diary\n")
    with pytest.raises(FlowError, match="notes"), desk.working([bad], [], InputSettings(), follow=False):
        pass
    desk, guard = Desk(desk.casebook, desk.runner.reloader, None, print), Guard()
    with desk.working([good, bad], [], InputSettings(), follow=False):
        pass
    page = create_app(desk, guard).test_client().get(f"/?token={guard.token}", follow_redirects=True).text
    assert "Cannot detect." in page and "10.0.0.7" in page
