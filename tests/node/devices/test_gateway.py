"""A gateway and its devices, over loopback."""

import json
import random
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

from tests.support.federation import found, tiny_scenario
from tests.support.in_process import ask, refuse, run  # noqa: F401 (fixtures)
from tocsin_detector.data.synthetic import write_site_logs
from tocsin_ledger.terms import Terms
from tocsin_node.devices.device import Device, post
from tocsin_node.devices.enrolment import FIRST_TRUST, DevicePass, Enrolment
from tocsin_node.devices.errors import DeviceError
from tocsin_node.devices.gateway import Gateway
from tocsin_node.devices.server import serving_devices
from tocsin_node.devices.wire import Answer, Channel, Request, Status, largest_request
from tocsin_services.processes import TOCSIN, Children, free_port

HOST, TERMS = "127.0.0.1", Terms(3, 300, 3600, 0)


class Rig:
    def __init__(self, folder, stack):
        self.scenario, self.enrolment, self.stack = tiny_scenario(), Enrolment(folder), stack
        self.own = np.full(len(self.scenario.weights), 0.01, np.float32)
        self.own[::2] *= -1
        for name in ("camera", "plug"):
            self.enrolment.enrol(name, self.enrolment.new_key(name))
        self.restart()

    def restart(self):
        self.stack.close()
        validation = self.scenario.sites[0].validation
        self.gateway = Gateway(self.enrolment, self.scenario.charter, lambda: validation, 60)
        self.port = self.stack.enter_context(serving_devices(self.gateway, HOST, 0))
        self.gather()

    def gather(self, number=1, age=0):
        return self.gateway.gather(number, self.scenario.weights, age, TERMS)

    def device(self, name="camera"):
        device_pass = DevicePass(name=name, host=HOST, port=self.port, key=self.enrolment.key(name))
        return Device(device_pass, lambda _: self.scenario.sites[1].training)

    def send(self, name, change):
        device = self.device(name)
        return device.ask(Request(0, device.ask(Request(0)).offer.id, change)).status


@pytest.fixture
def rig(tmp_path):
    with ExitStack() as stack:
        yield Rig(tmp_path / "devices", stack)


def test_a_round_waits_for_every_device_but_not_for_ever(rig):
    assert rig.device().step().status is Status.TAKEN
    resting = rig.device().step()
    assert (resting.status, resting.rest_seconds > 3000) == (Status.NOTHING_DUE, True)
    assert not rig.gather()
    assert rig.gather(age=60)
    rig.device("plug").step()
    assert rig.gather()


def test_a_replay_is_refused_even_after_a_restart(rig):
    channel = Channel("camera", rig.enrolment.key("camera"))
    offer = rig.device().ask(Request(0)).offer
    message = channel.encrypt(Request(2, offer.id, rig.own).to_bytes())

    def status():
        return Answer.from_bytes(channel.decrypt(post(HOST, rig.port, "camera", message), message)).status

    assert [status(), status()] == [Status.TAKEN, Status.REPLAYED]
    rig.restart()
    assert status() is Status.REPLAYED
    assert rig.device().step().status is Status.TAKEN


def test_an_update_counts_once_and_only_in_its_round(rig):
    device = rig.device()
    request = Request(0, device.ask(Request(0)).offer.id, rig.own)
    assert [device.ask(request).status for _ in range(2)] == [Status.TAKEN, Status.TOO_LATE]
    rig.gather(2)
    assert device.ask(request).status is Status.TOO_LATE


