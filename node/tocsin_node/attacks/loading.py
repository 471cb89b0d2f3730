"""Finds a built-in class by name, or a researcher's own as `module:Class`."""

import pkgutil
from collections.abc import Iterable, Mapping
from typing import TypeVar

from tocsin_detector.errors import DetectorError

T = TypeVar("T")


def find_class(
    noun: str, name: str, built_in: Mapping[str, type[T]], base: type[T], also: Iterable[str] = ()
) -> type[T]:
    """`also` names the choices that the caller handles itself, for the error message."""
    if name in built_in:
        return built_in[name]
    if ":" not in name:
        raise DetectorError(
            f"There is no {noun} {name!r}; choose from {', '.join([*also, *built_in])}, or module:Class."
        )
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise DetectorError(f"The {noun} {name!r} cannot be imported: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise DetectorError(f"The {noun} {name!r} is not a subclass of {base.__module__}.{base.__name__}.")
    return found
