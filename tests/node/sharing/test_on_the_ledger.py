"""Publishing and reading over the real chain and IPFS, and what `tocsin watchlist` makes of it."""

import json
import threading
import time
from contextlib import closing
from ipaddress import ip_address

import polars as pl
import pytest
from stix2validator import ValidationOptions, validate_string

from tests.node.response.wiring import until
from tests.node.sharing.reporting import (
    HOME,
    OTHER,
    SCANNER,
    SCANNER6,
    alert_line,
    append,
    found,
    report,
    site_settings,
)
from tests.support.in_process import ask, refuse, run  # noqa: F401 (fixtures)
from tocsin_detector.alerts.watchlist import ListedAddresses
from tocsin_ledger.blobs.blob import raw_cid, sha256
from tocsin_ledger.errors import BadBlob
from tocsin_ledger.governance import changes
from tocsin_ledger.governance.join_request import JoinRequest
from tocsin_node.errors import NodeError
from tocsin_node.member import invitation
from tocsin_node.member.directory import Directory
from tocsin_node.response.service import acting, boundary_of
from tocsin_node.sharing.batches import BATCH_REPORTS, MAX_BATCH_BYTES, decrypt_batch
from tocsin_node.sharing.inbox import Inbox
from tocsin_node.sharing.publisher import Publisher, post_batch
from tocsin_node.sharing.sightings import Sightings


@pytest.fixture
def federation(tmp_path, devnet):
    return found(tmp_path / "federation", devnet, watchers=["w"])


@pytest.fixture
def sites(federation):
    return federation[1]


def post(site, *reports):
    post_batch(site.federation(), list(reports))


def addresses(document):
    return [entry["address"] for entry in document["entries"]]


def read_batch(reader, posting):
    federation = reader.federation()
    batch = federation.ipfs.get(posting.blob, MAX_BATCH_BYTES)
    return decrypt_batch(
        batch, federation.addresses, posting.member, federation.me.number, reader.encryption_key
    )


def settle(inbox):
    inbox.update(time.time())
    until(lambda: inbox.update(time.time()) or not inbox.waiting())


def test_only_a_site_that_opts_in_reports_and_only_outside_addresses_leave_it(sites):
    a, b, c = sites["a"], sites["b"], sites["c"]
    for site in (a, b, c):
        site.change_settings(sharing={"publish": site is not c}, response={"allow": [OTHER]})
        append(
            site.path / "alerts.json",
            *(alert_line(), alert_line(OTHER), alert_line("203.0.113.3", count=2)),
            *(alert_line(HOME, "203.0.113.4"), alert_line("192.168.1.1"), alert_line("10.9.9.9")),
        )
    watch, flows = (
        c.path / "watchlist.json",
        pl.DataFrame({"src_addr": [HOME] * 2, "dst_addr": [SCANNER, OTHER]}),
    )
    with acting(a, threading.Event()), acting(b, threading.Event()), acting(c, threading.Event()):
        until(lambda: ListedAddresses(watch)(flows)["raises"].to_list() == [True, False])
    postings = c.federation().history.alerts
    assert sorted(posting.member for posting in postings) == [0, 1]
    assert [str(each.address) for posting in postings for each in read_batch(c, posting)] == [SCANNER] * 2


def test_a_site_reports_news_once_over_restarts_and_keeps_within_the_contracts_rate(sites):
    site = sites["a"]
    federation, alerts = site.federation(), site.path / "alerts.json"

    def publish(turns):
        with (
            closing(Inbox(federation, 0, site.encryption_key, hold=False)) as inbox,
            closing(Sightings(alerts, boundary_of(site))) as sightings,
        ):
            publisher = Publisher(federation, inbox, sightings, lambda address: False)
            for _ in range(turns):
                federation.poll()
                settle(inbox)
                publisher.publish_alerts()
        federation.poll()
        return len(federation.history.alerts)

    append(alerts, alert_line(count=10))
    assert publish(2) == publish(2) == 1
    append(alerts, alert_line(count=9))
    assert publish(1) == 1
    append(alerts, alert_line(count=1))
    assert publish(2) == 2
    append(alerts, *(alert_line(f"2001:db8::{n:x}") for n in range(12 * BATCH_REPORTS)))
    assert publish(12) == 12


