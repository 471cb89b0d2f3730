import json
import shutil

import psutil
import pytest
import requests

from tests.support.chains import eventually
from tocsin_services.devnet.processes import has_ended
from tocsin_services.errors import ServiceError
from tocsin_services.ipfs.daemon import Kubo
from tocsin_services.processes import TOCSIN, Children, free_port


def write_settings(directory, **ipfs):
    lines = ["version = 1", 'role = "site"', "[ipfs]", *(f"{k} = {json.dumps(v)}" for k, v in ipfs.items())]
    (directory / "tocsin.toml").write_text("\n".join(lines))


def test_a_site_fetches_from_its_peers_and_stops_cleanly(devnet, tmp_path):
    port = free_port()
    peers = ["not an address", devnet.peer_address]
    write_settings(tmp_path, api=f"/ip4/127.0.0.1/tcp/{port}", swarm_port=free_port(), peers=peers)
    shutil.copy(devnet.swarm_key, tmp_path)
    theirs = f"http://127.0.0.1:{devnet.ipfs_api.rpartition('/')[2]}/api/v0/add"
    cid = requests.post(theirs, files={"file": b"a blob"}, timeout=60).json()["Hash"]
    with Children(tmp_path) as children:
        site = children.start("site", [*TOCSIN, "ipfs", "run", "--dir", tmp_path])
        site.wait_until(lambda: "IPFS is running" in site.log.read_text())
        ours = f"http://127.0.0.1:{port}/api/v0/cat?arg={cid}&timeout=2s"
        eventually(lambda: requests.post(ours, timeout=60).content == b"a blob")
        family = psutil.Process(site.pid).children(recursive=True)
        site.stop()
        assert site.process.returncode == 0
        eventually(lambda: all(map(has_ended, family)))
    assert "Cannot reach 'not an address'" in site.log.read_text()


def test_the_api_is_never_opened_to_other_hosts(tocsin, tmp_path):
    write_settings(tmp_path, api="/ip4/0.0.0.0/tcp/5001")
    done = tocsin("ipfs", "run")
    assert done.returncode == 2 and "/ip4/127.0.0.1/tcp/PORT" in done.stderr


def test_the_swarm_listens_on_an_address_not_a_name(tmp_path):
    with pytest.raises(ServiceError, match="an IP address"):
        Kubo(tmp_path / "ipfs", tmp_path / "swarm.key", 5001, 4001, "localhost")
