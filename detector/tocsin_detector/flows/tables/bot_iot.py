"""BoT-IoT: Argus records with the authors' labels."""

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.schema import Schema
from tocsin_detector.flows.tables.columns import table_of, with_packets

SCHEMA = Schema.of_groups(
    "bot-iot",
    groups={
        "connection": "proto state dport",
        "volume": "spkts dpkts sbytes dbytes",
        "time": "dur mean stddev sum min max",
        "rates": "rate srate drate",
    },
    categorical={
        "proto": "tcp udp icmp ipv6-icmp igmp arp rarp",
        "state": "ACC CON ECO FIN INT NRS REQ RST URP",
    },
)


def _convert(cells: Cells) -> pl.DataFrame:
    label = families(cells.text("attack", "category"), cells.text("category"))
    cells.required(cells.text("proto"))
    return with_packets(table_of(cells, SCHEMA, label), "spkts", "dpkts")


FORMAT = InputFormat(
    "bot-iot", SCHEMA, ("proto", "dport", "stddev", "srate", "drate", "spkts", "dpkts"), _convert
)
