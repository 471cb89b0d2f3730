"""The sentences for each change of trust or standing, held to what the rules really did."""

import random
from dataclasses import replace

import pytest

from benchmarks.explorer_history import EventWatch, SyntheticHistory
from tests.web.explorer.pages import get
from tocsin_ledger import rules
from tocsin_ledger.record import reasons
from tocsin_ledger.record.history import History
from tocsin_ledger.record.summary import assurances
from tocsin_ledger.record.types import Trust
from tocsin_ledger.rules.v2.reasons import Dealing, explain_deal, explain_settlement, explain_standing, figure
from tocsin_ledger.terms import Verdict, bitmap_of, sites_of


def play(seed):
    """For each site in each round: its standings before, dealt and settled, its places, and what was said."""
    chance = random.Random(seed)
    count, size = chance.choice([3, 4, 5, 7, 9]), chance.choice([3, 3, 3, 1])
    sites, standings, last, resting = (1 << count) - 1, [rules.newcomer()] * count, None, 0

    def some(among, rate):
        return bitmap_of(site for site in sites_of(among) if chance.random() < rate)

    for number in range(1, 61):
        resting = resting & some(sites, 0.5) | some(sites, 0.02)
        dealt, cohorts, scorers = rules.deal(number, size, sites, resting, False, standings)
        if not cohorts:
            continue
        now = Dealing(number, sites, resting, False, dealt, cohorts)
        missed = sum(cohorts) & (2 * (seed % 4 == 0 and number < 20) | some(sites, 0.02))
        invalid = some(sum(cohorts) & ~missed, 0.02)
        verdicts = [
            Verdict.SKIPPED
            if c & (missed | invalid)
            else Verdict.HARMFUL
            if c & seed % 2
            else Verdict.ACCEPTED
            for c in cohorts
        ]
        outcome = rules.Outcome(sites, cohorts, verdicts, missed, invalid, some(scorers, 0.01))
        settled = rules.settle(number, dealt, outcome)
        for site in range(count):
            said = [
                *explain_deal(site, last, standings if last else [], now),
                *explain_settlement(site, dealt[site], settled[site], outcome),
            ]
            places = last.place(site) if last else "trains", now.place(site)
            yield number, standings[site], dealt[site], settled[site], places, dict(said)
        standings, last = settled, now


def test_each_change_that_the_rules_make_has_its_sentence_and_no_other_is_told():
    told = set()
    for seed in range(24):
        for number, before, dealt, settled, (earlier, place), said in play(seed):
            told |= said.keys()
            assert ("back" in said) == (before.excluded and not dealt.excluded)
            assert ("excluded" in said) == (settled.excluded and not dealt.excluded)
            assert ("muted" in said, "unmuted" in said) == (
                settled.muted > dealt.muted,
                settled.muted < dealt.muted,
            )
            assert ("suspect" in said) == (settled.suspect > dealt.suspect and not settled.excluded)
            assert place in said or place in (earlier, "excluded") or "back" in said
            moves = said.keys() & {"halved", "recovered", "cleared"}
            assert len(moves) == 1 if settled.trust != dealt.trust else "recovered" not in moves
            assert "halved" not in said or settled.trust == dealt.trust // 2
            assert "cleared" not in said or settled.trust == rules.newcomer().trust
            assert all(figure(settled.trust)[:3] in said[move] for move in moves if settled.trust > 1000)
            if "excluded" in said:
                for sentence in (said["excluded"], *explain_standing(settled, place)):
                    assert f"in round {number}," in sentence and sentence.endswith(f"round {settled.back}.")
    kinds = "halved recovered cleared suspect excluded back muted unmuted waits regrouped trains paused missed spared"
    assert told == {*kinds.split(), "sits out", "left out"}


def test_an_exclusion_is_explained_on_every_page_that_shows_it(client, synthetic_watch):
    history = synthetic_watch.index.history
    shift = next(s for s in reasons.shifts_over(history, history.rounds.values()) if s.kind == "excluded")
    back = history.rounds[shift.round].standings_after[4].back
    assert shift.sites == [4]
    for path in (
        f"/rounds/{shift.round}",
        f"/rounds/{back - 1}",
        "/sites/4?until=40",
        "/downloads/report.html",
    ):
        assert shift.sentence in get(client, path).text, path
    assert "back on probation" in get(client, f"/rounds/{back}").text


def test_a_refutation_s_cost_is_told_apart_from_the_round_s(synthetic_watch):
    history = synthetic_watch.index.history
    (refutation,) = history.refutations
    shifts = reasons.shifts_in(history, history.rounds[refutation.round])
    blamed = [site for shift in shifts if "proven false" in shift.sentence for site in shift.sites]
    assert sorted(blamed) == sites_of(refutation.faulty)


def history_of(count, rounds=0):
    watch = EventWatch(SyntheticHistory([f"site-{n}" for n in range(count)], rounds).events)
    watch.read()
    return watch.index.history


def test_an_exclusion_older_than_the_rounds_in_memory_still_has_its_end():
    events = SyntheticHistory([f"site-{n}" for n in range(9)], 14).events
    history = History(history_of(3).addresses, keep=2)
    for event in events:
        history.apply(event)
    assert reasons.standing_of(history, 4).endswith(f"may return in round {history.standings[4].back}.")
    assert reasons.standing_of(history, 0) == ""


@pytest.mark.parametrize(
    ("count", "words"),
    [
        (2, "No round can run"),
        (3, "nobody is blamed"),
        (4, "a suspect can still be singled out"),
        (5, "5 sites make one cohort"),
        (6, "6 sites make 2 cohorts"),
    ],
)
def test_assurances_follow_the_number_of_sites(count, words):
    (sentence,) = assurances(history_of(count))
    assert words in sentence


def test_assurances_count_only_sites_that_take_part():
    history = history_of(6, 10)
    assert history.trust.excluded == 1 << 4
    gist, rest = assurances(history)
    assert (gist.partition(":")[0], rest) == ("5 sites make one cohort", "Sites not counted: 1 excluded.")
    history = history_of(7, 1)
    history.members[0].resting = True
    assert "1 paused" in assurances(history)[1]


def test_version_1_tells_of_exclusion_and_probation_by_its_own_rules(old_watch):
    stored = old_watch.index.history
    history = History(stored.addresses)
    history.members, history.terms = stored.members, stored.terms
    first, low, lifted = stored.rounds[1], (*[8000] * 5, 900), Trust((*[8000] * 5, 4000))
    history.rounds = {
        1: replace(first, trust_after=Trust(low, 1 << 5)),
        2: replace(first, number=2, trust_before=lifted, trust_after=lifted),
    }
    *_, excluded, back = (
        s.sentence for r in history.rounds.values() for s in reasons.shifts_in(history, r, 5)
    )
    assert "under 0.15" in excluded and "in round 8" in excluded
    assert "probation, which lifts its trust from 0.09 to 0.40" in back
    for round_ in stored.rounds.values():
        levels = zip(round_.trust_before.levels, round_.trust_after.levels, strict=True)
        told = [s for s in reasons.shifts_in(stored, round_) if s.kind in ("fell", "recovered")]
        assert {site for s in told for site in s.sites} == {n for n, (a, b) in enumerate(levels) if a != b}
