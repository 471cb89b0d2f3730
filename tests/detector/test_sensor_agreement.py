import pytest

from tocsin_detector.detector import Detector
from tocsin_detector.flows import read_flows

KEY = ["src_addr", "dst_addr", "src_port", "dst_port", "transport"]


@pytest.fixture(scope="module")
def verdicts(shared_data):
    def judge(suffix):
        flows = read_flows(shared_data / "pcap" / f"test7-malicious.{suffix}")
        judged = flows.table.hstack(Detector.load().score(flows))
        return judged.sort("time").unique(KEY, keep="first")

    return judge


@pytest.mark.parametrize("suffix", ["eve.json.gz", "nfdump.csv", "pcap.gz"])
def test_one_capture_gets_the_same_verdicts_through_every_sensor(verdicts, suffix):
    both = verdicts("conn.log.labeled").join(verdicts(suffix), on=KEY, nulls_equal=True)
    assert len(both) > 300
    assert 0.1 < both["flagged"].mean() < 0.93, "a constant verdict would agree trivially"
    assert (both["flagged"] == both["flagged_right"]).mean() >= 0.95
