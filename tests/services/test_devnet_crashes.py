import os
import random
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import requests
from eth_utils import to_checksum_address

from tests.support.chains import RECORDER, ask, call, eventually, faucet, history, nonce_of, sign, transact
from tocsin_services.devnet.block_log import BlockLog
from tocsin_services.devnet.launch import run_devnet, status
from tocsin_services.errors import ServiceError


def record(net, times):
    receipt = transact(net.rpc_url, faucet(net), to=None, data=RECORDER)
    recorder = to_checksum_address(receipt["contractAddress"])
    for _ in range(times):
        assert transact(net.rpc_url, faucet(net), to=recorder)["logs"]
    return recorder


def kill_and_await(directory, name):
    old = eventually(lambda: status(directory)["pids"].get(name))
    os.kill(old, signal.SIGKILL)
    eventually(lambda: (now := status(directory))["ready"] and now["pids"][name] != old)


@pytest.mark.parametrize("chain", ["anvil", "ganache"])
def test_a_killed_chain_comes_back_with_the_same_blocks(tmp_path, chain):
    with run_devnet(tmp_path, chain=chain) as net:
        url, account = net.rpc_url, faucet(net)
        assert chain in call(url, "web3_clientVersion").lower()
        recorder = record(net, 3)
        assert "nonce too low" in ask(url, "eth_sendRawTransaction", sign(account, 0))["error"]["message"]
        assert "error" in ask(url, "eth_sendRawTransaction", sign(account, 4, gasPrice=1))
        assert "error" in ask(url, "eth_sendRawTransaction", sign(account, 4, gas=21_000, data="0xff"))
        assert transact(url, account, to=None, data="0x5f5ffd", gas=2**24)["status"] == "0x0"  # reverts
        blocks, logs = history(url)
        kill_and_await(tmp_path, "chain")
        eventually(lambda: transact(url, account, to=recorder))
        blocks_now, logs_now = history(url)
        assert (blocks_now[:-1], logs_now[:-1]) == (blocks, logs) and len(logs) == 3


@pytest.mark.parametrize("kills", [3, pytest.param(60, marks=pytest.mark.long)])
def test_no_block_that_anyone_saw_is_lost_to_kills_under_load(tmp_path, kills):
    chance, done, seen = random.Random(5), threading.Event(), {}

    def send():
        while not done.wait(0.02):
            try:
                raw = sign(account, nonce_of(net.rpc_url, account), to=recorder)
                if sent := ask(net.rpc_url, "eth_sendRawTransaction", raw).get("result"):
                    seen[sent] = None
                    seen[sent] = call(net.rpc_url, "eth_getTransactionReceipt", sent)["blockHash"]
            except requests.RequestException:
                pass

    with run_devnet(tmp_path) as net, ThreadPoolExecutor(2) as pool:
        account, recorder = faucet(net), record(net, 0)
        senders = [pool.submit(send) for _ in range(2)]
        try:
            for _ in range(kills):
                goal = len(seen) + chance.randint(1, 8)
                eventually(lambda goal=goal: len(seen) >= goal)
                kill_and_await(tmp_path, "chain")
        finally:
            done.set()
        for sender in senders:
            sender.result()
        os.kill(status(tmp_path)["pids"]["devnet"], signal.SIGKILL)
    with run_devnet(tmp_path) as net:
        for sent, block_hash in seen.items():
            assert block_hash in (None, call(net.rpc_url, "eth_getTransactionReceipt", sent)["blockHash"])


def test_a_full_disk_and_a_killed_ipfs_lose_nothing(tmp_path):
    with run_devnet(tmp_path) as net:
        api = f"http://127.0.0.1:{net.ipfs_api.rpartition('/')[2]}/api/v0"
        cid = requests.post(f"{api}/add", files={"file": b"a blob"}, timeout=60).json()["Hash"]
        kill_and_await(tmp_path, "ipfs")
        assert cid in requests.post(f"{api}/pin/ls", timeout=60).json()["Keys"]
        assert requests.post(f"{api}/cat?arg={cid}", timeout=60).content == b"a blob"

        if not hasattr(psutil.Process, "rlimit"):
            pytest.skip("only Linux can limit another process's files")
        record(net, 2)
        before = history(net.rpc_url)
        service = psutil.Process(status(tmp_path)["pids"]["devnet"])
        soft, hard = service.rlimit(resource.RLIMIT_FSIZE)
        service.rlimit(resource.RLIMIT_FSIZE, ((tmp_path / "chain.journal").stat().st_size + 50, hard))
        refusal = ask(net.rpc_url, "eth_sendRawTransaction", sign(faucet(net), 3))["error"]
        assert "cannot write its journal" in refusal["message"]
        assert history(net.rpc_url) == before
        service.rlimit(resource.RLIMIT_FSIZE, (soft, hard))
        assert transact(net.rpc_url, faucet(net))["blockNumber"] == hex(4)


def test_a_restart_settles_what_a_crash_left_open_and_refuses_a_changed_journal(tmp_path):
    path = tmp_path / "chain.journal"
    with run_devnet(tmp_path) as net:
        record(net, 2)
        before = history(net.rpc_url)
    whole = path.read_bytes()

    unpayable = sign(faucet(net), 3, value=10**30)
    path.write_bytes(whole[:-65] + b"-" * 64 + f"\n2000000000 {unpayable} 0x{'-' * 64}\n".encode())
    with run_devnet(tmp_path) as net:
        assert history(net.rpc_url) == before
    assert path.read_bytes() == whole

    changed = whole[:-65] + b"0" * 64 + b"\n"
    path.write_bytes(changed)
    with pytest.raises(ServiceError, match=r"Line 4 of .* does not give the block"), run_devnet(tmp_path):
        pass
    assert path.read_bytes() == changed


def test_a_journal_cut_anywhere_keeps_its_whole_lines(tmp_path):
    path = tmp_path / "journal"
    journal = BlockLog(path)
    list(journal.entries())
    first, second = journal.append(1, b"\x01"), journal.append(2, b"\x02")
    whole = path.read_bytes()
    for length in range(second.start, second.end):
        path.write_bytes(whole[:length])
        assert list(journal.entries()) == [first]
        assert journal.append(2, b"\x02") == second and path.read_bytes() == whole
    path.write_bytes(whole.replace(b"0x01", b"0x?1"))
    with pytest.raises(ServiceError, match=r"Line 2 .* is damaged"):
        list(journal.entries())
    journal.close()
