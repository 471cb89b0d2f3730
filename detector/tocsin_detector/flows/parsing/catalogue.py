"""Every built-in format and schema."""

from collections.abc import Sequence

from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.schema import Schema
from tocsin_detector.flows.sensors import argus, aws, netflow, nfdump, suricata, zeek
from tocsin_detector.flows.settings import InputSettings
from tocsin_detector.flows.tables import bot_iot, cic, n_baiot, nsl_kdd, unsw_nb15
from tocsin_detector.flows.tables.mapped import mapped_format

# The first match wins, and IoTID20 has all of CIC's columns.
_TABLES = (
    *(zeek.CSV, argus.FORMAT, nfdump.CSV, nfdump.PIPE, aws.FORMAT, netflow.FORMAT),
    *(nsl_kdd.FORMAT, unsw_nb15.FORMAT, cic.IOTID20, cic.IOTID20_SELECTION, cic.CIC),
    *(bot_iot.FORMAT, n_baiot.FORMAT),
)
JSON_LINES = (zeek.JSON, suricata.FORMAT, nfdump.JSON)
SCHEMAS = {known.schema.name: known.schema for known in _TABLES}
CURES = {
    **{known.name: known.cure for known in (*_TABLES, *JSON_LINES, zeek.TSV, nfdump.TEXT, suricata.NETFLOW)},
    **dict.fromkeys(("pcap", "pcapng"), "capture IP traffic, unencrypted at the link"),
}


def schema_named(name: str) -> Schema:
    if name not in SCHEMAS:
        raise FlowError(f"There is no schema '{name}'; the built-in ones are {', '.join(SCHEMAS)}.")
    return SCHEMAS[name]


def table_formats(settings: InputSettings) -> Sequence[InputFormat]:
    """What a CSV or Parquet file may be. A mapping stands alone, so that a slip in it cannot go unnoticed."""
    if settings.mapping is None:
        return _TABLES
    if settings.mapping.name in SCHEMAS and not settings.mapping.flow:
        raise FlowError(f"The mapping's name '{settings.mapping.name}' is that of a built-in schema.")
    return (mapped_format(settings.mapping),)
