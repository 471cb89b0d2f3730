"""Pages of the stored ledger of version 1, by its own rules."""

from dataclasses import replace

import pytest

from tests.web.explorer.pages import get, show_everything
from tocsin_ledger.record import agreement
from tocsin_ledger.record.types import Ballot, ScoreReport
from tocsin_ledger.rules import v1
from tocsin_web.explorer import outcomes
from tocsin_web.explorer.app import create_app
from tocsin_web.explorer.rendering import render


def test_every_page_and_table_shows(old_watch):
    show_everything(old_watch)
    client, round_ = create_app(old_watch).test_client(), old_watch.index.history.rounds[1]
    text, reports = get(client, "/rounds/1").text, agreement.agreed_reports(round_)
    assert all(
        reason in text for reason in v1.explain_verdicts([v1.newcomer()] * 6, round_.cohorts, 0b11, reports)
    )
    assert "/rounds/1" in get(client, f"/search?q={round_.judgement.sums.hex()}").values("href")
    row, score = client.get("/downloads/scores.json").json[0], next(iter(round_.reports.values())).scores
    assert row["attack_margin_lost"] == round(v1.change_of(v1.decode_report(score)[0].attack_margin), 5)


def test_a_margin_has_the_same_sign_in_the_text_and_the_table(old_watch):
    round_ = old_watch.index.history.rounds[1]
    gain = v1.encode_scores([v1.Score(-9, -9, benign_margin=-20, attack_margin=-20)] * len(round_.cohorts))
    round_ = replace(
        round_, reports={s: replace(r, scores=gain) for s, r in round_.reports.items()}, ballots={}
    )
    page = render(old_watch, "round.html", round=round_)
    assert "the margin by +" in page and "<small>margin +" in page
    assert "the margin by -" not in page and "<small>margin \N{MINUS SIGN}" not in page


def test_search_reads_site_4_as_a_name_too(old_watch):
    assert "Member site-4" in get(create_app(old_watch).test_client(), "/search?q=Site_04").text


def test_scores_that_version_1_set_aside_are_shown_but_not_counted(old_watch):
    round_ = old_watch.index.history.rounds[1]
    liar, outlier, *honest = round_.ballots
    ballots = {
        site: replace(round_.ballots[site], scores=v1.encode_scores([v1.Score(-4, None)] * v1.STEPS))
        for site in honest
    }
    ballots[liar] = Ballot(
        (bytes(32),) * v1.STEPS,
        v1.encode_scores([v1.Score(9, 9)] * v1.STEPS),
        round_.ballots[liar].transaction,
    )
    ballots[outlier] = replace(
        round_.ballots[outlier], scores=v1.encode_scores([v1.Score(120, 120)] * v1.STEPS)
    )
    told = round_.reports[liar]
    reports = round_.reports | {liar: ScoreReport(bytes(32), told.opened, told.scores, told.transaction)}
    round_ = replace(round_, ballots=ballots, reports=reports)

    assert outcomes.loss_change(round_) == outcomes.LossChange(pytest.approx(v1.change_of(-4)), None)
    page = render(old_watch, "round.html", round=round_)
    assert page.count("no: named other sums") == page.count("no: named other candidates") == 1
    assert agreement.silenced_ballots(round_) == [outlier]
    assert "no: far from the others" in page


@pytest.mark.parametrize("level", [20, 30, 40, 50, 60])
def test_a_ballot_is_shown_as_silenced_just_when_it_cannot_move_the_choice(old_watch, level):
    round_ = old_watch.index.history.rounds[1]
    calm = v1.encode_scores([v1.Score(-1, -1)] * v1.STEPS)
    ballots = {site: replace(ballot, scores=calm) for site, ballot in round_.ballots.items()}
    odd = next(iter(ballots))
    ballots[odd] = replace(ballots[odd], scores=v1.encode_scores([v1.Score(level, -1)] * v1.STEPS))
    round_ = replace(round_, ballots=ballots)
    counted = not v1.choose([v1.newcomer()] * 6, agreement.agreed_ballots(round_))
    assert counted == (level < 50)
    assert ("no: far from the others" in render(old_watch, "round.html", round=round_)) != counted
