"""The explorer as people meet it: in Chromium, on a real federation and on its bundle."""

import json
import subprocess
import sys
import threading
import zipfile
from contextlib import ExitStack, contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from benchmarks.explorer_history import EventWatch
from tests.ledger.endpoint.stand_in import standing_in
from tests.support.federation import found
from tests.web.explorer.browser import PHONE, chromium
from tests.web.explorer.pages import MARKUP, SECTIONS, get
from tocsin_ledger.bundle import Bundle, export_bundle
from tocsin_ledger.errors import Unreachable
from tocsin_ledger.ethereum.rpc import Chain
from tocsin_ledger.member.federation import Federation
from tocsin_node.member.archives import remember
from tocsin_services.processes import TOCSIN
from tocsin_system.http import CannotListen
from tocsin_web.explorer.app import create_app
from tocsin_web.explorer.rendering import render_report
from tocsin_web.explorer.server import serving, watch_of

PATIENCE_MS = 90_000
CLIPPED = """[...document.querySelectorAll(".scroll")]
    .filter((box) => box.firstElementChild.offsetWidth > box.clientWidth + 1).map((box) => box.ariaLabel)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def stopped():
    """Set before a server under an open page stops. The page's next poll then fails, in one of several ways."""
    return threading.Event()


@pytest.fixture
def explorer(stopped):
    @contextmanager
    def explorer(source):
        with serving(source) as url:
            yield url
            stopped.set()

    return explorer


@pytest.fixture
def visit(browser, stopped):
    """Opens an address. The test fails if the page complains or asks for anything from elsewhere."""
    complaints = []

    def hear(line):
        if not (stopped.is_set() and "net::ERR_" in line.text):
            complaints.append(line.text)

    def open_page(url, **options):
        context = stack.enter_context(browser.new_context(**options))
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", hear)
        page.on("request", lambda request: request.url.startswith(url) or complaints.append(request.url))
        page.goto(url)
        return page

    with ExitStack() as stack:
        yield open_page
    assert not complaints


@pytest.fixture(scope="module")
def lab(devnet, anvil, tmp_path_factory):
    lab = found(tmp_path_factory.mktemp("explored") / "federation", devnet, chain=anvil, interval=3600)
    lab.play()
    lab.settle()
    return lab


