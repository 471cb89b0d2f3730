import json
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.support.chains import faucet, history, transact
from tocsin_services.devnet import launch
from tocsin_services.devnet.processes import has_ended, service_of
from tocsin_services.devnet.settings import prepare
from tocsin_services.errors import ServiceError
from tocsin_services.processes import free_port


@pytest.fixture
def directory(tmp_path):
    yield tmp_path / "devnet"
    if service_of(tmp_path / "devnet"):
        launch.down(tmp_path / "devnet")


def test_up_status_down_and_up_again_keep_the_ledger(tocsin, directory):
    state = json.loads(tocsin("devnet", "up", "--json").stdout)
    url, key = state["rpc_url"], Path(state["faucet_key"])
    assert state["ready"] and json.loads((directory / "devnet.json").read_text()).items() <= state.items()
    transact(url, faucet(SimpleNamespace(faucet_key=key)))
    before = history(url)

    service = psutil.Process(state["pids"]["devnet"])
    family = [service, *service.children(recursive=True)]
    sockets = [link for process in family for link in process.net_connections()]
    assert sum(link.status == psutil.CONN_LISTEN for link in sockets) == 4
    assert all(link.laddr.ip.startswith("127.") for link in sockets)
    public = [" ".join(process.cmdline()) for process in family]
    public += [path.read_text() for path in [*directory.glob("logs/*"), *directory.glob("*.json")]]
    for secret in (key, Path(state["swarm_key"])):
        assert secret.stat().st_mode & 0o777 == 0o600
        assert secret.read_text().split()[-1] not in "".join(public)

    launch.up(directory)
    assert launch.status(directory)["pids"] == state["pids"]
    with pytest.raises(ServiceError, match="already running"):
        launch.up(directory, rpc_port=free_port())

    assert "has stopped" in tocsin("devnet", "down").stdout
    assert all(map(has_ended, family))
    stopped = tocsin("devnet", "status")
    assert stopped.returncode == 1 and "is stopped" in stopped.stdout
    assert url in tocsin("devnet", "up").stdout
    assert history(url) == before


def test_down_spares_a_process_that_inherited_the_id(directory):
    prepare(directory)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        (directory / "devnet.lock").write_text(str(stranger.pid))
        assert not launch.down(directory)
    assert stranger.returncode == 0


def test_a_port_in_use_is_one_sentence(tocsin, directory):
    with socket.create_server(("127.0.0.1", port := free_port())):
        done = tocsin("devnet", "up", "--rpc-port", port)
    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert f"Port {port} of 127.0.0.1, wanted for the chain, is in use" in done.stderr


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"chain": "ganache"}, "is anvil's"),
        ({"listen": "0.0.0.0"}, "the one address"),
        ({"listen": "nowhere"}, "IPv4 or IPv6"),
        ({"rpc_port": 70_000}, "rpc_port"),
        ({"rpc_port": 20_000, "ipfs_port": 20_000}, "different ports"),
        ({"tls_cert": "cert.pem"}, "go together"),
        ({"tls_cert": "cert.pem", "tls_key": "key.pem"}, "need --listen"),
    ],
)
def test_a_bad_option_is_explained_and_not_remembered(directory, choices, cause):
    before = prepare(directory)
    with pytest.raises(ServiceError, match=cause):
        launch.up(directory, **choices)
    assert prepare(directory) == before


def test_a_directory_that_is_no_devnet_is_left_alone(directory):
    with pytest.raises(ServiceError, match="no devnet in"):
        launch.down(directory)
    directory.mkdir()
    (directory / "swarm.key").write_text("a site's own")
    with pytest.raises(ServiceError, match=r"holds swarm\.key"):
        launch.up(directory)
    assert (directory / "swarm.key").read_text() == "a site's own"
