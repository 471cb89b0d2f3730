"""Pages, search and downloads, on a synthetic history that the real rules judged."""

import csv
import io
import json
import random
import re
from dataclasses import replace

import pytest

from benchmarks.explorer_history import EventWatch, SyntheticHistory
from tests.web.explorer.pages import FORMULAS, MARKUP, NAMES, SECTIONS, get, show_everything
from tocsin_ledger import rules
from tocsin_ledger.audit.provenance import trace_model
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.rules import Score, encode_scores
from tocsin_ledger.terms import Ending, Phase, Verdict, sites_of
from tocsin_web.explorer import charts, outcomes
from tocsin_web.explorer.app import create_app
from tocsin_web.explorer.outcomes import Mark
from tocsin_web.explorer.paging import page_of
from tocsin_web.explorer.rendering import render, render_report
from tocsin_web.explorer.tables import TABLES


def test_every_link_leads_to_a_page_where_names_are_only_text(client):
    seen, waiting = set(), ["/"]
    while waiting:
        if (path := waiting.pop()) in seen or path.startswith(("#", "/static/", "/downloads/")):
            continue
        seen.add(path)
        page = get(client, path)
        assert not page.values("onerror")
        assert all(source.startswith("/static/") for source in page.values("src"))
        assert "\u202e" not in page.text
        assert all(re.match("/(?!/)|#", link) for link in page.values("href"))
        waiting += [link for link in page.values("href") if not re.match(r"/(rounds|models)/\d\d", link)]
    assert seen >= {*SECTIONS, "/rounds/1", "/sites/11", "/models/0", "/verdicts?until=30"}
    assert all(name in get(client, "/sites").text for name in (MARKUP, "{{ 7 * 7 }}", "Zürich"))


def test_the_grid_shows_each_verdict_that_the_contract_gave(client, synthetic_watch):
    titles = [
        a["title"]
        for _, a in get(client, "/verdicts?until=30").tags
        if a.get("class", "").startswith("mark") and "title" in a
    ]
    assert len(titles) == 30 * len(NAMES)
    for number in range(1, 31):
        round_ = synthetic_watch.index.history.rounds[number]
        for site in range(len(NAMES)):
            cohort = round_.cohort_of(site)
            if cohort is None:
                expected = "excluded" if round_.trust_before.excluded >> site & 1 else "sat out"
            elif (round_.missed | round_.invalid) >> site & 1:
                expected = "missed" if round_.missed >> site & 1 else "invalid"
            else:
                expected = Mark[round_.judgement.verdicts[cohort].name].of_site
                assert expected.startswith("cohort")
            assert titles[30 * site + number - 1] == expected
    assert {"cohort accepted", "cohort harmful", "missed", "cohort skipped"} <= set(titles)


def test_no_two_marks_share_a_shape():
    assert len({mark.glyph for mark in Mark}) == len(Mark.__members__)
    assert set(Verdict.__members__) <= set(Mark.__members__)


def test_a_round_gives_the_reasons_that_the_rules_give(client, synthetic_watch):
    round_ = synthetic_watch.index.history.rounds[1]
    reports = [rules.Report(site, report.scores) for site, report in sorted(round_.reports.items())]
    reasons = rules.explain_verdicts(round_.cohorts, round_.judgement.opened, reports)
    text = get(client, "/rounds/1").text
    assert all(reasons[cohort] in text for cohort in sites_of(round_.judgement.opened))
    assert set(outcomes.ENDINGS) == set(Ending)


def test_a_round_shows_who_withheld_who_objects_and_who_is_set_aside(synthetic_watch):
    round_ = next(r for r in synthetic_watch.index.ended if r.model)
    silent, aside, *others = round_.reports
    objection = encode_scores([Score(30, 30, True, True)] * len(round_.cohorts))
    calm = encode_scores([Score(-4, None)] * len(round_.cohorts))
    reports = {
        s: replace(round_.reports[s], scores=objection if s == aside else calm) for s in (aside, *others)
    }
    round_ = replace(
        round_, reports=reports, judgement=replace(round_.judgement, aside=1 << aside), ballots={}
    )
    page = render(synthetic_watch, "round.html", round=round_)
    assert silent in round_.pledges[Phase.SCORE]
    assert page.count("pledged, not revealed") == page.count("its objections are set aside") == 1
    assert page.count("<small>objects</small>") == round_.opened.bit_count()
    assert page.count("<small>finds harm</small>") == round_.opened.bit_count()
    assert "checked by the contract" in page


