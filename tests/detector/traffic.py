"""Small synthetic logs, and one model trained on synthetic sites."""

import tempfile
from functools import cache

from tocsin_detector.alerts.scoring import Threshold
from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.detector import Detector
from tocsin_detector.flows import FlowParser, read_flows
from tocsin_detector.model.file import Model, Provenance
from tocsin_detector.model.torch_runner import initial_weights
from tocsin_detector.spec import ModelSpec, TrainingSettings
from tocsin_detector.training.local import train
from tocsin_detector.training.samples import Samples, labelled_samples

SPEC = ModelSpec()
START = 1_700_000_000
PROVENANCE = Provenance(round=7, chain_id=31337, contract="0x" + "ab" * 20)
HEADER = (
    "#separator \\x09\n#path\tconn\n#fields\tts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\tservice"
    "\tduration\tconn_state\thistory\torig_pkts\torig_ip_bytes\tresp_pkts\tresp_ip_bytes\n"
)


def probe(at=0.0, src="198.18.0.1", dst="10.0.0.5", port=2000, proto="tcp", service="-"):
    """A line for an unanswered packet."""
    return f"{START + at:.6f}\tC{at}x{port}\t{src}\t40000\t{dst}\t{port}\t{proto}\t{service}\t0\tS0\tS\t1\t52\t0\t0\n"


def talk(at, src="10.0.0.5", dst="198.18.0.1", port=443, sent=600, received=900, seconds=0.4, proto="tcp"):
    """A line for a whole conversation."""
    out, back = (size // 1400 + (5 if proto == "tcp" else 1) for size in (sent, received))
    history = "ShADadFf" if proto == "tcp" else "Dd"
    return (
        f"{START + at:.6f}\tC{at}y{port}\t{src}\t50000\t{dst}\t{port}\t{proto}\t-\t{seconds}\tSF\t{history}"
        f"\t{out}\t{sent}\t{back}\t{received}\n"
    )


def beacon(count, gap=62, start=0, **how):
    return "".join(talk(start + gap * number, **({"port": 4443} | how)) for number in range(count))


def probes(numbers):
    return "".join(probe(number, port=1024 + number) for number in numbers)


def flows_of(*lines):
    return FlowParser("test").feed((HEADER + "".join(lines)).encode())


@cache
def sites():
    with tempfile.TemporaryDirectory() as directory:
        return [read_flows(path) for path in write_site_logs(directory, 6, seed=0)]


@cache
def splits(spec=SPEC):
    return [labelled_samples(spec, flows).split() for flows in sites()]


@cache
def model():
    pooled = Samples.concatenate([split.training for split in splits()])
    return Model(
        SPEC, train(SPEC, initial_weights(SPEC, 0), pooled, TrainingSettings(steps=200), 0), PROVENANCE
    )


def flag_all():
    return Detector(model(), Threshold(-1000))


def received(server):
    """The lines of a listening socket's next connection, which is read to its end and closed."""
    with server.accept()[0] as connection, connection.makefile(encoding="utf-8", newline="\n") as file:
        return [line.removesuffix("\n") for line in file]
