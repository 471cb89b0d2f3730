"""What a node does beside its part in a round: pinning others' blobs, and saying how it is."""

import json
import time
from http.client import HTTPConnection

from tests.support.federation import found
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.member.duties import DutyRunner
from tocsin_ledger.member.metrics import LASTING_FAILURES, monitoring
from tocsin_services.processes import free_port


def test_a_keyholder_pins_what_others_posted_and_another_site_does_not(tmp_path, devnet):
    lab = found(tmp_path / "federation", devnet, sites=4, interval=3600)
    for site in lab.sites:
        site.replace("hold_blobs")
    round_, ipfs = lab.play(), lab.federation.ipfs
    # The members share one IPFS node, so what their authors pinned is let go first.
    others = {p.blob.cid for p in round_.shares.values() if p.member}
    for cid in others:
        ipfs.unpin(cid)

    def hold(site):
        site.do("hold_blobs")
        if job := site.owner("hold_blobs")._job:
            job.result()
        return others & ipfs.pinned()

    assert others
    assert hold(lab.sites[3]) == set()
    assert hold(lab.sites[0]) == others


def test_health_is_503_while_a_duty_keeps_failing(tmp_path, devnet):
    federation = found(tmp_path / "federation", devnet, interval=3600).sites[0].federation
    broken, port = False, free_port()

    def do_its_job():
        if broken:
            raise LedgerError("The disk is on fire.")

    def get(path):
        link = HTTPConnection("127.0.0.1", port)
        link.request("GET", path)
        answer = link.getresponse()
        return answer.status, answer.read().decode()

    def step_until(done):
        while not done():
            runner.step()
            time.sleep(0.05)

    runner = DutyRunner(federation, [do_its_job])
    with monitoring(runner, "127.0.0.1", port):
        assert (get("/health")[0], get("/other")[0]) == (200, 404)
        broken = True
        step_until(lambda: runner.failures == LASTING_FAILURES)
        status, body = get("/health")
        assert (status, json.loads(body)["problems"]) == (503, ["Cannot do its job. The disk is on fire."])
        assert "tocsin_healthy 0.0" in get("/metrics")[1]
        broken = False
        step_until(lambda: not runner.troubles)
        assert get("/health")[0] == 200
