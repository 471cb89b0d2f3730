import json
import signal
import subprocess

import pytest

from tests.detector.traffic import HEADER, PROVENANCE, SPEC, model, probe, probes
from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.model.file import save_model
from tocsin_services.processes import TOCSIN

DETECT = ("detect", "--model", "model.safetensors")


@pytest.fixture(autouse=True)
def model_file(tmp_path):
    save_model(tmp_path / "model.safetensors", SPEC, model().weights, PROVENANCE)


def start(directory, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [*TOCSIN, *DETECT, "--threshold=-1000", *arguments], cwd=directory, text=True, **pipes
    )


def test_evaluate_calibrate_and_detect_on_a_sites_log(tocsin, tmp_path):
    (log,) = write_site_logs(tmp_path, 1, seed=9)
    result = json.loads(tocsin("evaluate", "--model", "model.safetensors", log, "--json").stdout)
    assert result["recall"] > 0.9 and result["false_alarm_rate"] < 0.05
    fit = json.loads(
        tocsin("calibrate", "-m", "model.safetensors", log, "--false-alarm-rate=0.5%", "--json").stdout
    )
    assert fit["false_alarm_rate"] <= 0.005
    done = tocsin(*DETECT, "-", input=log.read_text())
    alerts = [json.loads(line)["tocsin"] for line in done.stdout.splitlines()]
    assert {(alert["threshold"], alert["round"]) for alert in alerts} == {(fit["threshold"], 7)}
    assert done.returncode == 0 and "(calibrated)" in done.stderr


def test_a_bad_file_is_one_sentence_and_costs_no_earlier_alert(tocsin, tmp_path):
    (tmp_path / "a.log").write_text(HEADER + probes(range(50)))
    (tmp_path / "b.log").write_text("not a log\n")
    done = tocsin(*DETECT, "a.log", "b.log", "--format", "csv")
    assert (done.returncode, len(done.stdout.splitlines()), len(done.stderr.splitlines())) == (2, 2, 1)
    assert "b.log" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        (*DETECT, "model.safetensors", "--output", "model.safetensors"),
        (*DETECT, "-", "--follow"),
        ("calibrate", "-m", "model.safetensors", "a.log", "--false-alarm-rate", "5"),
    ],
)
def test_bad_usage_is_one_sentence(tocsin, arguments):
    done = tocsin(*arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def test_an_open_pipe_gets_its_alerts_without_waiting_for_the_end(tmp_path):
    with start(tmp_path, "-") as process:
        try:
            print(HEADER + probe(), end="", file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["src_ip"] == "198.18.0.1"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_follow_takes_up_new_models_and_survives_bad_ones_rotation_and_a_kill(tmp_path):
    log, path = tmp_path / "conn.log", tmp_path / "model.safetensors"
    log.write_text(HEADER)

    def attack(host):
        with log.open("a") as file:
            file.write(probe(host, f"10.0.0.{host}", "198.18.0.1"))

    def next_alert(process):
        event = json.loads(process.stdout.readline())
        return event["src_ip"], event["tocsin"]["round"]

    def wait_for(process, words):
        assert any(words in line for line in process.stderr)

    with start(tmp_path, "conn.log", "--follow", "--state", "state") as process:
        try:
            attack(1)
            assert next_alert(process) == ("10.0.0.1", 7)
            path.write_text("damaged")
            wait_for(process, "Going on as before")
            save_model(path, SPEC, model().weights, PROVENANCE.model_copy(update={"round": 8}))
            wait_for(process, "round 8")
            attack(2)
            assert next_alert(process) == ("10.0.0.2", 8)
            # Once it has answered again, the alert is on record as sent.
            path.touch()
            wait_for(process, "round 8")
        finally:
            process.kill()
    attack(3)
    log.rename(tmp_path / "conn.log.1")
    log.write_text(HEADER)
    attack(4)
    with start(tmp_path, "conn.log", "--follow", "--state", "state") as process:
        try:
            assert [next_alert(process), next_alert(process)] == [("10.0.0.3", 8), ("10.0.0.4", 8)]
            process.terminate()
            wait_for(process, "2 flows")
            assert (process.wait(60), process.stdout.read()) == (0, "")
        finally:
            process.kill()