def test_a_member_that_left_reads_nothing_new_and_one_that_joined_nothing_old(
    federation, tmp_path, run, refuse
):
    admin, sites = federation
    a, b, d = sites["a"], sites["b"], sites["d"]
    for site in (a, d):
        post(site, report(OTHER))
    for site in (a, b):
        post(site, report(SCANNER6))
    late = Directory.create(tmp_path / "late", "late", site_settings())
    request = JoinRequest.read(late.join_request)
    proposal = changes.propose_admission(admin.federation(), request)
    for site in (a, b):
        changes.approve(site.federation(), proposal)
    invitation.join(late, invitation.invite(admin, request))
    late.change_settings(ipfs={"api": admin.settings.ipfs.api})
    d.federation().call("Members", "leave")
    for site in (a, b):
        post(site, report())

    with pytest.raises(BadBlob, match="not encrypted for"):
        read_batch(d, a.federation().history.alerts[-1])
    refuse("no longer a member", "watchlist", "--dir", d.path)
    refuse("an admin is not one", "watchlist", "--dir", admin.path)
    old, new = (run("watchlist", "--dir", site.path, "--json") for site in (a, late))
    assert (sorted(addresses(json.loads(old.out))), old.err) == ([SCANNER6, SCANNER], "")
    assert addresses(json.loads(new.out)) == [SCANNER]
    assert "before it joined" in new.err


def test_copies_rubbish_and_missing_blobs_list_nothing_and_hold_up_nothing(sites, run, monkeypatch):
    post(sites["a"], report(), report(OTHER))
    post(sites["w"], report())
    liar = sites["d"].federation()
    missing = sha256(b"on no node")
    for blob in (liar.history.alerts[0].blob, liar.ipfs.put(b"rubbish"), liar.ipfs.put(bytes(2**18))):
        liar.call("Alerts", "post", blob.hash, blob.cid)
    liar.call("Alerts", "post", missing, "/ipns/example.invalid")
    result = run("watchlist", "--dir", sites["c"].path, "--json")
    assert (result.code, addresses(json.loads(result.out))) == (0, [])
    assert "4 batch(es) from d are bad" in result.err

    for _ in range(3):
        liar.call("Alerts", "post", missing, raw_cid(missing))
    post(sites["b"], report(OTHER))
    monkeypatch.setattr("tocsin_node.sharing.watchlist.FIRST_READ_SECONDS", 4)
    result = run("watchlist", "--dir", sites["c"].path, "--json")
    assert (result.code, addresses(json.loads(result.out))) == (1, [OTHER])
    assert "from d are out of reach" in result.err


def test_keyholders_pin_what_others_post(sites):
    post(sites["d"], report())
    for name, holds in (("w", False), ("a", True)):
        federation = sites[name].federation()
        cid = federation.history.alerts[0].blob.cid
        if name == "w":
            federation.ipfs.unpin(cid)  # the members share one node here
        with closing(Inbox(federation, federation.me.number, sites[name].encryption_key, hold=True)) as inbox:
            settle(inbox)
        assert ip_address(SCANNER) in inbox.says[3]
        assert (cid in federation.ipfs.pinned()) == holds


def test_every_member_prints_the_same_list_in_each_format(sites, tmp_path, run, ask, monkeypatch):
    # The contract takes any bytes for a name.
    monkeypatch.setattr(
        "tocsin_ledger.record.history.History.name", lambda _, member: ("a", "b\t\x1b[2J")[member]
    )
    assert run("watchlist", "--dir", sites["c"].path).out == "No address is listed.\n"
    for sender in "ab":
        post(sites[sender], report(protocol=6, port=22), report(SCANNER6, flows=2**32 - 1), report(HOME))
    first, *others = (ask("watchlist", "--dir", site.path) for site in sites.values())
    assert others == [first] * 4
    assert (sorted(addresses(first)), first["not_outside"]) == ([SCANNER6, SCANNER], 1)

    def shown(*options):
        return run("watchlist", "--dir", sites["w"].path, *options).out

    assert "    b\\t\\x1b[2J (trust 0.80): 40 inbound flows on port 22, last at 20" in shown()
    assert shown("--format", "zeek", "--output", "intel.dat") == ""
    header, *rows = (line.split("\t") for line in (tmp_path / "intel.dat").read_text().splitlines())
    assert header == ["#fields", "indicator", "indicator_type", "meta.source", "meta.desc"]
    assert [(*row[:3], len(row)) for row in rows] == [
        (a, "Intel::ADDR", "tocsin", 4) for a in addresses(first)
    ]

    bundle, strictly = shown("--format", "stix"), ValidationOptions(version="2.1", strict=True)
    result = validate_string(bundle, strictly)
    assert (result.is_valid, result.errors, result.warnings) == (True, [], [])
    assert not validate_string(bundle.replace('"valid_from"', '"x_from"'), strictly).is_valid
    objects = json.loads(bundle)["objects"]
    assert objects == json.loads(shown("--format", "stix"))["objects"]
    assert {each["pattern"] for each in objects if each["type"] == "indicator"} == {
        f"[ipv4-addr:value = '{SCANNER}']",
        f"[ipv6-addr:value = '{SCANNER6}']",
    }
    assert sum(each["type"] == "sighting" for each in objects) == 4


def test_a_site_does_not_report_before_it_has_named_its_home_network(sites):
    sites["a"].change_settings(traffic={"home": []}, sharing={"publish": True})
    with pytest.raises(NodeError, match="set `home`"), acting(sites["a"], threading.Event()):
        pass
