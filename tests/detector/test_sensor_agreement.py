import pytest

from tests.detector.traffic import SPEC
from tocsin_detector.alerts.scoring import Threshold
from tocsin_detector.detector import Detector
from tocsin_detector.flows import read_flows
from tocsin_detector.model.file import Model
from tocsin_detector.model.torch_runner import initial_weights
from tocsin_detector.spec import TrainingSettings
from tocsin_detector.training.local import train
from tocsin_detector.training.samples import Samples, labelled_samples

KEY = ["src_addr", "dst_addr", "src_port", "dst_port", "transport"]


@pytest.fixture(scope="module")
def verdicts(shared_data):
    paths = sorted([*shared_data.glob("iot-23/*"), *shared_data.glob("zeek/*.labeled.gz")])
    pooled = Samples.concatenate(
        [labelled_samples(SPEC, read_flows(path)).split().training for path in paths]
    )
    weights = train(SPEC, initial_weights(SPEC, 0), pooled, TrainingSettings(steps=300), 0)

    def judge(suffix):
        flows = read_flows(shared_data / "pcap" / f"test7-malicious.{suffix}")
        judged = flows.table.hstack(Detector(Model(SPEC, weights), Threshold()).score(flows))
        return judged.sort("time").unique(KEY, keep="first")

    return judge


@pytest.mark.parametrize("suffix", ["eve.json.gz", "nfdump.csv", "pcap.gz"])
def test_one_capture_gets_the_same_verdicts_through_every_sensor(verdicts, suffix):
    if suffix == "pcap.gz":
        pytest.importorskip("nfstream")
    both = verdicts("conn.log.labeled").join(verdicts(suffix), on=KEY, nulls_equal=True)
    assert len(both) > 300
    assert 0.1 < both["flagged"].mean() < 0.93, "a constant verdict would agree trivially"
    assert (both["flagged"] == both["flagged_right"]).mean() >= 0.95
