"""The table of flows that every sensor's reader produces. A null means that the source does not say."""

from collections.abc import Mapping

import polars as pl

from tocsin_detector.flows.schema import STATES, TRANSPORTS

FLOW_COLUMNS: Mapping[str, pl.DataType] = {
    # The first packet, in seconds since 1970 UTC. Absent in NetFlow v2 tables. Logs are not sorted by it.
    "time": pl.Float64(),
    # The sensor's name for the flow: Zeek's uid, Suricata's flow_id. Absent for the other sensors.
    "flow_id": pl.String(),
    # The side that sent first, and the other. IPv6 is in its short lower-case form; a flow that
    # is not IP may hold MAC addresses. Absent in tables that were published without addresses.
    "src_addr": pl.String(),
    "dst_addr": pl.String(),
    # Absent unless the protocol is TCP, UDP or SCTP.
    "src_port": pl.Int32(),
    "dst_port": pl.Int32(),
    # The IP protocol number. Absent if the flow is not IP, or the sensor does not name the protocol.
    "protocol": pl.Int32(),
    # The protocol, coarsely; "icmp" covers ICMPv6. Never absent.
    "transport": pl.Enum(TRANSPORTS),
    # Of the first packet. Absent unless the transport is ICMP. Zeek logs no code for a request or its
    # reply, so there it is 0, as the standards require. Older Suricata logs may omit both.
    "icmp_type": pl.Int32(),
    "icmp_code": pl.Int32(),
    # Seconds from the first packet to the last; 0 for one packet. Absent in NetFlow v2 tables, where
    # it cannot be trusted.
    "duration": pl.Float64(),
    # Packets sent by each side. Absent where Argus was asked for totals only.
    "src_packets": pl.Int64(),
    "dst_packets": pl.Int64(),
    # Bytes sent by each side, from the IP header on. Suricata and Argus count frames, so their values
    # are estimates: Ethernet's header is taken off, and its padding where that can be told.
    "src_bytes": pl.Int64(),
    "dst_bytes": pl.Int64(),
    # Both sides together. Present even where the sensor does not split them.
    "packets": pl.Int64(),
    "bytes": pl.Int64(),
    # Whether that side ever sent the TCP flag. Absent unless the flow is TCP and the sensor logs flags.
    "src_syn": pl.Boolean(),
    "src_fin": pl.Boolean(),
    "src_rst": pl.Boolean(),
    "dst_syn": pl.Boolean(),
    "dst_fin": pl.Boolean(),
    "dst_rst": pl.Boolean(),
    # Worked out from the flags and packets above in one way for every sensor. Absent when they are.
    "state": pl.Enum(STATES),
    # The application protocol in the sensor's own words. For display only: sensors disagree on it.
    "service": pl.String(),
    # Whether one of Suricata's rules fired on the flow. For labelling only; absent for the other sensors.
    "alerted": pl.Boolean(),
    # "benign", or an attack family. Absent if the flow is unlabelled.
    "label": pl.String(),
}
