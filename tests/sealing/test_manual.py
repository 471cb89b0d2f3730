import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_example_runs_as_written():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sealing.md").read_text("utf-8"), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["wrong"] == []
