"""The real command, in a real browser."""

import json
import os
import time

import pytest

from tests.detector.casework import CALLER, DAY, SCANNER, SERVER, calls, make_site, scan
from tests.detector.traffic import HEADER, START
from tests.web.explorer.browser import PHONE, chromium

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def reload_until(page, text):
    give_up = time.monotonic() + 60
    while text not in page.inner_text("main"):
        assert time.monotonic() < give_up, page.inner_text("main")
        time.sleep(0.2)
        page.reload()


def test_trying_it_on_a_log_from_a_phone(browser, console, tocsin, tmp_path):
    (tmp_path / "conn.log").write_text(HEADER + scan() + calls())
    (tmp_path / "dns.log").write_text(f"#fields\tts\tquery\tanswers\n{START}\t{MARKUP}\t{SERVER}\n")
    first, page, complaints = console("conn.log"), browser.new_page(**PHONE), []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(first["url"])
    assert first["token"] not in page.url
    reload_until(page, CALLER)

    def go(selector):
        with page.expect_navigation():
            page.click(selector)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert not page.locator("main img").count()
        return page.inner_text("main")

    assert MARKUP in go(f"text={CALLER}")
    assert "every 62 s" in go(".alerts .name") and page.locator(".plot rect").count() > 10
    page.fill("[name=note]", MARKUP)
    page.press("[name=note]", "Enter")
    assert f"Note: {MARKUP}" in go("button:text-is('Dismiss')")
    assert "Dismissed" not in go("button:text-is('Undo')")
    alert_id = page.url.partition("judged=")[2]
    assert "the starter" in go("nav >> text=Scorecard")
    go("nav >> text=Alerts")
    assert go(f"li:has-text('{SCANNER}') >> text=Confirm").startswith("Confirmed.")

    state = os.environ | {"XDG_STATE_HOME": str(tmp_path / "user")}
    assert tocsin("verdict", alert_id[:8], "dismiss", env=state).stdout.startswith("Dismissed:")
    page.wait_for_selector("#news")
    assert complaints == []
    first["process"].terminate()
    assert first["process"].wait() == 0
    page.wait_for_selector("#lost")

    page.goto(console("conn.log")["url"])
    reload_until(page, "suppressed")
    assert page.locator(".tiles .big").all_inner_texts()[:3] == ["0", "1", "1"]


def test_in_a_members_directory_it_follows_the_logs_and_shows_what_others_say(browser, console, tmp_path):
    log = make_site(tmp_path, "") / "logs" / "conn.log"
    report = {"site": MARKUP, "trust": 0.9, "first": 1, "last": 2, "flows": 77, "handshakes": 70}
    report |= {"direction": "outbound", "protocol": 6, "port": 4443, "transaction": "0x"}
    entry = {"address": SERVER, "expires": 2**40, "sites": 2, "trust": 1.8, "last": 2, "evidence": [report]}
    (tmp_path / "watchlist.json").write_text(json.dumps({"version": 1, "entries": [entry]}))
    page = browser.new_page()
    page.goto(console()["url"])
    assert "No flow has raised an alert yet." in page.inner_text("main")

    def append(text):
        with log.open("a") as file:
            file.write(text)

    append(calls() + scan())
    page.click(f"text={CALLER}")
    page.click(".alerts .name")
    page.wait_for_selector(f"text={MARKUP} (trust 0.90): 77 outbound flows")
    page.click("nav >> text=Alerts")
    with page.expect_navigation():
        page.click(f"li:has-text('{SCANNER}') >> text=Dismiss")
    append(scan(start=3 * DAY) + scan(start=3 * DAY, src="10.0.0.8"))
    page.goto(page.url.partition("?")[0])
    reload_until(page, "10.0.0.8")
    assert SCANNER not in page.inner_text("main")
