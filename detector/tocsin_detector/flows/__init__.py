"""Reads sensor logs and benchmark tables into typed tables, and labels them."""

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.catalogue import schema_named
from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.parser import FlowParser
from tocsin_detector.flows.reading import iter_flows, read_flows
from tocsin_detector.flows.schema import Schema
from tocsin_detector.flows.settings import InputSettings

__all__ = [
    "FlowError",
    "FlowParser",
    "Flows",
    "InputSettings",
    "Schema",
    "iter_flows",
    "read_flows",
    "schema_named",
]
