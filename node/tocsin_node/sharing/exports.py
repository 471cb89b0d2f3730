"""The watch list in other tools' formats."""

import hashlib
import uuid
from datetime import UTC, datetime
from typing import Any

from tocsin_node.sharing.watchlist import WatchEntry, WatchList

# STIX 2.1 fixes this marking, id and all.
_TLP_AMBER = {
    "type": "marking-definition",
    "spec_version": "2.1",
    "id": "marking-definition--f88d31f6-486f-44da-b317-01333bde0b82",
    "created": "2017-01-20T00:00:00.000Z",
    "definition_type": "tlp",
    "name": "TLP:AMBER",
    "definition": {"tlp": "amber"},
}


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def zeek_intel(watchlist: WatchList) -> str:
    """It names no site: Zeek's logs travel further than the federation's reports should."""
    lines = ["#fields\tindicator\tindicator_type\tmeta.source\tmeta.desc"]
    for entry in watchlist.entries:
        lines.append(
            f"{entry.address}\tIntel::ADDR\ttocsin\t{_summary(entry)}, until {moment(entry.expires)}"
        )
    return "\n".join(lines) + "\n"


def stix_bundle(watchlist: WatchList) -> dict[str, Any]:
    """An indicator for each address, and a sighting for each site that reported it."""
    objects: dict[str, dict[str, Any]] = {}

    def add(kind: str, created: int, **fields: Any) -> str:
        # Objects with equal content get equal ids, so importing one twice adds nothing, and none is ever
        # modified. Validators expect the ids of these kinds to have the form of a random UUID.
        content = repr((watchlist.chain_id, watchlist.contract, kind, created, fields)).encode()
        name = f"{kind}--{uuid.UUID(bytes=hashlib.sha256(content).digest()[:16], version=4)}"
        stamp = moment(created).replace("Z", ".000Z")
        common = {"type": kind, "spec_version": "2.1", "id": name, "created": stamp, "modified": stamp}
        objects[name] = common | fields | {"object_marking_refs": [_TLP_AMBER["id"]]}
        return name

    for entry in watchlist.entries:
        indicator = add(
            "indicator",
            entry.last,
            name=str(entry.address),
            description=_summary(entry),
            indicator_types=["anomalous-activity"],
            pattern=f"[ipv{entry.address.version}-addr:value = '{entry.address}']",
            pattern_type="stix",
            valid_from=moment(min(evidence.first for evidence in entry.evidence)),
            valid_until=moment(entry.expires),
        )
        for evidence in entry.evidence:
            add(
                "sighting",
                entry.last,
                description=f"{evidence}; transaction {evidence.transaction}",
                first_seen=moment(evidence.first),
                last_seen=moment(evidence.last),
                count=min(evidence.flows, 999_999_999),
                sighting_of_ref=indicator,
                where_sighted_refs=[add("identity", 0, name=evidence.site, identity_class="organization")],
            )
    return {"type": "bundle", "id": f"bundle--{uuid.uuid4()}", "objects": [_TLP_AMBER, *objects.values()]}


def _summary(entry: WatchEntry) -> str:
    return f"Reported by {entry.sites} sites with a trust of {entry.trust:.2f} in all"
