"""What a site learns of its models, and how verdicts reach its training."""

import json
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client import generate_latest

from tests.detector.casework import CALLER, DAY, SCANNER, browsing, calls, lines_on, make_site, scan
from tests.support.federation import found
from tocsin_cli.bench.scenario import ScenarioOptions, charter_for
from tocsin_detector.casebook import CASEBOOK
from tocsin_detector.casebook.casebook import Casebook
from tocsin_detector.model.file import Model, load_model
from tocsin_detector.starter import STARTER
from tocsin_node.member.directory import Directory
from tocsin_node.member.model_files import pin_of
from tocsin_node.process import open_traffic
from tocsin_node.scorecard.card import Scorecard, site_score
from tocsin_node.scorecard.gauges import ScoreCollector
from tocsin_node.scorecard.measures import Yardstick, why_worse


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """A site's traffic before and after an analyst confirms its scan and dismisses its channel."""
    log = scan() + browsing() + calls(DAY / 2)
    site, starter = make_site(tmp_path_factory.mktemp("site"), log), load_model(STARTER)
    traffic = open_traffic(
        Directory(site), charter_for(ScenarioOptions(), starter.spec, len(starter.weights))
    )
    before, book = traffic.own_flows(), Casebook(site / CASEBOOK)
    book.write(lines := lines_on(log))
    alerts = {event["src_ip"]: event["tocsin"] for event in map(json.loads, lines)}
    for host, label in ((SCANNER, "attack"), (CALLER, "benign")):
        book.judge(alerts[host]["alert_id"], label)
    traffic.read_traffic()
    traffic._reader.join()
    return before, traffic, alerts


def test_both_verdicts_reach_training_without_waiting_for_the_next_reading(judged):
    before, traffic, alerts = judged
    assert not before.targets.any()
    assert (traffic.own_flows().families == "scan").sum() == alerts[SCANNER]["flow_count"]
    families = np.concatenate([traffic.training().families, traffic.validation().families])
    assert (families == "benign").sum() == alerts[CALLER]["flow_count"]
    assert "scan" in traffic.training().families


def test_the_measures_tell_the_starter_from_a_blind_model(judged):
    _, traffic, _ = judged
    starter, yardstick = load_model(STARTER), Yardstick(traffic.validation(), traffic.own_flows())
    blind = Model(starter.spec, np.zeros_like(starter.weights))
    seeing, nothing = yardstick.showing(starter), yardstick.showing(blind)
    assert (yardstick.incidents, seeing.incidents_found, seeing.false_alerts) == (1, 1, 1)
    assert seeing.false_alerts_per_day == pytest.approx(DAY / yardstick.seconds)
    assert seeing.drills_found > yardstick.drills / 2
    assert (nothing.incidents_found, nothing.drills_found, nothing.false_alerts) == (0, 0, 0)


def test_a_refusal_names_the_few_flows_that_hold_the_site_back(judged):
    validation, starter = judged[1].validation(), load_model(STARTER)
    rows = np.flatnonzero(validation.families == "scan")[:4]
    few = validation[np.r_[rows, np.flatnonzero(validation.families == "benign")]]
    blind = replace(starter, weights=np.zeros_like(starter.weights))
    assert "the 4 flows labelled 'scan': its expected error there is 50.0%" in why_worse(starter, blind, few)


def test_status_and_metrics_say_which_model_is_in_use_and_why(tmp_path, devnet, tocsin, monkeypatch):
    monkeypatch.setattr("tocsin_node.scorecard.keeper._REST_IN_A_HURRY", 0)
    monkeypatch.setattr("tocsin_node.scorecard.keeper._REST_AT_LEISURE", 0)
    lab = found(tmp_path / "federation", devnet, rounds=2)
    site = lab.sites[0].directory
    assert "starter is in use" in site_score(site.model_file, site.state).why
    lab.play()
    lab.settle()
    assert site_score(site.model_file, site.state).why == "Round 1's model is in use, and it is the newest."
    monkeypatch.setattr(lab.sites[0].owner("adopt_model"), "_is_no_worse", lambda _: False)
    lab.run_until(lambda history: history.finished)
    lab.settle()

    shown = tocsin("status", "--dir", site.path).stdout
    assert (
        "Round 1's model is in use, not round 2's. That one does worse" in shown and "Trained alone" in shown
    )
    cards = Scorecard.read(site.state).rounds
    assert [(card.round, card.in_use_round, card.alone_rounds) for card in cards] == [(1, 1, 1), (2, 1, 2)]
    metrics = generate_latest(ScoreCollector(site.model_file, site.state)).decode()
    assert "tocsin_model_in_use_round 1.0" in metrics and 'tocsin_incident_recall{model="alone"}' in metrics
    assert "not yet judged round 3's" in site_score(site.model_file, site.state, 3).why
    pin_of(site.model_file).touch()
    assert "pinned" in site_score(site.model_file, site.state).why
