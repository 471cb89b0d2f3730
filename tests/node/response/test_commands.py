import time

import pytest

from tests.node.sharing.reporting import OTHER, SCANNER, site_settings
from tests.support.in_process import ask, refuse, run  # noqa: F401 (fixtures)
from tocsin_node.member.directory import Directory
from tocsin_node.response.policy import AddressBlock, Plan
from tocsin_node.response.records import BlockRecords


@pytest.fixture
def site(tmp_path):
    return Directory.create(tmp_path / "federation", "site", site_settings())


def test_a_block_that_outlives_its_controller_is_shown_and_not_called_lifted(site, run, monkeypatch):
    monkeypatch.setattr("tocsin_cli.commands.blocks._LIFT_SECONDS", 0)
    blocks = [
        AddressBlock(address=SCANNER, expires=int(time.time()) + 600, reasons=["a name with \x1b[2J in it"]),
        AddressBlock(address=OTHER, expires=int(time.time()) - 1, reasons=[]),
    ]
    BlockRecords(site.state).save_plan("openflow", Plan(blocks=blocks))
    first, reason, last = run("blocks").out.splitlines()
    assert first.startswith(f"{SCANNER}  blocked by openflow until")
    assert (reason, last[:15]) == ("    a name with \\x1b[2J in it", "Blocking is off")
    result = run("blocks", "lift", SCANNER)
    assert (result.code, "stays in the switches" in result.out) == (1, True)


def test_bad_input_gets_one_sentence(site, run, refuse):
    assert run("blocks", "lift", SCANNER, "--hours", "nan").code == 2
    refuse("either", "watchlist", "--json", "--format", "stix")
    refuse("no federation yet", "watchlist")
    site.state.mkdir(exist_ok=True)
    (site.state / "lifts.json").write_text('{"version": 2}')
    refuse("lifts.json is damaged", "blocks")


def test_the_controller_names_what_it_lacks(site, refuse, monkeypatch):
    pytest.importorskip("os_ken")
    refuse("no model", "controller", "run")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    refuse("tocsin[sdn]", "controller", "run")
