"""Reads sensor logs and benchmark tables into typed tables, and labels them.

Names load on first use, so that a command which only reads a member's settings is spared polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tocsin_detector.flows.batch import Flows
    from tocsin_detector.flows.errors import FlowError
    from tocsin_detector.flows.parsing.catalogue import schema_named
    from tocsin_detector.flows.parsing.parser import FlowParser
    from tocsin_detector.flows.reading import iter_flows, iter_interface, read_flows
    from tocsin_detector.flows.recent import recent_flows
    from tocsin_detector.flows.schema import Schema
    from tocsin_detector.flows.settings import InputSettings, LabelSettings, load_input_settings
else:

    def __getattr__(name):
        if name in __all__:
            for module in (
                "errors",
                "schema",
                "settings",
                "batch",
                "parsing.catalogue",
                "parsing.parser",
                "reading",
                "recent",
            ):
                if name in (names := vars(import_module(f"{__name__}.{module}"))):
                    return names[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "FlowError",
    "FlowParser",
    "Flows",
    "InputSettings",
    "LabelSettings",
    "Schema",
    "iter_flows",
    "iter_interface",
    "load_input_settings",
    "read_flows",
    "recent_flows",
    "schema_named",
]
