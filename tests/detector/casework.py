"""Synthetic incidents, their alerts, and a member's directory that logs them."""

from tests.detector.traffic import HEADER, beacon, flows_of, probe, talk
from tocsin_detector.alerts.formats import eve
from tocsin_detector.detector import Detector
from tocsin_detector.features.home_network import home_network

HOME = "10.0.0.0/8"
SCANNER, CALLER, SERVER = "10.0.0.7", "10.0.0.5", "198.18.0.1"
DAY = 86_400


def scan(count=600, start=0, src=SCANNER):
    """Of more hosts than an alert counts, on a port that the scanner also browses."""
    return "".join(probe(start + n / 4, src, f"10.0.{1 + n // 200}.{1 + n % 200}", 80) for n in range(count))


def browsing(count=30, src=SCANNER):
    return "".join(talk(5 * n, src, f"198.18.9.{n}", 80, received=40_000 + 999 * n) for n in range(count))


def calls(start=0, **how):
    return beacon(150, start=start, **how)


def alerts_on(*lines):
    return Detector.load(home=home_network([HOME])).alerts(flows_of(*lines))


def lines_on(*lines):
    return [eve(alert) for alert in alerts_on(*lines)]


def make_site(folder, log, more=""):
    (folder / "logs").mkdir(parents=True)
    (folder / "logs" / "conn.log").write_text(HEADER + log)
    settings = f'version = 1\nrole = "site"\n[traffic]\npaths = ["logs"]\nhome = ["{HOME}"]\n'
    (folder / "tocsin.toml").write_text(settings + more)
    return folder
