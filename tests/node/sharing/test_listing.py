import random
from ipaddress import ip_address

from tests.node.sharing.reporting import OTHER, SCANNER, report
from tocsin_ledger.blobs.blob import Blob
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import AlertsPosting, Member, Trust
from tocsin_ledger.rules import newcomer
from tocsin_ledger.terms import TRUST_SCALE, Addresses, Role
from tocsin_node.sharing.listing import derive, latest_says, trusted_sites
from tocsin_node.sharing.reports import LIFETIME_SECONDS, MOST_ADDRESSES

NOW = 1_800_000_000
EVEN = dict.fromkeys(range(4), 7000)


def batch(site, *reports, at=NOW):
    return AlertsPosting(site, Blob(b"", ""), b"", at, 0), reports


def listed(batches, trust=EVEN, now=NOW):
    sites = dict.fromkeys(posting.member for posting, _ in batches)
    says = {site: latest_says([each for each in batches if each[0].member == site]) for site in sites}
    return {str(each.address): (each.trust, each.expires) for each in derive(says, trust, now)}


def test_one_site_lists_nothing_however_trusted_and_insistent():
    claim = report(last=NOW, flows=2**32 - 1)
    assert listed([batch(0, claim, claim)] * 20, {0: TRUST_SCALE, 1: 7000}) == {}


def test_the_second_newcomer_lists_an_address_but_doubted_sites_need_a_third():
    two = [batch(0, report(last=NOW), report(OTHER, NOW)), batch(1, report(last=NOW))]
    assert listed(two) == {SCANNER: (14_000, NOW + LIFETIME_SECONDS)}
    doubted = dict.fromkeys(range(3), 5500)
    assert listed(two, doubted) == {}
    assert list(listed([*two, batch(2, report(last=NOW))], doubted)) == [SCANNER]


def test_a_listing_expires_and_one_site_cannot_prolong_it():
    end = NOW + LIFETIME_SECONDS
    batches = [batch(0, report(last=NOW)), batch(1, report(last=end - 5), at=end - 5)]
    assert listed(batches, now=end - 1) == {SCANNER: (14_000, end)}
    assert listed(batches, now=end) == {}


def test_a_report_lives_no_longer_for_a_date_in_the_future_or_for_being_posted_again():
    future = [batch(site, report(last=2**63)) for site in (0, 1)]
    again = [batch(site, report(last=NOW), at=NOW + 5000) for site in (0, 1)]
    assert listed(future) == listed(again) == {SCANNER: (14_000, NOW + LIFETIME_SECONDS)}


def test_a_flood_pushes_out_only_its_senders_own_reports():
    flood = [report(str(ip_address("198.18.0.0") + n), NOW) for n in range(MOST_ADDRESSES)]
    both = (report(last=NOW), report(OTHER, NOW))
    assert list(listed([batch(0, *both), batch(1, both[0]), batch(2, both[1]), batch(2, *flood)])) == [
        SCANNER
    ]


def test_only_present_trusted_sites_have_a_say():
    history = History(Addresses(1, "", "", "", "", 0))
    history.members = {n: Member(n, "", Role.SITE, "", b"") for n in range(7)}
    history.members[1].present, history.members[2].role, history.members[3].role = (
        False,
        Role.WATCHER,
        Role.AGGREGATOR,
    )
    history.trust = Trust((9000, 9000, 9000, 9000, 4999, 9000), excluded=1 << 5)
    assert trusted_sites(history) == {0: 9000, 6: newcomer().trust}
    assert listed([batch(site, report(last=NOW)) for site in range(6)], trusted_sites(history)) == {}


def test_the_list_is_the_same_in_whatever_order_senders_are_read_and_ends_when_it_says():
    chance = random.Random(0)
    for _ in range(40):
        trust = {site: chance.randrange(5000, 9700) for site in range(5)}
        batches = [
            batch(
                site,
                *(
                    report(f"203.0.113.{n}", NOW - chance.randrange(30_000))
                    for n in chance.sample(range(9), 5)
                ),
            )
            for site in trust
        ]
        found = listed(batches, trust)
        assert list(listed(chance.sample(batches, len(batches)), trust).items()) == list(found.items())
        for address, (_, expires) in found.items():
            assert address in listed(batches, trust, expires - 1)
            assert address not in listed(batches, trust, expires)
