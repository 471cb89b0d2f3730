"""Each Python example of the docs runs as it is written."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.features import default_spec
from tocsin_detector.model.file import load_model, save_model
from tocsin_detector.model.onnx import to_onnx
from tocsin_detector.model.torch_runner import initial_weights

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = {
    f"{page.name}-{number}": example
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds every file that an example names."""
    folder, spec = tmp_path_factory.mktemp("examples"), default_spec()
    (log,) = write_site_logs(folder / "logs", 1, 0)
    shutil.copy(log, folder / "conn.log")
    (folder / "conn.log.gz").write_bytes(gzip.compress(log.read_bytes()))
    save_model(folder / "model.safetensors", spec, initial_weights(spec, 0))
    (folder / "model.onnx").write_bytes(to_onnx(load_model(folder / "model.safetensors")))
    return folder


def run(folder, *arguments, **environment):
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"} | environment
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(folder, name):
    run(folder, "-c", EXAMPLES[name])


def test_the_plug_ins_run_by_the_command_at_their_top(tmp_path):
    command = re.search("tocsin (simulate .*)", (ROOT / "examples/plugins.py").read_text("utf-8"))[1]
    small = ["--sites", "3", "--rounds", "1"]
    shown = run(tmp_path, "-m", "tocsin_cli", *command.split(), *small, PYTHONPATH=str(ROOT / "examples"))
    assert "Round   1" in shown
