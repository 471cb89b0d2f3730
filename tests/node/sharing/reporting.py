"""Alerts, reports and a federation that never trains, for the tests of sharing and blocking."""

import time
import uuid
from ipaddress import ip_address

import numpy as np

from tocsin_detector.alerts.alert import Alert, AlertFlow
from tocsin_detector.alerts.formats import eve
from tocsin_ledger.ethereum.accounts import read_account
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.terms import Terms
from tocsin_node.admin import founding
from tocsin_node.member.directory import Directory
from tocsin_node.sharing.reports import Sighting

SCANNER, OTHER, SCANNER6, HOME = "203.0.113.9", "203.0.113.77", "2001:db8::9", "10.0.0.5"
OUTSIDE = ["203.0.113.0/24", "2001:db8::/32"]


def report(address=SCANNER, last=None, flows=40, **more):
    last = int(time.time()) if last is None else last
    return Sighting(ip_address(address), last - 10, last, flows, **more)


def alert_line(source=SCANNER, target=HOME, count=40, end=None, **fields):
    """As the detector writes it. `source` may be a list, for a group of several."""
    end, sources = time.time() if end is None else end, [source] if isinstance(source, str) else source
    flows = [
        AlertFlow(score=5, time=end, src_addr=s, dst_addr=target, dst_port=22, protocol=6) for s in sources
    ]
    defaults = {
        "id": str(uuid.uuid4()),
        "category": "attack",
        "grouped_by": "source",
        "direction": "inbound",
        "lead": flows[0],
        "reasons": [],
        "threshold": 0,
        "model_hash": "00" * 32,
        "provenance": None,
        "flows": [flow.model_dump(exclude_none=True) for flow in flows],
        "count": count,
        "start": end - 10,
        "end": end,
        "sources": len(set(sources)),
        "targets": 1,
        "ports": 1,
    }
    return eve(Alert(**defaults | fields)) + "\n"


def append(path, *lines):
    with path.open("a") as file:
        file.writelines(lines)


def site_settings(role="site", **more):
    return {"role": role, "traffic": {"home": ["10.0.0.0/8"]}, "sharing": {"outside": OUTSIDE}, **more}


def found(path, devnet, names=("a", "b", "c", "d"), watchers=()):
    """The admin's directory, and the members' by name. The first three are keyholders."""
    admin = founding.create_admin(path, devnet.rpc_url, devnet.ipfs_api, read_account(devnet.faucet_key))
    members = [
        founding.create_local_member(
            admin, name, name, site_settings("watcher" if name in watchers else "site")
        )
        for name in (*names, *watchers)
    ]
    charter = Charter(model={}, training={}, weight_count=1)
    founding.deploy(admin, charter, np.zeros(1, np.float32), Terms(3, 600, 0, 0))
    return admin, {member.path.name: Directory(member.path) for member in members}
