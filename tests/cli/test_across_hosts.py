import datetime
import ipaddress
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.chains import ask, call, eventually, faucet, post, sign
from tocsin_services.devnet.launch import run_devnet
from tocsin_services.errors import ServiceError
from tocsin_services.ipfs.daemon import Kubo, new_swarm_key
from tocsin_services.ipfs.supervisor import run_kubo
from tocsin_services.processes import Children, accepts, free_port

API_PORT = 5001


def certificate(folder, address):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "devnet")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(
        builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return {"tls_cert": folder / "cert.pem", "tls_key": folder / "key.pem"}


def ipfs(host, command, **options):
    with host.inside():
        response = requests.post(f"http://127.0.0.1:{API_PORT}/api/v0/{command}", timeout=60, **options)
    response.raise_for_status()
    return response


def add(host, blob):
    return ipfs(host, "add", files={"file": blob}).json()["Hash"]


def cat(host, cid):
    return ipfs(host, f"cat?arg={cid}&timeout=1s").content


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def test_another_host_gets_signed_calls_with_the_token_and_nothing_more(network, tmp_path):
    server, client = network.add_host(), network.add_host()
    tls = certificate(tmp_path, server.address)
    with ExitStack() as stack:
        with server.inside():
            choices = {"listen": server.address, "ipfs_port": API_PORT, **tls}
            net = stack.enter_context(run_devnet(tmp_path / "devnet", **choices))
        stack.enter_context(client.inside())
        url, token, trust = net.public_rpc_url, net.rpc_token.read_text().strip(), {"verify": net.tls_cert}
        assert url.startswith(f"https://{server.address}:")
        assert post(url, {}, **trust).status_code == 401
        assert post(url, {}, auth=("tocsin", token[:-1]), **trust).status_code == 401
        bearer = {"headers": {"Authorization": f"Bearer {token}"}, **trust}
        sent = call(url, "eth_sendRawTransaction", sign(faucet(net), 0), **bearer)
        assert (
            call(url, "eth_getTransactionReceipt", sent, auth=("tocsin", token), **trust)["status"] == "0x1"
        )
        assert ask(url, "anvil_impersonateAccount", faucet(net).address, **bearer)["error"]["code"] == -32601
        assert not accepts(API_PORT, server.address)

        with run_kubo(
            Kubo(tmp_path / "ipfs", net.swarm_key, API_PORT, 4001), tmp_path, lambda: [net.peer_address]
        ):
            cid = add(server, b"from the devnet")
            assert eventually(lambda: cat(client, cid)) == b"from the devnet"
    assert token not in "".join(log.read_text() for log in tmp_path.glob("devnet/logs/*"))


@pytest.mark.parametrize("until_dropped", [False, pytest.param(True, marks=pytest.mark.long)])
def test_sites_share_blobs_through_a_partition_and_an_outsider_gets_none(network, tmp_path, until_dropped):
    first, second, outsider = hosts = [network.add_host() for _ in range(3)]
    for name in ("ours", "theirs"):
        (tmp_path / name).write_text(new_swarm_key(), newline="\r\n")
    kubos = [
        Kubo(tmp_path / host.address, tmp_path / key, API_PORT, 4001, "0.0.0.0")
        for host, key in zip(hosts, ("ours", "ours", "theirs"), strict=True)
    ]
    peers = [kubo.peer_address(host.address) for host, kubo in zip(hosts, kubos, strict=True)]
    network.partition(second)
    with ExitStack() as stack:
        for host, kubo in zip(hosts, kubos, strict=True):
            with host.inside():
                stack.enter_context(run_kubo(kubo, tmp_path / f"{host.address}-logs", lambda: peers))
        for blob in (b"never connected", b"cut off later"):
            cid = add(first, blob)
            with pytest.raises(requests.HTTPError):
                cat(second, cid)
            if until_dropped:
                eventually(lambda: not ipfs(second, "swarm/peers").json()["Peers"], 600)
            network.heal()
            assert eventually(lambda cid=cid: cat(second, cid)) == blob
            network.partition(second)
        with pytest.raises(requests.HTTPError):
            cat(outsider, cid)
        assert not ipfs(outsider, "swarm/peers").json()["Peers"]


def attempts_to_leave():
    """Datagrams sent (DNS, mDNS) and packets that found no route, in this thread's namespace."""
    rows = [line.split() for line in Path("/proc/thread-self/net/snmp").read_text().splitlines()]
    counters = {
        names[0] + name: value
        for names, values in zip(rows[::2], rows[1::2], strict=True)
        for name, value in zip(names, values, strict=False)
    }
    return int(counters["Udp:OutDatagrams"]) + int(counters["Ip:OutNoRoutes"])


def test_the_devnet_looks_for_nobody_even_when_a_blob_is_missing(network, tmp_path):
    host = network.add_host()
    with host.inside():
        with run_devnet(tmp_path, ipfs_port=API_PORT):
            add(host, b"a blob")
            with pytest.raises(requests.HTTPError):
                cat(host, "Qm" + "a" * 44)
        assert attempts_to_leave() == 0
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.sendto(b"", (host.address, 9))
        assert attempts_to_leave() == 1


def test_only_pinned_blobs_outlast_collection(network, tmp_path):
    host = network.add_host()
    (tmp_path / "swarm.key").write_text(new_swarm_key())
    kubo = Kubo(tmp_path / "ipfs", tmp_path / "swarm.key", API_PORT, 4001)
    with host.inside(), run_kubo(kubo, tmp_path, collect_every=0.3):
        kept, dropped = add(host, b"kept"), add(host, b"dropped")
        ipfs(host, f"pin/rm?arg={dropped}")
        eventually(
            lambda: not post(f"http://127.0.0.1:{API_PORT}/api/v0/cat?arg={dropped}&offline=true", None)
        )
        assert cat(host, kept) == b"kept"


def test_kubo_never_starts_without_a_swarm_key(tmp_path):
    (tmp_path / "swarm.key").write_text("")
    kubo = Kubo(tmp_path / "ipfs", tmp_path / "swarm.key", free_port(), free_port())
    with Children(tmp_path) as children, pytest.raises(ServiceError, match="not an IPFS swarm key"):
        kubo.start(children)
