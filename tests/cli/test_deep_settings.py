"""A file of settings that is nested without end gets one sentence, from every reader."""

import pytest

from tests.support.in_process import refuse, run  # noqa: F401 (fixtures)
from tocsin_node.admin.founding import create_devnet_admin
from tocsin_node.member.directory import SETTINGS_FILE, Directory
from tocsin_system.errors import TocsinError

DEEP = {
    "arrays": "x = " + "[" * 50_000,
    "tables": "x = " + "{a = " * 50_000,
    "dotted key": "a." * 50_000 + "b = 1",
    "dotted keys in tables": "x = " + ("{" + "a." * 90 + "b = ") * 90 + "1" + "}" * 90,
    "long number": "x = " + "9" * 50_000,
}


@pytest.mark.parametrize("kind", DEEP)
def test_toml(refuse, tmp_path, kind):
    (tmp_path / SETTINGS_FILE).write_text(DEEP[kind])
    for option in ("--suppress", "--inputs"):
        refuse(SETTINGS_FILE, "detect", "-", option, SETTINGS_FILE)
    with pytest.raises(TocsinError, match=SETTINGS_FILE):
        Directory(tmp_path).settings  # noqa: B018


def test_json(refuse, tmp_path):
    (tmp_path / "devnet.json").write_text("[" * 100_000)
    refuse("not a watch list", "detect", "-", "--watchlist", "devnet.json")
    with pytest.raises(TocsinError):
        create_devnet_admin(tmp_path / "admin", tmp_path)