def test_changed_foreign_and_misshapen_messages_are_refused(rig):
    channel, draw = Channel("camera", rig.enrolment.key("camera")), random.Random(0)
    good = channel.encrypt(Request(1).to_bytes())
    flipped = [
        good[:at] + bytes([good[at] ^ 1 << draw.randrange(8)]) + good[at + 1 :] for at in range(len(good))
    ]
    short = channel.encrypt(Request(1, bytes(16), rig.own[1:]).to_bytes())
    attempts = [("camera", bad) for bad in (*flipped, b"", good[:-1], short)]
    for name, message in [*attempts, ("plug", good), ("nobody", good), ("../camera", good)]:
        with pytest.raises(DeviceError, match="refuses"):
            post(HOST, rig.port, name, message)
    assert rig.enrolment.record("camera").counter == 0
    answer = post(HOST, rig.port, "camera", good)
    with pytest.raises(DeviceError):
        channel.decrypt(answer, channel.encrypt(Request(2).to_bytes()))
    with pytest.raises(DeviceError, match="refuses"):
        post(HOST, rig.port, "camera", answer[: len(good)])


def test_an_oversized_message_is_refused_before_it_is_sent(rig):
    connection = HTTPConnection(HOST, rig.port, timeout=30)
    connection.request("POST", "/camera", headers={"Content-Length": largest_request(len(rig.own)) + 1})
    assert connection.getresponse().status == 413
    connection.close()


def test_the_blend_is_weighted_by_trust_which_outlasts_a_restart(rig):
    for _ in range(2):
        rig.send("camera", rig.own / 2)
        rig.send("plug", rig.own * np.nan)
        blend = rig.gateway.blend(rig.own)
        camera, plug = map(rig.enrolment.record, ("camera", "plug"))
        assert (camera.trust, plug.trust) == pytest.approx((0.72, 0.42))
        assert np.allclose(blend, rig.own * (1 + 0.72 / 2) / 1.72)
        rig.restart()


def test_a_removed_device_counts_for_nothing_at_once(rig):
    device = rig.device()
    rig.send("camera", rig.own / 2)
    rig.enrolment.remove("camera")
    with pytest.raises(DeviceError, match="refuses"):
        device.step()
    rig.enrolment.enrol("camera", rig.enrolment.new_key("camera"))
    assert np.array_equal(rig.gateway.blend(rig.own), rig.own)


def test_mistakes_in_enrolling(ask, refuse):
    ask("init", "--name", "a")
    refuse("--port", "device", "enrol", "camera")
    refuse("lower-case", "device", "enrol", "../camera", "--port", 4100)
    refuse("not a host", "device", "enrol", "camera", "--port", 4100, "--address", "http://x/")
    assert ask("device", "list") == {"devices": []}
    assert ask("device", "enrol", "camera", "--port", 4100)["host"] == HOST
    assert Path("camera.pass").stat().st_mode & 0o077 == 0
    refuse("already enrolled", "device", "enrol", "camera")
    refuse("exists", "device", "enrol", "plug", "--out", "camera.pass")
    refuse("nothing.log", "device", "run", "camera.pass", "--data", "nothing.log")
    ask("device", "remove", "camera")
    refuse("No device", "device", "remove", "camera")


def test_a_devices_update_goes_through_a_real_node_into_a_round(tmp_path, devnet, ask):
    lab = found(tmp_path / "lab", devnet, aggregator=False, rounds=1)
    folder = lab.sites[0].directory.path
    ask("device", "enrol", "camera", "--port", free_port(), "--dir", folder)
    lab.sites[0].directory.change_settings(devices={"wait_seconds": 300})
    log = write_site_logs(tmp_path, 3, 0)[1]
    with Children(tmp_path / "logs") as children:
        node = children.start("node", [*TOCSIN, "node", "run", "--dir", folder])
        command = [*TOCSIN, "device", "run", tmp_path / "camera.pass", "--data", log, "--rounds", "1"]
        device = children.start("device", command)
        assert 0 in lab.play(members=lab.sites[1:]).updates
        assert device.process.wait(60) == 0
        node.stop()
    assert "Took updates from 1 of 1 devices." in [json.loads(line)["message"] for line in node.log.open()]
    (camera,) = ask("device", "list", "--dir", folder)["devices"]
    assert (camera["round"], camera["dropped"], camera["trust"] > FIRST_TRUST) == (1, None, True)
