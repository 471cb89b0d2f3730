import random
from datetime import date
from ipaddress import ip_address, ip_network

import polars as pl
import pytest

from tests.detector.traffic import flag_all, flows_of, probe
from tocsin_detector.alerts import formats
from tocsin_detector.alerts.suppression import Rule, RuleIndex, load_rules
from tocsin_detector.errors import DetectorError


def alerts_of(*lines, **options):
    return flag_all().alerts(flows_of(*lines), **options)


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ('src = "198.18.0.0/24"', ["198.18.1.1", "2001:db8::1"]),
        ('src = ["2001:db8::/32", "198.18.1.1"]\ndst_port = 22', ["198.18.0.1", "2001:db8::1"]),
        ('transport = ["UDP", "GRE"]', ["198.18.0.1", "198.18.1.1", "2001:db8::1"]),
        ('transport = "TCP"\ncategory = "Attack"', []),
        ('direction = "Inbound"\nsrc = "198.18.0.0/24"', ["198.18.1.1", "2001:db8::1"]),
        ('direction = "outbound"', ["198.18.0.1", "198.18.1.1", "2001:db8::1"]),
        ('transport = "tcp"\nuntil = 2023-11-14', []),
        ('category = "attack"\nuntil = 2023-11-13', ["198.18.0.1", "198.18.1.1", "2001:db8::1"]),
    ],
)
def test_a_rule_suppresses_only_flows_that_meet_all_its_conditions(tmp_path, rule, left):
    (tmp_path / "rules.toml").write_text(f"\ufeff[[suppress]]\n{rule}\n")
    lines = [probe(0), probe(1, "198.18.1.1", port=22), probe(2, "2001:db8::1", "fd00::1")]
    assert [a.lead.src_addr for a in alerts_of(*lines, rules=load_rules(tmp_path / "rules.toml"))] == left


def test_a_rule_may_name_a_protocol_as_alerts_do():
    assert Rule(transport=list(formats.PROTOCOLS.values())).transport
    lines = [probe(0, "2001:db8::1", "fd00::1", 0, "icmp"), probe(1, port=0, proto="icmp")]
    (left,) = alerts_of(*(line.replace("40000", "8") for line in lines), rules=[Rule(transport="IPv6-ICMP")])
    assert left.lead.src_addr == "198.18.0.1"


@pytest.mark.parametrize("seed", range(6))
def test_many_rules_suppress_what_each_would_alone(seed):
    chance = random.Random(seed)

    def address():
        n = chance.randrange(64)
        return chance.choice([f"10.0.0.{n}", f"255.255.255.{255 - n}", f"::{n:x}", f"fd00::{n:x}"])

    def subnet():
        text = address()
        return f"{text}/{(128 if ':' in text else 32) - chance.choice([0, 0, 1, 3, 5, 32])}"

    def some(make):
        return [make() for _ in range(chance.choice([0, 1, 1, 3]))]

    def port():
        return chance.randrange(6)

    def holds(subnets, text):
        known = text not in (None, "aa:bb:cc:dd:ee:ff")
        return not subnets or (known and any(ip_address(text) in ip_network(each, False) for each in subnets))

    rules = [
        Rule(
            src=some(subnet),
            dst=some(subnet),
            dst_port=some(port),
            category=chance.choice(["scan", "watched"]),
            until=chance.choice([None, date(1970, 1, 1), date(1970, 1, 2)]),
        )
        for _ in range(60)
    ]
    rules = [rule for rule in rules if rule.src or rule.dst]
    ends = [address() for _ in range(40)] + [None, "aa:bb:cc:dd:ee:ff"]
    rows = [
        (
            *chance.choices(ends, k=2),
            port() or None,
            chance.choice(["scan", "watched"]),
            chance.uniform(0, 3e5),
        )
        for _ in range(200)
    ]
    expected = [
        any(
            holds(rule.src, src)
            and holds(rule.dst, dst)
            and (not rule.dst_port or number in rule.dst_port)
            and category in rule.category
            and (not rule.until or when < rule.until.day * 86_400)
            for rule in rules
        )
        for src, dst, number, category, when in rows
    ]
    flagged = pl.DataFrame(rows, ["src_addr", "dst_addr", "dst_port", "category", "time"], orient="row")
    flagged = flagged.with_columns(
        pl.col("dst_port").cast(pl.Int32), transport=pl.lit("tcp"), protocol=6, direction=0
    )
    assert RuleIndex(rules).suppresses(flagged).to_list() == expected and 0 < sum(expected) < len(rows)


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ('reason = "x"', "everything"),
        ('scr = "10.0.0.1"', "no such setting"),
        ('src = "me"', "'me'"),
        ("=", "TOML"),
    ],
)
def test_a_bad_rule_is_refused(tmp_path, rule, complaint):
    (tmp_path / "rules.toml").write_text(f"[[suppress]]\n{rule}\n")
    with pytest.raises(DetectorError, match=complaint):
        load_rules(tmp_path / "rules.toml")