def test_a_refuted_model_says_so_and_counts_for_nothing_afterwards(client, synthetic_watch):
    index = synthetic_watch.index
    (fallen,) = (model for model in index.models.values() if model.refutation)
    for path in (f"/models/{fallen.round}", f"/rounds/{fallen.round}"):
        assert "Refuted. This model does not follow" in get(client, path).text
    assert "Refuted" not in get(client, f"/models/{index.history.model.round}").text
    assert [row["round"] for row in client.get("/downloads/rounds.json").json if row["refuted"]] == [
        fallen.round
    ]
    assert index.child_of(index.history.rounds[fallen.round].parent) > fallen.round
    standing = [r for r in index.ended if r.model and r.model is not fallen]
    sent = sum(outcomes.accepted_sites(round_).bit_count() for round_ in standing)
    assert index.contributions(index.history.model).total() == sent


def test_a_model_s_page_agrees_with_its_trace(synthetic_watch):
    index = synthetic_watch.index
    model = list(index.models.values())[9]
    traced = {site["name"]: site["updates"] for site in trace_model(index.history, model)["sites"]}
    assert {NAMES[site]: count for site, count in index.contributions(model).items()} == traced


def test_each_transaction_s_gas_counts_once(synthetic_events, synthetic_watch):
    firsts = {event.transaction: event for event in reversed(synthetic_events)}
    spent = {transaction: event.gas for transaction, event in firsts.items() if "round" in event.args}
    assert sum(gas.total() for gas in synthetic_watch.index.gas.values()) == sum(spent.values())


def test_search_finds_each_kind_of_thing(client, synthetic_watch):
    history = synthetic_watch.index.history
    update = next(iter(history.rounds[7].updates.values()))
    model, batch = history.model, history.alerts[2]
    wanted = {
        "zÜRich": "/sites/11",
        history.members[3].account.upper()[:13]: "/sites/3",
        "round 7": "/rounds/7",
        "Site 4": "/sites/4",
        history.addresses.rounds: "/#federation",
        history.admin: "/#federation",
        "admin": "/#federation",
        f" {update.blob.hash.hex()[:9]} ": "/rounds/7",
        update.blob.cid: "/rounds/7",
        "0x" + update.transaction.hex(): "/rounds/7",
        model.hash.hex(): f"/models/{model.round}",
        history.first_model.checkpoints[0].blob.cid: "/models/0",
        batch.blob.cid: "/alerts?until=3",
        "0x" + batch.transaction.hex(): "/alerts?until=3",
    }
    for query, page in wanted.items():
        found = client.get("/search", query_string={"q": query}).text
        assert re.findall(r'<li>\s*<a href="([^"]+)"', found) == [page], query
    assert "Head, block" in get(client, f"/search?q=0x{synthetic_watch.head.hash.hex()}").text
    assert "Nothing matches" in get(client, "/search?q=" + "0" * 63 + "f").text
    assert not get(client, '/search?q="><img src=x onerror=1>').values("onerror")


@pytest.mark.parametrize("name", TABLES)
def test_csv_holds_the_json_s_rows_and_no_formula(client, name):
    text = client.get(f"/downloads/{name}.csv").text
    rows, records = list(csv.DictReader(io.StringIO(text))), client.get(f"/downloads/{name}.json").json
    assert len(rows) == len(records) == len(text.splitlines()) - 1 > 0
    assert list(rows[0]) == list(records[0])
    for delimiter in ",;":
        for row in csv.reader(io.StringIO(text), delimiter=delimiter):
            for cell in row:
                assert re.fullmatch(r"-[\d.e-]+", cell) or not re.match(r"\s*[=+\-@\uff1d]", cell)


def test_a_download_survives_the_ledger_growing_under_it(synthetic_events, monkeypatch):
    monkeypatch.setattr("tocsin_web.explorer.tables.BATCH_ROWS", 1)
    for table in TABLES.values():
        watch = EventWatch(synthetic_events[:300])
        while len(watch.index.history.rounds) < 3:
            watch.read(seconds=0)
        pieces = []
        for piece in table.as_json(watch):
            pieces.append(piece)
            watch.read(seconds=0)
        assert len(json.loads("".join(pieces))) > 1


