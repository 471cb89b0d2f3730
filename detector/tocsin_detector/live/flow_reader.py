"""Reads the flows of a log that is being followed."""

from collections.abc import Callable
from dataclasses import replace

from tocsin_detector.flows import FlowParser, Flows, InputSettings
from tocsin_detector.flows.errors import UnknownFormatError
from tocsin_detector.flows.omissions import Omissions
from tocsin_detector.flows.parsing import parquet
from tocsin_detector.flows.parsing.diagnosis import explain_unreadable
from tocsin_detector.flows.sensors import capture


class FlowReader:
    def __init__(self, settings: InputSettings, name: str, state: str | None) -> None:
        self._name, self._parser = name, FlowParser(name, state, settings)

    def check_start(self, text: bytes) -> None:
        if text[:4] in (*capture.MAGIC, parquet.MAGIC):
            raise UnknownFormatError(f"{self._name} is not a text log, so it cannot be followed.")
        if text and (explanation := explain_unreadable(text)):
            raise UnknownFormatError(f"{self._name} {explanation}.")

    def feed(self, lines: bytes) -> Flows | None:
        return self._named(self._parser.feed(lines))

    def finish(self, rest: bytes) -> Flows | None:
        return self._named(self._parser.finish(rest))

    def state(self) -> str | None:
        return self._parser.state()

    def _named(self, flows: Flows | None) -> Flows | None:
        return replace(flows, source=self._name) if flows else None


def telling_reader(
    settings: InputSettings, notify: Callable[[str], None]
) -> Callable[[str, str | None], FlowReader]:
    """Readers that say, once between them, what the logs lack."""
    omissions = Omissions(followed=True)

    class TellingReader(FlowReader):
        def feed(self, lines: bytes) -> Flows | None:
            flows = super().feed(lines)
            for sentence in omissions.see(flows) if flows else ():
                notify(sentence)
            return flows

    return lambda name, state: TellingReader(settings, name, state)