@pytest.fixture(scope="module")
def bundle(lab, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "ledger.zip"
    lab.federation.poll()
    export_bundle(lab.federation, path)
    return path


@pytest.fixture
def rewind(lab, bundle):
    """Undoes what the test did to the chain."""
    chain = lab.federation.chain
    snapshot = chain.request("evm_snapshot")
    yield lambda: chain.request("evm_revert", snapshot)
    chain.request("evm_revert", snapshot)


def post_alerts(lab, data):
    blob = lab.federation.ipfs.put(data)
    lab.sites[1].federation.call("Alerts", "post", blob.hash, blob.cid)
    return blob.cid


def test_a_live_page_follows_the_round_and_keeps_the_keyboard_s_place(lab, rewind, explorer, visit):
    with explorer(lab.federation) as url:
        page = visit(url)
        page.locator("#audit", has_text="Passed").wait_for()
        assert page.inner_text("#moment") == "Between rounds"
        page.focus(".grid a[href='/sites/1']")

        lab.skip_interval()
        lab.federation.chain.request("evm_mine")
        lab.start()
        lab.sites[0].do("submit_update")
        page.locator("#awaited", has_text="Awaiting site-1, site-2 until").wait_for()
        assert page.inner_text("#moment") == "Round 2: submit"
        assert (
            page.evaluate("document.activeElement.closest('.grid') && document.activeElement.text")
            == "site-1"
        )
    page.locator("#connection", has_text="not answering").wait_for()


def test_a_live_page_says_when_the_chain_answers_but_makes_no_blocks(
    lab, rewind, explorer, visit, monkeypatch
):
    monkeypatch.setattr("tocsin_web.explorer.source.QUIET_SECONDS", 0)
    watch = watch_of(lab.federation)
    watch.read()
    watch.read()
    assert watch.quiet_since is None, "no block is due between a devnet's rounds"
    lab.skip_interval()
    lab.federation.chain.request("evm_mine")
    lab.start()
    with explorer(watch) as url:
        page = visit(url)
        page.locator("#quiet", has_text="No new blocks").wait_for()
        monkeypatch.setattr("tocsin_web.explorer.source.QUIET_SECONDS", 30)
        lab.sites[0].do("submit_update")
        page.locator("#quiet").wait_for(state="detached")


@pytest.fixture
def endpoint(lab):
    """A stand-in for the chain, and the federation as seen through it."""
    real = lab.federation
    with standing_in(real.chain.name) as stand_in:
        yield stand_in, Federation(Chain(stand_in.url), real.ipfs, real.addresses.rounds, keep=1, wary=False)


def test_a_live_page_tells_of_null_replies_and_goes_on_after_them(lab, rewind, endpoint, explorer, visit):
    stand_in, federation = endpoint
    with explorer(federation) as url:
        page = visit(url)
        stand_in.methods["eth_getLogs"] = lambda *_: None
        cid = post_alerts(lab, b"after a null")
        page.locator("#incomplete", has_text="The pages stop at block").wait_for()
        stand_in.methods.clear()
        page.goto(url + "alerts")
        page.locator("code", has_text=cid).wait_for()
        page.locator("#incomplete").wait_for(state="detached")


@pytest.mark.parametrize("method", ["eth_getLogs", "eth_getBlockByNumber", "eth_getBlockReceipts"])
@pytest.mark.parametrize("reply", [None, [None], 7])
def test_no_odd_reply_stops_the_watch(lab, rewind, endpoint, method, reply):
    stand_in, federation = endpoint
    watch = watch_of(federation)
    watch.read()
    cid = post_alerts(lab, b"odd")
    stand_in.methods[method] = lambda *_: reply
    watch.read()
    assert watch.trouble
    stand_in.methods.clear()
    watch.read()
    assert (watch.trouble, [batch.blob.cid for batch in watch.index.history.alerts]) == ("", [cid])


def test_a_clicked_hash_stays_selected_as_the_page_moves_on(lab, rewind, explorer, visit):
    first = post_alerts(lab, b"first")
    with explorer(lab.federation) as url:
        page = visit(url)
        page.goto(url + "alerts")
        page.locator("code", has_text=first).click()
        page.locator("code", has_text=post_alerts(lab, b"second")).wait_for()
        assert page.evaluate("getSelection().toString()") == first

        page.locator(".lede").select_text()
        third = post_alerts(lab, b"third")
        page.locator("#connection", has_text="while text is selected").wait_for()
        page.evaluate("getSelection().removeAllRanges()")
        page.locator("code", has_text=third).wait_for()
        assert page.inner_text("#connection") == ""


def test_a_round_shows_the_chain_s_own_gas_and_hashes(lab, bundle):
    watch = watch_of(bundle)
    watch.read()
    text, round_ = get(create_app(watch).test_client(), "/rounds/1").text, lab.history.rounds[1]
    for posting in (*round_.updates.values(), *round_.shares.values()):
        receipt = lab.federation.chain.request("eth_getTransactionReceipt", "0x" + posting.transaction.hex())
        assert f"{posting.blob.cid} 0x{posting.transaction.hex()} {int(receipt['gasUsed'], 16):,}" in text


def test_it_forgets_what_the_chain_rolled_back_and_says_when_the_chain_is_gone(lab, rewind, monkeypatch):
    watch = watch_of(lab.admin.path)
    client = create_app(watch).test_client()
    dropped = post_alerts(lab, b"first")
    watch.read()
    watch.check()
    assert dropped in get(client, "/alerts").text

    rewind()
    kept = post_alerts(lab, b"second")
    watch.read()
    assert [batch["cid"] for batch in client.get("/downloads/alerts.json").json] == [kept]
    assert watch.audit is None
    watch.check()
    assert watch.audit.ok
    assert watch.audit.head == watch.head

    def refuse(*_):
        raise Unreachable("No chain answers.")

    with monkeypatch.context() as patch:
        patch.setattr(type(lab.federation.chain), "request", refuse)
        watch.read()
        assert "No chain answers." in get(client, "/").text
    watch.read()
    assert "No chain answers." not in get(client, "/").text


def test_a_bundle_can_be_searched_and_browsed_by_keyboard(lab, bundle, explorer, visit):
    update = lab.history.rounds[1].updates[2]
    with explorer(bundle) as url:
        page = visit(url)
        for _ in range(3):
            page.keyboard.press("Tab")
        page.keyboard.type(update.blob.cid[:20] + "\n")
        page.wait_for_url("**/search?*")
        for key in ("Tab", "Enter", "Tab"):
            page.keyboard.press(key)
        assert page.evaluate("document.activeElement.text") == "Sealed update of round 1"
        page.keyboard.press("Enter")
        page.wait_for_url("**/rounds/1")
        assert update.blob.hash.hex() in page.text_content("#records")


def test_awkward_names_stay_text_and_no_page_is_wider_than_a_phone(synthetic_events, explorer, visit):
    watch = EventWatch(synthetic_events)
    watch.read()
    with explorer(watch) as url:
        page = visit(url, **PHONE)
        for path in [*SECTIONS, "/rounds/2", "/sites/10", "/models/1", "/search?q=W", "/sites/0"]:
            page.goto(url + path[1:])
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"], path
            assert set(page.evaluate(CLIPPED)) <= {"Verdicts by site and round"}, path
            assert not page.evaluate(CLIPPED) or page.is_visible(".sideways"), path
        assert page.title() == f"{MARKUP} · Tocsin"


def test_no_table_loses_columns_on_paper(synthetic_watch, tmp_path, visit):
    (tmp_path / "report.html").write_text(render_report(synthetic_watch), encoding="utf-8")
    page = visit((tmp_path / "report.html").as_uri(), viewport={"width": 700, "height": 1000})
    page.emulate_media(media="print")
    assert page.locator(".scroll").count() > 3
    assert page.evaluate(CLIPPED) == []


def test_the_report_opens_from_disk_with_its_style(bundle, tocsin, tmp_path, visit):
    done = tocsin("explore", bundle, "--report", "report.html", "--json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert (summary["ok"], summary["rounds"], summary["findings"]) == (True, 1, [])
    page = visit((tmp_path / "report.html").as_uri())
    assert "Passed" in page.inner_text("#audit")
    assert page.evaluate("getComputedStyle(document.querySelector('.tiles')).display") == "grid"


def test_a_tampered_bundle_is_shown_with_its_findings(lab, bundle, tmp_path):
    lost = lab.history.rounds[1].updates[1].blob.hash.hex()
    with zipfile.ZipFile(bundle) as whole, zipfile.ZipFile(tmp_path / "cut.zip", "w") as cut:
        for name in whole.namelist():
            if lost not in name:
                cut.writestr(name, whole.read(name))
    watch = watch_of(tmp_path / "cut.zip")
    watch.read()
    watch.check()
    client = create_app(watch).test_client()
    assert "The audit failed." in get(client, "/rounds/1").text
    assert watch.audit.findings[0].message in get(client, "/audit").text
    assert client.get("/downloads/summary.json").json["ok"] is False
    text = get(client, "/audit").text
    assert "through no fault of the member" in text and "site-1" not in text and "audit proved" not in text


def test_pages_say_whether_the_audit_has_run_and_what_it_proved(bundle):
    watch = watch_of(bundle)
    watch.read()
    client, paths = create_app(watch).test_client(), ("/rounds/1", "/sites", "/downloads/report.html")
    assert all("Not audited yet." in get(client, path).text for path in paths)
    watch.check()
    assert not any("only what the ledger claims" in get(client, path).text for path in paths)
    assert "rebuild 1 model, byte for byte" in get(client, "/audit").text
    assert "cut_short_at_block" not in client.get("/downloads/rounds.csv").text


def test_a_record_that_breaks_off_is_marked_in_the_audit_and_every_download(bundle, tmp_path):
    with zipfile.ZipFile(bundle) as whole, zipfile.ZipFile(tmp_path / "cut.zip", "w") as cut:
        for name in whole.namelist():
            data = whole.read(name)
            cut.writestr(name, data[:-3000] if name.endswith(".rlp") else data)
    watch = watch_of(tmp_path / "cut.zip")
    watch.read()
    watch.check()
    client, last = create_app(watch).test_client(), watch.head.number
    assert watch.audit.reached == last < watch.audit.head.number
    assert f"It stopped after block {last} of {watch.audit.head.number}." in get(client, "/").text
    for name in ("rounds.csv", "members.json", "summary.json", "report.html"):
        answer = client.get(f"/downloads/{name}")
        assert f"cut-short-at-block-{last}." in answer.headers["Content-Disposition"]
        assert "cut_short_at_block" in answer.text or "Incomplete." in answer.text


def test_the_live_audit_takes_pruned_blobs_from_the_member_s_bundle(lab, bundle, monkeypatch):
    def pruned(*_):
        raise Unreachable("Nobody has the blob.")

    monkeypatch.setattr(type(lab.federation.ipfs), "get", pruned)
    member = lab.sites[2].directory
    watch = watch_of(member)
    watch.check()
    assert not watch.audit.ok
    with Bundle(bundle) as kept:
        remember(member, kept)
    watch.check()
    assert watch.audit.ok


def test_the_command_serves_on_loopback_without_torch_until_it_is_stopped(lab):
    command = [sys.executable, "-X", "importtime", *TOCSIN[1:], "explore", "--dir", lab.admin.path]
    imports = lab.admin.path.parent / "imports"
    with (
        imports.open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as child,
    ):
        try:
            url = child.stdout.readline().split()[4]
            assert url.startswith("http://127.0.0.1:")
            assert (
                lab.federation.addresses.rounds
                in build_opener(ProxyHandler({})).open(url, timeout=60).read().decode()
            )
        finally:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(60)
            child.kill()
    assert child.returncode == 0
    modules = {line.split()[-1] for line in imports.read_text().splitlines()}
    assert "flask" in modules
    assert "torch" not in modules


def test_a_port_in_use_is_named_and_a_stopped_explorer_frees_it(bundle):
    with serving(bundle) as url:
        port = int(url.rstrip("/").rpartition(":")[2])
        with pytest.raises(CannotListen, match=f"port {port}: Address already in use"), serving(bundle, port):
            pass
    with serving(bundle, port) as again:
        assert again == url
