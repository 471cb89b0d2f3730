import random

import pytest

from tocsin_ledger.blobs.blob import BLOCK_BYTES, Blob, raw_cid, sha256
from tocsin_ledger.blobs.ipfs import Ipfs
from tocsin_ledger.errors import BadBlob, IpfsDown, Unreachable
from tocsin_services.processes import free_port


@pytest.fixture
def ipfs(devnet):
    return Ipfs(devnet.ipfs_api, fetch_seconds=0.5)


@pytest.mark.parametrize("size", [0, 1, 300_000, BLOCK_BYTES, BLOCK_BYTES + 1])
def test_a_blob_comes_back_and_its_cid_is_the_one_kubo_gives(ipfs, size):
    data = random.Random(size).randbytes(size)
    blob = ipfs.put(data)
    assert (blob.cid == raw_cid(sha256(data))) == (size <= BLOCK_BYTES)
    assert ipfs.get(blob, size) == data
    assert blob.cid in ipfs.pinned()


@pytest.mark.parametrize(("size", "limit"), [(5000, 4999), (8 * BLOCK_BYTES, 2 * BLOCK_BYTES)])
def test_an_oversized_blob_is_refused_before_it_is_read_whole(ipfs, monkeypatch, size, limit):
    blob, read = ipfs.put(random.Random(0).randbytes(size)), []
    cat = ipfs._client.cat
    monkeypatch.setattr(ipfs._client, "cat", lambda *a, **k: read.append(cat(*a, **k)) or read[-1])
    with pytest.raises(BadBlob, match="larger than"):
        ipfs.get(blob, limit)
    assert list(map(len, read)) == [limit + 1]


def test_a_large_blob_must_have_the_right_hash_and_the_usual_tree(ipfs):
    data = random.Random(1).randbytes(BLOCK_BYTES + 10)
    with pytest.raises(BadBlob, match="hash recorded"):
        ipfs.get(Blob(sha256(b""), ipfs.put(data).cid), len(data))
    unusual = ipfs._client.add_bytes(data, opts={"cid-version": "1", "chunker": "size-65536"})
    with pytest.raises(BadBlob, match="CID"):
        ipfs.get(Blob(sha256(data), unusual), len(data))


@pytest.mark.parametrize("cid", ["", "/ipns/tocsin.invalid", raw_cid(bytes(32)) + "/x", "Qm" + "a" * 44])
@pytest.mark.parametrize("limit", [100, 2 * BLOCK_BYTES])
def test_nothing_but_a_cid_reaches_kubo(cid, limit):
    with pytest.raises(BadBlob):
        Ipfs(f"/ip4/127.0.0.1/tcp/{free_port()}").get(Blob(bytes(32), cid), limit)


def test_a_missing_blob_is_told_apart_from_a_dead_daemon(ipfs):
    blob = Blob(sha256(b"never added"), raw_cid(sha256(b"never added")))
    with pytest.raises(Unreachable) as caught:
        ipfs.get(blob, 100)
    assert not isinstance(caught.value, IpfsDown)
    with pytest.raises(IpfsDown):
        Ipfs(f"/ip4/127.0.0.1/tcp/{free_port()}").get(blob, 100)


def test_a_proxy_in_the_environment_sees_no_local_call(devnet, monkeypatch):
    from tocsin_ledger.ethereum.rpc import Chain

    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    assert Ipfs(devnet.ipfs_api).peer_id()
    assert Chain(devnet.rpc_url).id == devnet.chain_id


def test_a_download_that_is_cut_short_blames_nobody(ipfs):
    data = random.Random(2).randbytes(BLOCK_BYTES + 10)
    blob = ipfs.put(data)
    ipfs.unpin(blob.cid)
    ipfs._client._client.request("/block/rm", (raw_cid(sha256(data[BLOCK_BYTES:])),), decoder="json")
    with pytest.raises(Unreachable):
        ipfs.get(blob, len(data))
