"""Keeps a stream's policy in step with the files that it comes from."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tocsin_detector.alerts.calibration import beside
from tocsin_detector.alerts.suppression import Rule, load_rules
from tocsin_detector.alerts.watchlist import ListedAddresses
from tocsin_detector.casebook.database import revision_of, rules_in
from tocsin_detector.detector import Detector
from tocsin_detector.errors import DetectorError
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.features.keying import Keyer
from tocsin_detector.model.file import load_model
from tocsin_detector.starter import STARTER

_Signature = tuple[int, int, int] | None


@dataclass(frozen=True)
class PolicyFiles:
    model: Path
    calibration: Path | None = None
    rules: Path | None = None
    watchlist: Path | None = None
    casebook: Path | None = None
    """Its dismissals are rules too."""
    starter_meanwhile: bool = False
    """Whether the starter stands in until there is a model file."""


class Reloader:
    """A file that turns out bad is reported, and what it last held stays in force."""

    def __init__(
        self,
        files: PolicyFiles,
        threshold: float | None,
        home: HomeNetwork | None,
        notify: Callable[[str], None],
    ) -> None:
        self._files, self._threshold, self._home, self._notify = files, threshold, home, notify
        # Taken before loading, so that a change during the load is not missed.
        self._seen = self._signatures()
        self._detector = self._load_detector()
        self._rules = load_rules(files.rules) if files.rules else ()
        self._revision, self._dismissals = revision_of(files.casebook), _dismissals(files.casebook)
        self._complaint = ""
        self.stream = self._detector.stream(
            self._rules + self._dismissals,
            ListedAddresses(files.watchlist) if files.watchlist else None,
        )
        # Calibrating takes a second or more, which alerts should not wait for.
        self._thread = ThreadPoolExecutor(1, "reload")
        self._loading: Future[Detector] | None = None

    def __str__(self) -> str:
        model, threshold = self._detector.model, self._detector.threshold.score
        origin = f" of round {model.provenance.round}" if model.provenance else ""
        origin = " (the starter)" if model.hash == load_model(STARTER).hash else origin
        calibrated = "calibrated" if self._detector.calibration else "not calibrated"
        return f"model {model.hash[:12]}{origin}, threshold {threshold:g} ({calibrated})"

    def update(self) -> None:
        now = self._signatures()
        try:
            if self._loading and self._loading.done():
                loading, self._loading = self._loading, None
                self._adopt(loading.result())
            if not self._loading and self._changed(now, "detector"):
                self._loading = self._thread.submit(self._load_detector)
            if self._files.rules and self._changed(now, "rules"):
                self._rules = load_rules(self._files.rules)
                self.stream.policy = replace(self.stream.policy, rules=self._rules + self._dismissals)
                self._notify(f"Read the rules in {self._files.rules} again.")
            if self._files.watchlist and self._changed(now, "watchlist"):
                self.stream.policy = replace(self.stream.policy, watch=ListedAddresses(self._files.watchlist))
        except (DetectorError, OSError) as error:
            self._notify(f"Going on as before: {error}")
        self._follow_dismissals()

    def _follow_dismissals(self) -> None:
        try:
            if (revision := revision_of(self._files.casebook)) != self._revision:
                self._revision, self._dismissals = revision, _dismissals(self._files.casebook)
                self.stream.policy = replace(self.stream.policy, rules=self._rules + self._dismissals)
        except DetectorError as error:
            if self._complaint != str(error):
                self._notify(f"Going on as before: {error}")
            self._complaint = str(error)

    def _load_detector(self) -> Detector:
        files = self._files
        model, calibration = files.model, files.calibration
        if files.starter_meanwhile and not model.exists():
            if calibration is None and self._threshold is None and beside(model).exists():
                calibration = beside(model)
            model = STARTER
        return Detector.load(model, calibration=calibration, threshold=self._threshold, home=self._home)

    def _adopt(self, detector: Detector) -> None:
        old, new = self._detector.model.spec.flow_schema, detector.model.spec.flow_schema
        if new != old:
            raise DetectorError(f"The new model reads the {new!r} schema, not {old!r}.")
        if detector.home != self._detector.home:
            # The threshold holds only for the home network that it was calibrated with.
            self.stream.judge.windower.keyer = Keyer(detector.home)
        self._detector = detector
        self.stream.policy = replace(self.stream.policy, model=detector.model, threshold=detector.threshold)
        self._notify(f"Now using {self}.")

    def _changed(self, now: dict[str, list[_Signature]], part: str) -> bool:
        before, self._seen[part] = self._seen[part], now[part]
        return before != now[part]

    def _signatures(self) -> dict[str, list[_Signature]]:
        files = self._files
        return {
            "detector": [_signature(files.model), _signature(files.calibration or beside(files.model))],
            "rules": [_signature(files.rules)],
            "watchlist": [_signature(files.watchlist)],
        }


def _dismissals(casebook: Path | None) -> tuple[Rule, ...]:
    return tuple(map(Rule.model_validate_json, rules_in(casebook)))


def _signature(path: Path | None) -> _Signature:
    with suppress(OSError):
        if path:
            status = path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None
