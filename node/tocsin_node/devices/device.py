"""A light device: it asks its gateway for the model, trains, and sends the change. It keeps nothing on disk."""

import logging
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from tocsin_detector.errors import DetectorError
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.flows import InputSettings, iter_flows
from tocsin_detector.model.file import load_model
from tocsin_detector.model.torch_runner import weight_count
from tocsin_detector.spec import ModelSpec
from tocsin_detector.starter import STARTER
from tocsin_detector.training.local import train
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.site_samples import read_site
from tocsin_ledger.record.charter import MAX_WEIGHTS
from tocsin_node.devices.enrolment import DevicePass
from tocsin_node.devices.errors import DeviceError
from tocsin_node.devices.wire import Answer, Channel, Request, Status

log = logging.getLogger(__name__)

RETRY_SECONDS = 5
_TIMEOUT_SECONDS = 60
_LARGEST_ANSWER = 4 * MAX_WEIGHTS + 2**20


def post(host: str, port: int, name: str, message: bytes) -> bytes:
    try:
        with closing(HTTPConnection(host, port, timeout=_TIMEOUT_SECONDS)) as connection:
            connection.request("POST", f"/{name}", message)
            response = connection.getresponse()
            if response.status == HTTPStatus.FORBIDDEN:
                raise DeviceError(f"The gateway refuses {name}: it is not enrolled, or has another key.")
            if response.status not in (HTTPStatus.OK, HTTPStatus.CONFLICT):
                raise DeviceError(f"The gateway answers with HTTP status {response.status}.")
            return response.read(_LARGEST_ANSWER)
    except (OSError, HTTPException) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise DeviceError(f"Cannot reach the gateway at {host} port {port}: {cause}.") from None


class DeviceTraffic:
    def __init__(
        self, paths: Sequence[Path], inputs: InputSettings, home: HomeNetwork | None, flows_per_class: int
    ) -> None:
        """Reads the logs at once, so that a wrong path stops the device before it waits for a round."""
        self._paths, self._inputs, self._home, self._flows_per_class = paths, inputs, home, flows_per_class
        next(iter_flows(paths, inputs))

    def samples(self, spec: ModelSpec) -> Samples:
        """Read anew for each round, so that the device holds no flows while it rests. It holds none back."""
        parts = read_site(
            spec,
            self._paths,
            self._inputs,
            home=self._home,
            reference=load_model(STARTER),
            seed=secrets.randbits(64),
            per_class=self._flows_per_class,
            notify=log.warning,
        )
        return Samples.concatenate(parts)


class Device:
    def __init__(self, device_pass: DevicePass, samples: Callable[[ModelSpec], Samples]) -> None:
        """`samples` gives the device's current flows, as that model reads them."""
        self._pass, self._samples = device_pass, samples
        self._channel = Channel(device_pass.name, device_pass.key)
        self._counter = 0

    def run(self, stop: threading.Event, rounds: int | None = None) -> None:
        """Outlasts a gateway that is away. Flows that cannot train the model end it, unless they once could."""
        log.info(
            "Running as %s, for the gateway at %s port %d.", self._pass.name, self._pass.host, self._pass.port
        )
        sent, trouble = 0, ""
        while sent != rounds and not stop.is_set():
            try:
                answer, trouble = self.step(), ""
            except (DeviceError, DetectorError, OSError) as error:
                if not (sent or isinstance(error, DeviceError)):
                    raise
                if trouble != (trouble := str(error)):
                    log.error("%s", trouble)
                stop.wait(RETRY_SECONDS)
                continue
            sent += answer.status is Status.TAKEN
            if sent != rounds:
                stop.wait(answer.rest_seconds)

    def step(self) -> Answer:
        """Sends an update if one is due, and gives the gateway's last answer."""
        answer = self.ask(Request(0))
        if (offer := answer.offer) is None:
            return answer
        spec, weights = offer.recipe.model, offer.weights
        if weight_count(spec) != len(weights):
            raise DeviceError("The gateway's model does not have as many weights as its architecture takes.")
        trained = train(spec, weights, self._samples(spec), offer.recipe.training, secrets.randbits(64))
        answer = self.ask(Request(0, offer.id, trained - weights))
        if answer.status is Status.TAKEN:
            log.info("Sent an update.", extra={"round": offer.round})
        else:
            log.warning(
                "The update came too late; raise the gateway's wait_seconds.", extra={"round": offer.round}
            )
        return answer

    def ask(self, request: Request) -> Answer:
        """Fills in the counter. After a restart, the gateway's refusal says where to go on from."""
        for _ in range(2):
            self._counter += 1
            message = self._channel.encrypt(replace(request, counter=self._counter).to_bytes())
            reply = post(self._pass.host, self._pass.port, self._pass.name, message)
            answer = Answer.from_bytes(self._channel.decrypt(reply, message))
            if answer.status is not Status.REPLAYED:
                return answer
            self._counter = answer.counter
        raise DeviceError(f"Another device is using the pass of {self._pass.name}.")
