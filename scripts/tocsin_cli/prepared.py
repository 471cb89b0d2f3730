"""The traffic of a demo's site: fixed samples and a fixed seed, in place of logs."""

from pathlib import Path

from tocsin_cli.site_data import SiteData
from tocsin_detector.samples import Samples
from tocsin_ledger.charter import Charter
from tocsin_node.learner import Learner


class PreparedTraffic:
    def __init__(self, path: Path, charter: Charter) -> None:
        data = SiteData.load(path)
        self._learner, self._validation = data.learner(charter), data.validation

    def learner(self) -> Learner:
        return self._learner

    def validation(self) -> Samples:
        return self._validation

    def read_traffic(self) -> None:
        """There is never anything new."""
