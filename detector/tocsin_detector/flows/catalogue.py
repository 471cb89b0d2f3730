"""Every built-in format and schema."""

from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.schema import Schema
from tocsin_detector.flows.sensors import zeek
from tocsin_detector.flows.tables import nsl_kdd

DELIMITED = (zeek.CSV, nsl_kdd.FORMAT)
JSON_LINES = (zeek.JSON,)
SCHEMAS = {known.schema.name: known.schema for known in DELIMITED}


def schema_named(name: str) -> Schema:
    if name not in SCHEMAS:
        raise FlowError(f"There is no schema '{name}'; the built-in ones are {', '.join(SCHEMAS)}.")
    return SCHEMAS[name]
