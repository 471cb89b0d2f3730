"""The rules that the controller keeps in one switch.

    table 0  drops blocked addresses, and copies TCP's FIN and RST to the controller
    table 1  counts each flow, and copies the packets that no entry counts yet
    table 2  forwards: by the operator's rules, or else as an ordinary switch

No packet ever waits for the controller, so traffic flows on when it is slow or gone.
"""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from os_ken.lib.packet.ether_types import ETH_TYPE_IP, ETH_TYPE_IPV6
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from tocsin_detector.flows.sensors.neutral import FLAG_BITS, SCTP, TCP, UDP
from tocsin_node.response.openflow.tracker import TCP_IDLE_SECONDS, FlowKey
from tocsin_node.sharing.addresses import Address, parse_address

GUARD, COUNT, FORWARD = range(3)
_OURS = int.from_bytes(b"tocsin") << 16
PIPELINE, DROP, ENTRY = _OURS + 1, _OURS + 2, _OURS + 3
_WHOLE_COOKIE = 2**64 - 1
_DROP_PRIORITY, _ENTRY_PRIORITY = 65_535, 10
_COPIED_BYTES = 256
_ETHER_TYPES = {4: ETH_TYPE_IP, 6: ETH_TYPE_IPV6}
_PORTS = {TCP: "tcp", UDP: "udp", SCTP: "sctp"}


class Switch:
    def __init__(self, datapath: Any) -> None:
        self.datapath = datapath
        self.rules: list[Any] | None = []
        """What it held when it connected, while that is still being read."""
        self._drops: dict[Address, int] = {}
        datapath.send_msg(parser.OFPFlowStatsRequest(datapath))

    def set_up(self) -> bool:
        """False if others' rules are in the way of counting. Blocks are made even so."""
        rules, self.rules = self.rules or [], None
        for rule in rules:
            texts = (rule.match.get(f"ipv{version}_{end}") for version in (4, 6) for end in ("src", "dst"))
            if rule.cookie == DROP and (address := parse_address(str(next(filter(None, texts), "")))):
                self._drops[address] = 0
        others = [rule for rule in rules if rule.cookie not in (PIPELINE, DROP, ENTRY)]
        # Going round a rule such as "drop the rest" would open up the network.
        if any(rule.table_id < FORWARD and not _is_default(rule) for rule in others):
            return False
        self._delete(COUNT, ENTRY)
        if any(rule.table_id == FORWARD for rule in others):
            self._delete(FORWARD, PIPELINE)
        else:
            self._add(FORWARD, PIPELINE, 0, {}, [_output(ofp.OFPP_NORMAL)])
        self._add(COUNT, PIPELINE, 0, {}, [_goto(FORWARD)])
        for ether_type in _ETHER_TYPES.values():
            self._add(
                COUNT, PIPELINE, 1, {"eth_type": ether_type}, [_output(ofp.OFPP_CONTROLLER), _goto(FORWARD)]
            )
        self.datapath.send_barrier()
        self._add(GUARD, PIPELINE, 0, {}, [_goto(COUNT)])
        for ether_type in _ETHER_TYPES.values():
            for priority, bit in enumerate((FLAG_BITS["fin"], FLAG_BITS["rst"]), 1):
                # Matching flags is an extension to 1.3. A switch that lacks it refuses only these rules.
                match = {"eth_type": ether_type, "ip_proto": TCP, "tcp_flags": (bit, bit)}
                self._add(GUARD, PIPELINE, priority, match, [_output(ofp.OFPP_CONTROLLER), _goto(COUNT)])
        return True

    def drop(self, wanted: Mapping[Address, int], *, afresh: bool = False) -> None:
        """Leaves a timed rule for each of these addresses, until its time, and for no other."""
        now = time.time()
        # A timeout of 0 would never end.
        wanted = {address: expires for address, expires in wanted.items() if expires > now}
        for address in self._drops.keys() - wanted.keys():
            for match in _ends(address):
                self._delete(GUARD, DROP, match)
        for address, expires in wanted.items():
            if afresh or self._drops.get(address) != expires:
                for match in _ends(address):
                    self._add(GUARD, DROP, _DROP_PRIORITY, match, [], hard_timeout=math.ceil(expires - now))
        self._drops = wanted

    def add_entry(self, key: FlowKey) -> None:
        idle = int(2 * TCP_IDLE_SECONDS)
        self._add(COUNT, ENTRY, _ENTRY_PRIORITY, _match_of(key), [_goto(FORWARD)], idle_timeout=idle)

    def delete_entry(self, key: FlowKey) -> None:
        self._delete(COUNT, ENTRY, _match_of(key))

    def ask_for_counters(self) -> None:
        self.datapath.send_msg(
            parser.OFPFlowStatsRequest(self.datapath, table_id=COUNT, cookie=ENTRY, cookie_mask=_WHOLE_COOKIE)
        )

    def _add(
        self,
        table: int,
        cookie: int,
        priority: int,
        match: Mapping[str, Any],
        steps: Sequence[Any],
        **timeouts: int,
    ) -> None:
        self._change(table, cookie, match, priority=priority, instructions=steps, **timeouts)

    def _delete(self, table: int, cookie: int, match: Mapping[str, Any] | None = None) -> None:
        anywhere = {"out_port": ofp.OFPP_ANY, "out_group": ofp.OFPG_ANY}
        self._change(
            table, cookie, match or {}, command=ofp.OFPFC_DELETE, cookie_mask=_WHOLE_COOKIE, **anywhere
        )

    def _change(self, table: int, cookie: int, match: Mapping[str, Any], **more: object) -> None:
        change = parser.OFPFlowMod(
            self.datapath, cookie, table_id=table, match=parser.OFPMatch(**match), **more
        )
        self.datapath.send_msg(change)


def key_of(match: Any) -> FlowKey:
    """The direction that an entry counts."""
    protocol, version = match["ip_proto"], 4 if match["eth_type"] == ETH_TYPE_IP else 6
    ports = [match[f"{_PORTS[protocol]}_{end}"] for end in ("src", "dst") if protocol in _PORTS]
    return FlowKey(protocol, match[f"ipv{version}_src"], match[f"ipv{version}_dst"], *ports)


def _match_of(key: FlowKey) -> dict[str, Any]:
    version = 6 if ":" in key.src_addr else 4
    match: dict[str, Any] = {"eth_type": _ETHER_TYPES[version], "ip_proto": key.protocol}
    match |= {f"ipv{version}_src": key.src_addr, f"ipv{version}_dst": key.dst_addr}
    if name := _PORTS.get(key.protocol):
        match |= {f"{name}_src": key.src_port, f"{name}_dst": key.dst_port}
    return match


def _ends(address: Address) -> list[dict[str, Any]]:
    version = address.version
    return [
        {"eth_type": _ETHER_TYPES[version], f"ipv{version}_{end}": str(address)} for end in ("src", "dst")
    ]


def _goto(table: int) -> Any:
    return parser.OFPInstructionGotoTable(table)


def _output(port: int) -> Any:
    return parser.OFPInstructionActions(
        ofp.OFPIT_APPLY_ACTIONS, [parser.OFPActionOutput(port, _COPIED_BYTES)]
    )


def _is_default(rule: Any) -> bool:
    """The rule with which a bridge starts out: forward everything as an ordinary switch."""
    actions = [action for step in rule.instructions for action in getattr(step, "actions", [None])]
    ports = [getattr(action, "port", None) for action in actions]
    return (
        rule.table_id == GUARD
        and rule.priority == 0
        and not rule.match.items()
        and ports == [ofp.OFPP_NORMAL]
    )
