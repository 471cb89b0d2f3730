"""The os-ken application: switches' packets and counters in, flows out; blocks in, drop rules out."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import DEAD_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.ofproto import ofproto_v1_3 as ofp

from tocsin_detector.flows import Flows
from tocsin_detector.flows.schema import FLOW
from tocsin_node.response.openflow.frames import read_frame
from tocsin_node.response.openflow.switch import COUNT, ENTRY, Switch, key_of
from tocsin_node.response.openflow.tracker import Tracker, table_of
from tocsin_node.response.policy import AddressBlock
from tocsin_node.response.responder import REPAIR_SECONDS
from tocsin_node.sharing.addresses import Address

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.5
_ENTRIES_READ_A_SECOND = 1000
_COUNTER_LAG_SECONDS = 1.5
"""Open vSwitch brings its counters up to date twice a second, and the answer takes time too."""
_COMPLAIN_SECONDS = 600


class Controller(OSKenApp):
    OFP_VERSIONS = (ofp.OFP_VERSION,)
    LOGGER_NAME = __name__

    def __init__(self) -> None:
        super().__init__()
        self.name = "openflow"
        self._lock = threading.Lock()
        self._switches: dict[int, Switch] = {}
        self._tracker = Tracker()
        self._blocked: dict[Address, int] = {}
        self._repaired_at = time.monotonic()
        self._complained_at: dict[str, float] = {}

    def enforce(self, blocks: Sequence[AddressBlock]) -> None:
        with self._lock:
            self._blocked = {block.address: block.expires for block in blocks}
            if afresh := time.monotonic() - self._repaired_at > REPAIR_SECONDS - 1:
                self._repaired_at = time.monotonic()
            for switch in self._ready():
                switch.drop(self._blocked, afresh=afresh)

    def batches(self) -> Iterator[Flows]:
        """The flows that have ended, for ever."""
        asked_at = 0.0
        while True:
            time.sleep(_BATCH_SECONDS)
            with self._lock:
                tracker = self._tracker
                interval = max(1.0, tracker.entries / _ENTRIES_READ_A_SECOND)
                if tracker.entries and time.monotonic() - asked_at >= interval:
                    asked_at = time.monotonic()
                    for each in self._ready():
                        each.ask_for_counters()
                ended = tracker.take_ended(time.time(), interval + _COUNTER_LAG_SECONDS)
                for number, key in (entry for flow in ended for entry in flow.entries()):
                    if switch := self._switches.get(number):
                        switch.delete_entry(key)
                if tracker.missed:
                    tracker.missed = 0
                    self._complain("More flows are open than the controller can follow; some go unjudged.")
            if ended:
                yield Flows("openflow", FLOW, table_of(ended))

    @set_ev_cls(ofp_event.EventOFPStateChange, [MAIN_DISPATCHER, DEAD_DISPATCHER])
    def on_state(self, event: Any) -> None:
        datapath = event.datapath
        with self._lock:
            if event.state == MAIN_DISPATCHER:
                self._switches[datapath.id] = Switch(datapath)
            elif self._switch(datapath):
                del self._switches[datapath.id]
                log.warning("Switch %016x has gone.", datapath.id)

    @set_ev_cls(ofp_event.EventOFPFlowStatsReply, MAIN_DISPATCHER)
    def on_statistics(self, event: Any) -> None:
        reply, number = event.msg, event.msg.datapath.id
        with self._lock:
            if (switch := self._switch(reply.datapath)) is None:
                return
            if switch.rules is None:
                for rule in (rule for rule in reply.body if rule.cookie == ENTRY):
                    key = key_of(rule.match)
                    self._tracker.counted(number, key, rule.packet_count, rule.byte_count, time.time())
                return
            switch.rules += reply.body
            if reply.flags & ofp.OFPMPF_REPLY_MORE:
                return
            counting = switch.set_up()
            switch.drop(self._blocked)
        if counting:
            log.info("Switch %016x is connected.", number)
        else:
            log.warning(
                "Switch %016x has other rules in tables 0 or 1, so its flows are not read. "
                "Move those rules to table 2 and later.",
                number,
            )

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def on_packet(self, event: Any) -> None:
        copy = event.msg
        if copy.table_id > COUNT or (packet := read_frame(bytes(copy.data), copy.total_len)) is None:
            return
        with self._lock:
            if copy.table_id != COUNT:
                self._tracker.flagged(packet, event.timestamp)
            elif self._tracker.copied(copy.datapath.id, packet, event.timestamp) and (
                switch := self._switch(copy.datapath)
            ):
                switch.add_entry(packet.key)

    @set_ev_cls(ofp_event.EventOFPErrorMsg, MAIN_DISPATCHER)
    def on_error(self, event: Any) -> None:
        error = event.msg
        name = ofp.ofp_error_code_to_str(error.type, getattr(error, "code", 0))
        self._complain(f"Switch {error.datapath.id:016x} refused a rule: {name}.")

    def _switch(self, datapath: Any) -> Switch | None:
        """None for a connection that a newer one has replaced."""
        switch = self._switches.get(datapath.id)
        return switch if switch and switch.datapath is datapath else None

    def _ready(self) -> list[Switch]:
        return [switch for switch in self._switches.values() if switch.rules is None]

    def _complain(self, sentence: str) -> None:
        if time.monotonic() >= self._complained_at.get(sentence, -_COMPLAIN_SECONDS) + _COMPLAIN_SECONDS:
            self._complained_at[sentence] = time.monotonic()
            log.warning("%s", sentence)
