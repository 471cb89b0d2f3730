"""Flower's SecAgg+ on the work of rounds.py, in the peers' environment: a Flower app, or a script.

As a script it runs the same app in one process. Flower's own simulation would start Ray, which queries
cloud metadata addresses, so a Grid that calls each client in turn takes its place.
"""

import json
import os
import sys
import time
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from flwr.app import Context, Message, RecordDict
from flwr.client import Client, NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import NDArrays, ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

WORK = Path(os.environ["TOCSIN_WORK"])
JOB = json.loads((WORK / "job.json").read_bytes())
SHARES, THRESHOLD = 3, 2


class Site(NumPyClient):
    def __init__(self, number: int) -> None:
        self._number = number

    def fit(self, parameters: NDArrays, config: dict[str, Any]) -> tuple[NDArrays, int, dict[str, Any]]:
        # Flower starts a process for each of a round's four messages. Only this one need pay for torch.
        sys.path += [folder for folder in JOB["tocsin_path"] if folder not in sys.path]
        from tocsin_detector.spec import ModelSpec, TrainingSettings
        from tocsin_detector.training.local import train
        from tocsin_detector.training.samples import Samples

        spec, settings = ModelSpec(**JOB["model"]), TrainingSettings(**JOB["training"])
        samples = Samples(**np.load(WORK / f"site-{self._number}.npz"))
        weights = parameters[0].astype(np.float32)
        return [train(spec, weights, samples, settings, JOB["seeds"][self._number])], 1, {}


def site_of(context: Context) -> Client:
    return Site(int(context.node_config["site"])).to_client()


client = ClientApp(site_of, mods=[secaggplus_mod])
server = ServerApp()


@server.main()
def play(grid: Grid, context: Context) -> None:
    """Leaves in result.json when each round ended, and the model after the first."""
    ends, models = [], []

    def note(_: int, weights: NDArrays, __: object) -> None:
        ends.append(time.monotonic())
        models.append(weights[0].tolist())

    sites = len(JOB["seeds"])
    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=sites,
        min_available_clients=sites,
        accept_failures=False,
        initial_parameters=ndarrays_to_parameters([np.load(WORK / "weights.npy")]),
        evaluate_fn=note,
    )
    workflow = DefaultWorkflow(SecAggPlusWorkflow(SHARES, THRESHOLD, max_weight=1))
    workflow(grid, LegacyContext(context, ServerConfig(JOB["rounds"]), strategy))
    (WORK / "draft.json").write_text(json.dumps({"ends": ends[1:], "models": models[1:]}))
    (WORK / "draft.json").rename(WORK / "result.json")


class DirectGrid(Grid):
    def __init__(self, sites: int) -> None:
        self._contexts = {2 + site: _context(2 + site, {"site": site}) for site in range(sites)}

    @property
    def run(self) -> Run:
        return Run.create_empty(1)

    def get_node_ids(self) -> list[int]:
        return list(self._contexts)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        # The workflow gives several messages one content, and a client changes what it is given.
        return [client(deepcopy(each), self._contexts[each.metadata.dst_node_id]) for each in messages]

    def _unused(self, *_: object) -> NoReturn:
        raise NotImplementedError("SecAgg+ only sends and receives.")

    set_run = create_message = push_messages = pull_messages = _unused


def _context(node: int, config: dict[str, Any]) -> Context:
    return Context(run_id=1, node_id=node, node_config=config, state=RecordDict(), run_config={})


if __name__ == "__main__":
    TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
    play(DirectGrid(len(JOB["seeds"])), _context(1, {}))
