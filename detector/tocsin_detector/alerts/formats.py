"""An alert as one line of EVE JSON, CEF, IDMEFv2 or CSV. Text from a log stays text in each."""

import csv
import io
import re
import socket
import time
import uuid
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from ipaddress import IPv6Address
from typing import Any

import pydantic_core

from tocsin_detector.alerts.alert import Alert
from tocsin_detector.features.home_network import packed_address
from tocsin_detector.kinds import FLOOD, SCAN

PROTOCOLS = {1: "ICMP", 6: "TCP", 17: "UDP", 47: "GRE", 50: "ESP", 58: "IPv6-ICMP", 132: "SCTP"}
_LAST_SECOND = 253_402_300_799


def signature_id(alert: Alert) -> int:
    """One for each category, in the range that rule writers leave for local use."""
    return 1_900_000 + zlib.crc32(alert.category.encode()) % 100_000


def eve(alert: Alert) -> str:
    lead = alert.lead
    event = {
        "timestamp": _moment(alert.start).isoformat(timespec="microseconds").replace("+00:00", "+0000"),
        "event_type": "alert_summary" if alert.is_summary else "alert",
        "flow_id": _suricata_flow_id(lead.flow_id),
        "src_ip": _ip(lead.src_addr),
        "src_port": lead.src_port,
        "dest_ip": _ip(lead.dst_addr),
        "dest_port": lead.dst_port,
        "proto": _protocol(alert),
        "icmp_type": lead.icmp_type,
        "icmp_code": lead.icmp_code,
        "app_proto": lead.service,
        "community_id": lead.community_id,
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": signature_id(alert),
            "rev": 1,
            "signature": f"TOCSIN {alert.title}",
            "category": "Potentially Bad Traffic",
            "severity": alert.severity,
        },
        "tocsin": _details(alert),
    }
    return _json(_present(event))


def idmef(alert: Alert) -> str:
    lead, identity = alert.lead, uuid.UUID(alert.id)

    def party(
        role: str, address: str | None, port: int | None, **more: object
    ) -> list[dict[str, Any]] | None:
        fields = {"ID": str(uuid.uuid5(identity, role)), "IP": _ip(address), "Port": [port] if port else None}
        return [_present(fields | more)] if fields["IP"] else None

    protocol = _protocol(alert)
    category = {"dos": "Availability.DoS", "probe": "Recon.Network", "u2r": "Access.Escalation"}
    category |= {FLOOD: category["dos"], SCAN: category["probe"]}
    message = {
        "Version": "2.D.V08",
        "ID": str(uuid.uuid5(identity, str(alert.count))) if alert.is_summary else alert.id,
        "PredID": [alert.id] if alert.is_summary else None,
        "CreateTime": _rfc3339(time.time()),
        "StartTime": _rfc3339(alert.start),
        "EndTime": _rfc3339(alert.end),
        "Type": ["Cyber"],
        "Category": [category.get(alert.category, "Other.Undetermined")],
        "Status": ["Event"],
        "Priority": ("High", "Medium", "Low")[alert.severity - 1],
        "Description": alert.description,
        "Note": alert.reason,
        "Analyzer": {
            "Name": "Tocsin",
            "Model": f"Tocsin {_version()}",
            "Category": ["NET.NIDS"],
            "Data": ["Flow"],
            "Method": ["AI"],
        },
        "Source": party("source", lead.src_addr, lead.src_port, Protocol=protocol and [protocol.lower()]),
        "Target": party("target", lead.dst_addr, lead.dst_port, Service=lead.service),
        "Attachment": [{"Name": "tocsin", "ContentType": "application/json", "Content": _details(alert)}],
    }
    return _json(_present(message))


def cef(alert: Alert) -> str:
    lead, origin = alert.lead, alert.provenance
    fields: dict[str, object] = {
        "externalId": alert.id,
        "cat": alert.category,
        "start": _milliseconds(alert.start),
        "end": _milliseconds(alert.end),
        "cnt": alert.count,
        "spt": lead.src_port,
        "dpt": lead.dst_port,
        "proto": _protocol(alert),
        "app": lead.service and lead.service[:31],
        "msg": alert.description[:1023],
    }
    labelled = {
        "cfp1": ("score", lead.score),
        "cfp2": ("threshold", alert.threshold),
        "cn1": ("round", origin and origin.round),
        "cn2": ("chainId", origin and origin.chain_id),
        "cs1": ("communityId", lead.community_id),
        "cs2": ("features", alert.reason[:1023]),
        "cs3": ("modelHash", alert.model_hash),
        "cs4": ("contract", origin and origin.contract),
        "cs6": ("peerName", alert.peer_name),
        "cs5": ("evidence", "; ".join(alert.evidence)[:1023] or None),
    }
    # src and dst take IPv4 only.
    for key, v6_key, side, address in (
        ("src", "c6a2", "Source", lead.src_addr),
        ("dst", "c6a3", "Destination", lead.dst_addr),
    ):
        if ":" in (_ip(address) or ""):
            labelled[v6_key] = (f"{side} IPv6 Address", _ip(address))
        else:
            fields[key] = _ip(address)
    for key, (label, value) in labelled.items():
        if value is not None:
            fields |= {f"{key}Label": label, key: value}
    event = f"{signature_id(alert)}{'-summary' * alert.is_summary}"
    header = ("Tocsin", "Tocsin", _version(), event, alert.title, str((8, 5, 3)[alert.severity - 1]))
    extension = " ".join(f"{key}={_cef_text(str(value), '=')}" for key, value in _present(fields).items())
    return "|".join(["CEF:0", *(_cef_text(field, "|") for field in header), extension])


