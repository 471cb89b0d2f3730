"""Reads sensor logs and benchmark tables into typed tables, and labels them."""

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.catalogue import schema_named
from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.parser import FlowParser
from tocsin_detector.flows.reading import iter_flows, iter_interface, read_flows
from tocsin_detector.flows.schema import Schema
from tocsin_detector.flows.settings import InputSettings, LabelSettings, load_input_settings
from tocsin_detector.flows.window import recent_flows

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