def test_json_keeps_names_exactly(client):
    assert [member["name"] for member in client.get("/downloads/members.json").json] == NAMES
    assert f"'{FORMULAS[1]}," in client.get("/downloads/members.csv").text


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9", 200),
        ("127.0.0.1:9", 200),
        ("[::1]:9", 200),
        ("Ledger.Example", 200),
        ("other.example", 421),
        ("localhost.other.example", 421),
        ("127.0.0.1.other.example:9", 421),
        ("[", 421),
    ],
)
def test_it_answers_only_to_its_own_names(client, host, status):
    for path in ("/sites", "/downloads/members.csv", "/version"):
        response = client.get(path, headers={"Host": host})
        assert response.status_code == status
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert status == 200 or "Zürich" not in response.text


def test_bad_requests_get_a_page_that_says_so(client):
    assert "The ledger has no round 61." in get(client, "/rounds/61", 404).text
    for path in ("/sites/99", "/models/99", "/downloads/keys.csv", "/static/../app.py", "/rounds/-1"):
        get(client, path, 404)
    for until in ("0", "-5", "x", "9" * 400):
        get(client, f"/verdicts?until={until}")
    assert {client.open("/", method=method).status_code for method in ("POST", "PUT", "DELETE")} == {405}


def test_a_ledger_half_read_says_so_and_gives_no_download(synthetic_events):
    watch = EventWatch(synthetic_events)
    watch.read(seconds=0)
    client = create_app(watch).test_client()
    assert "Still reading" in get(client, "/").text
    get(client, "/downloads/rounds.csv", 503)
    watch.read()
    assert "Still reading" not in get(client, "/").text
    get(client, "/downloads/rounds.csv")


def test_the_report_refers_to_nothing_outside_itself(client):
    report = get(client, "/downloads/report.html")
    assert not report.values("href") + report.values("src") + report.values("onerror")
    assert "script" not in {tag for tag, _ in report.tags}
    assert MARKUP in report.text


def test_pages_show_every_moment_of_a_round():
    events = SyntheticHistory(NAMES[:3], 1, false_every=1).events
    deployed = [event.name for event in events].index("Deployed")
    for count in range(deployed + 1, len(events) + 1):
        watch = EventWatch(events[:count])
        watch.read()
        show_everything(watch)
        assert "Tocsin ledger report" in render_report(watch)


def test_a_forged_event_is_refused_or_shown_and_never_breaks_a_page():
    events, chance = SyntheticHistory(NAMES[:6], 2, false_every=2).events, random.Random(0)
    deployed = [event.name for event in events].index("Deployed")
    refused = 0
    for _ in range(150):
        forged, place = list(events), chance.randrange(deployed + 1, len(events))
        event = forged.pop(place)
        if chance.random() < 0.7:
            field, value = chance.choice(list(event.args.items()))
            value = (
                chance.choice([0, 7, 255, 2**63])
                if isinstance(value, int)
                else chance.choice([value[:0], value * 2])
            )
            forged.insert(place, replace(event, args=event.args | {field: value}))
        elif chance.random() < 0.5:
            forged.insert(chance.randrange(deployed + 1, len(forged)), event)
        watch = EventWatch(forged)
        try:
            watch.read()
        except LedgerError:
            refused += 1
        show_everything(watch)
    assert 0 < refused < 150


def test_pages_of_a_list_cover_it_once():
    items, page, seen = range(103), page_of(range(103), 25), []
    while True:
        seen[:0] = page.items
        if not page.earlier:
            break
        page = page_of(items, 25, page.earlier)
    assert seen == list(items)
    assert page_of(items, 25, page.later).first == page.last + 1


def test_a_long_line_keeps_its_ends_and_a_one_round_fall():
    points = [(number, 0.1 if number == 777 else 0.9) for number in range(5000)]
    kept = charts.thinned(points)
    assert len(kept) <= charts.MOST_POINTS + 2
    assert {points[0], points[777], points[-1]} <= set(kept)
