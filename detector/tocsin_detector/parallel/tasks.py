"""What travels to a worker and back, which is JSON text, and how a worker acts on it."""

import pkgutil
import threading
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from tocsin_detector.parallel.needs import Needs
from tocsin_system.errors import KNOWN_ERRORS, sentence_of

# torch's generator belongs to the whole process, so a worker with several threads must take turns.
_turn = threading.Lock()

Answer = tuple[str | None, str]
"""The sentence of a known error, or else None and the result."""


class Message(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")


R = TypeVar("R", bound=Message)


class Task(Message, Generic[R]):
    """Must change nothing outside its process, since it is run again if its worker dies."""

    def run(self) -> R:
        raise NotImplementedError

    def needs(self) -> Needs:
        """What another machine must have to give the same result."""
        raise NotImplementedError


def request(task: Task[Any], *, remote: bool) -> tuple[str, str, str | None]:
    """The arguments of `perform`."""
    kind = f"{type(task).__module__}:{type(task).__name__}"
    return kind, task.model_dump_json(), task.needs().model_dump_json() if remote else None


def perform(kind: str, task: str, needs: str | None) -> Answer:
    try:
        with _turn:
            if needs:
                Needs.model_validate_json(needs).check()
            return None, pkgutil.resolve_name(kind).model_validate_json(task).run().model_dump_json()
    except KNOWN_ERRORS as error:
        return sentence_of(error), ""
