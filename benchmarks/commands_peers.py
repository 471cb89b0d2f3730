"""The baselines of benchmarks/commands.py. Each imports only what it needs, since start-up is timed."""

import sys


def typer(*_: str) -> None:
    import typer

    def greet(name: str = "") -> None:
        print(name)

    app = typer.Typer(rich_markup_mode=None)
    app.command()(greet)
    app(sys.argv[2:])


def parse(log: str) -> None:
    import pandas as pd

    if ".json" in log:
        chunks = pd.read_json(log, lines=True, chunksize=60_000, convert_dates=False)
    else:
        chunks = pd.read_csv(log, sep="," if ".csv" in log else "\t", na_values="-", chunksize=60_000)
    print(sum(len(chunk) for chunk in chunks))


def evaluate(path: str, log: str) -> None:
    """As training does it: every window in memory, through the torch module."""
    from tocsin_detector.evaluation.samples import evaluate
    from tocsin_detector.flows import read_flows
    from tocsin_detector.model.file import load_model
    from tocsin_detector.training.samples import labelled_samples

    model = load_model(path)
    print(evaluate(model.spec, model.weights, labelled_samples(model.spec, read_flows(log))).accuracy)


def events(url: str) -> None:
    from web3 import Web3

    eth = Web3(Web3.HTTPProvider(url)).eth
    head = eth.block_number
    for first in range(0, head + 1, 500):
        eth.get_logs({"fromBlock": first, "toBlock": min(first + 499, head)})


def blocks(url: str) -> None:
    from web3 import Web3

    eth = Web3(Web3.HTTPProvider(url)).eth
    for number in range(eth.block_number + 1):
        for transaction in eth.get_block(number, full_transactions=True)["transactions"]:
            eth.get_transaction_receipt(transaction["hash"])


def api(path: str, log: str) -> None:
    """Prints each call's seconds, imports left out, beside those of its baseline."""
    import json
    import timeit

    import pandas as pd

    from tocsin_detector.detector import Detector
    from tocsin_detector.features.windows import Windower
    from tocsin_detector.flows import read_flows
    from tocsin_detector.model.torch_runner import log_probabilities

    detector, table = Detector.load(path), read_flows(log).table
    spec, weights, size = detector.model.spec, detector.model.weights, f"{len(table):,} flows"

    def seconds(call) -> float:
        return min(timeit.repeat(call, number=1, repeat=5 if len(table) < 100_000 else 1))

    def with_pandas() -> pd.DataFrame:
        return pd.read_csv(log, sep="\t", na_values="-")

    frame = with_pandas()
    # The header's first cell names no column.
    frame = frame.iloc[:, :-1].set_axis(frame.columns[1:], axis=1)
    in_torch = seconds(lambda: log_probabilities(spec, weights, Windower(spec).feed(table).inputs()))
    rows = [
        (
            f"`read_flows`, {size}",
            seconds(lambda: read_flows(log)),
            "`pandas.read_csv`",
            seconds(with_pandas),
        ),
        (
            f"`score`, {size}",
            seconds(lambda: detector.score(table)),
            "The same windows through torch",
            in_torch,
        ),
        (
            f"`score`, {size} of Zeek's in pandas",
            seconds(lambda: detector.score(frame)),
            "The same",
            in_torch,
        ),
        (f"`alerts`, {size}", seconds(lambda: detector.alerts(table)), "The same", in_torch),
    ]
    print(json.dumps(rows))


if __name__ == "__main__":
    {each.__name__: each for each in (typer, parse, evaluate, events, blocks, api)}[sys.argv[1]](
        *sys.argv[2:]
    )
