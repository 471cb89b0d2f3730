import csv

import polars as pl
import pytest

from tocsin_detector.flows import iter_flows, read_flows
from tocsin_detector.flows.summary import Summary

COUNTS = ("flows", "benign", "attack", "unlabelled", "packets")


def test_every_file_matches_the_independent_counts(shared_data):
    with (shared_data / "counts.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert rows
    for row in rows:
        summary = Summary()
        for batch in iter_flows(shared_data / row["file"]):
            summary.add(batch)
        expected = {name: int(row[name]) if row[name] else None for name in COUNTS} | {"skipped": 0}
        assert {name: summary.to_json()[name] for name in expected} == expected, row["file"]


def test_cics_two_layouts_of_the_same_flows_agree(shared_data):
    day = shared_data / "cic-ids2017" / "Friday-WorkingHours-Afternoon-DDos"
    full = read_flows(f"{day}.TrafficLabelling.head.csv").table.drop("protocol")
    assert full.equals(read_flows(f"{day}.rows1-7500.csv.gz").table.drop("protocol").head(full.height))


@pytest.mark.parametrize(("suffix", "agreement"), [("pcap.gz", 1), ("nfdump.csv", 1), ("eve.json.gz", 0.97)])
def test_other_sensors_agree_with_zeek_on_one_capture(shared_data, suffix, agreement):
    key = ["src_addr", "dst_addr", "src_port", "dst_port", "protocol", "icmp_type"]
    zeek, other = (
        read_flows(shared_data / "pcap" / f"test7-malicious.{name}").table.filter(pl.len().over(key) == 1)
        for name in ("conn.log.labeled", suffix)
    )
    both = zeek.join(other, on=key, nulls_equal=True)
    same = [pl.col(name) == pl.col(f"{name}_right") for name in ("state", "src_packets", "dst_packets")]
    # Ethernet pads an IP packet to 46 bytes, and Suricata counts the padding.
    least = 46 * pl.col("packets")
    same.append(pl.max_horizontal("bytes", least) == pl.max_horizontal("bytes_right", least))
    assert both.height > 280
    assert both.filter(same).height >= agreement * both.height
