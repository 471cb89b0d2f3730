"""What the devnet's gateway and journal cost, against a plain Anvil in the same run.

python benchmarks/devnet.py [TRANSACTIONS]
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil
from eth_account import Account

from tests.support.plain_chain import PlainChain, run_plain_chain
from tocsin_services.devnet.launch import Devnet, run_devnet

# Creates a contract that counts its calls in storage and logs each call's data.
COUNTER = "0x600f600a5f39600f5ff3" + "5f546001015f55365f5f37365fa000"
POLLS = 2000


def servers() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def cpu_seconds() -> float:
    return sum(sum(process.cpu_times()[:2]) for process in servers())


def anvil_bytes() -> int:
    return sum(process.memory_info().rss for process in servers() if process.name() == "anvil")


def cpu_ms_each(times: int, action: Callable[[int], object]) -> float:
    before = cpu_seconds()
    for number in range(times):
        action(number)
    return 1000 * (cpu_seconds() - before) / times


def measure(net: Devnet | PlainChain, count: int) -> dict[str, float]:
    link = HTTPConnection(net.rpc_url.removeprefix("http://"))
    account = Account.from_key(net.faucet_key.read_text().strip())

    def call(method: str, *params: object) -> Any:
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        link.request("POST", "/", body, {"Content-Type": "application/json"})
        return json.load(link.getresponse())["result"]

    def transact(nonce: int, **fields: Any) -> Any:
        fixed = {"nonce": nonce, "gas": 200_000, "gasPrice": 10**10, "chainId": net.chain_id}
        sent = call(
            "eth_sendRawTransaction", account.sign_transaction(fixed | fields).raw_transaction.to_0x_hex()
        )
        while not (receipt := call("eth_getTransactionReceipt", sent)):
            time.sleep(0.005)
        return receipt

    counter = bytes.fromhex(transact(0, data=COUNTER)["contractAddress"][2:])
    memory = anvil_bytes()
    return {
        "transaction, CPU ms": cpu_ms_each(count, lambda n: transact(n + 1, to=counter, data=bytes(200))),
        "Anvil's growth, kB a transaction": (anvil_bytes() - memory) / count / 1000,
        "repeated read, CPU ms": cpu_ms_each(
            POLLS, lambda _: call("eth_call", {"to": f"0x{counter.hex()}"}, "latest")
        ),
        "new read, CPU ms": cpu_ms_each(POLLS, lambda n: call("eth_getBalance", f"0x{n:040x}", "latest")),
    }


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with run_plain_chain(Path(folder, "plain")) as plain:
            theirs = measure(plain, count)
        with run_devnet(Path(folder, "devnet")) as net:
            start = cpu_seconds()
            ours = measure(net, count)
            idle = cpu_ms_each(10, lambda _: time.sleep(1))
        with run_devnet(Path(folder, "devnet")):
            replay = cpu_seconds() - start
        journal = Path(folder, "devnet", "chain.journal").stat().st_size
    print(f"{count} transactions with 200 bytes of data")
    print(f"{'':34}{'devnet':>8}{'Anvil':>8}{'ratio':>8}")
    for name, value in ours.items():
        print(f"{name:34}{value:8.2f}{theirs[name]:8.2f}{value / theirs[name]:8.2f}")
    print(f"Start: {start:.1f} s of CPU. Idle: {idle / 10:.1f}% of a core.")
    print(f"Journal: {journal / count:.0f} bytes, and {1000 * replay / count:.1f} ms of CPU to replay, each.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
