"""Tells Zeek's other logs from its conn log."""

import re
from pathlib import PurePath

from tocsin_detector.flows.errors import OtherLogError

INTERIM = ("open_conn", "conn_long")
"""Packages write these while a connection is open. They have conn.log's columns, and it comes again there."""
INTERIM_RECORDS = "interim records of open connections"
OTHER_RECORDS = "records of other Zeek logs"
_KINDS = """analyzer broker capture_loss cluster conn-summary config dce_rpc dhcp dnp3 dns dpd files ftp http intel
    irc kerberos known_certs known_hosts known_services ldap ldap_search loaded_scripts modbus mqtt_connect
    mqtt_publish mqtt_subscribe mysql notice notice_alarm ntlm ntp ocsp packet_filter pe postgresql quic radius
    rdp reporter rfb signatures sip smb_files smb_mapping smtp snmp socks software ssh ssl stats stderr stdout
    syslog telemetry traceroute tunnel websocket weird x509"""
# Rotation puts times between a log's name and ".log", and people put a sensor's name before it.
_NAME = re.compile(
    rf"(?:^|\.)({'|'.join([*_KINDS.split(), *INTERIM])})(?:[._-]\d[\d:._+-]*)?\.(?:log|json)\b"
)


def kind_named(file: str) -> str | None:
    """Which of the other logs a file's name suggests. A log in JSON may have nothing else to show it."""
    match = _NAME.search(PurePath(file).name)
    return match[1] if match else None


def other_log(file: str, kind: str) -> OtherLogError:
    kind = kind.partition(".")[0][:40]
    if kind in INTERIM:
        return OtherLogError(f"{file} holds {INTERIM_RECORDS}, which come again in conn.log.", kind)
    needed = "ts, id.orig_h, id.resp_h, proto and conn_state"
    return OtherLogError(f"{file} holds a Zeek log that is not a conn log, which has {needed}.", kind)