CSV_COLUMNS = (
    *("alert_id", "record", "start", "end", "category", "severity", "score", "threshold", "flows"),
    *("src_addr", "src_port", "dst_addr", "dst_port", "protocol", "service", "community_id"),
    *("description", "features", "evidence", "model_hash", "round", "chain_id", "contract"),
)


def csv_row(alert: Alert) -> str:
    values = alert.lead.model_dump() | _details(alert)
    values |= {
        "record": "summary" if alert.is_summary else "alert",
        "severity": alert.severity,
        "flows": alert.count,
        "protocol": _protocol(alert),
        "features": alert.reason,
        "evidence": "; ".join(alert.evidence),
    }
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(_cell(values[column]) for column in CSV_COLUMNS)
    return line.getvalue()


@dataclass(frozen=True)
class AlertFormat:
    line: Callable[[Alert], str]
    header: str | None = None


FORMATS: Mapping[str, AlertFormat] = {
    "eve": AlertFormat(eve),
    "cef": AlertFormat(cef),
    "idmef": AlertFormat(idmef),
    "csv": AlertFormat(csv_row, ",".join(CSV_COLUMNS)),
}


def _details(alert: Alert) -> dict[str, Any]:
    origin = alert.provenance
    return {
        "version": 1,
        "alert_id": alert.id,
        "description": alert.description,
        "category": alert.category,
        "score": alert.lead.score,
        "threshold": alert.threshold,
        "peak_score": alert.peak,
        "reason": alert.reason,
        "features": alert.reasons,
        "peer_name": alert.peer_name,
        "evidence": alert.evidence,
        "community_id": alert.lead.community_id,
        "model_hash": alert.model_hash,
        "round": origin and origin.round,
        "chain_id": origin and origin.chain_id,
        "contract": origin and origin.contract,
        "grouped_by": alert.grouped_by,
        "direction": alert.direction,
        "start": _rfc3339(alert.start),
        "end": _rfc3339(alert.end),
        "flow_count": alert.count,
        "sources": alert.sources,
        "targets": alert.targets,
        "ports": alert.ports,
        "bytes": alert.bytes,
        "handshakes": alert.handshakes,
        "by_model": alert.by_model,
        "flows": alert.flows,
        "scope": alert.scope,
        "activity": alert.activity,
    }


def _present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _json(document: object) -> str:
    # Escaped to ASCII, so that no tool takes a character from a log for a line break.
    return pydantic_core.to_json(document, ensure_ascii=True).decode()


def _one_line(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _cef_text(text: str, delimiter: str) -> str:
    return _one_line(text).replace("\\", "\\\\").replace(delimiter, f"\\{delimiter}")


def _cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula; some also split cells at semicolons."""
    if not isinstance(value, str):
        return value
    return re.sub(r"""(^|;)(?=[\s"]*[=+@-])""", r"\1'", _one_line(value))


def _ip(text: str | None) -> str | None:
    if not text or not (packed := packed_address(text)):
        return None
    return socket.inet_ntoa(packed) if len(packed) == 4 else str(IPv6Address(packed))


def _protocol(alert: Alert) -> str | None:
    number = alert.lead.protocol
    return None if number is None else PROTOCOLS.get(number, f"{number:03}")


def _suricata_flow_id(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and int(text) < 2**63 else None


def _moment(seconds: float | None) -> datetime:
    """Now, for a flow that has no time."""
    seconds = time.time() if seconds is None else min(max(seconds, 0), _LAST_SECOND)
    return datetime.fromtimestamp(seconds, UTC)


def _rfc3339(seconds: float | None) -> str | None:
    return None if seconds is None else _moment(seconds).isoformat(timespec="microseconds")


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(_moment(seconds).timestamp() * 1000)


@cache
def _version() -> str:
    return version("tocsin")
