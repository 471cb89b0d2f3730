"""NSL-KDD: 41 features, the attack's name and, in most copies, a difficulty."""

from collections.abc import Sequence

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import VARIANT, InputFormat
from tocsin_detector.flows.schema import BENIGN, Schema
from tocsin_detector.flows.tables.columns import table_of

# Papers differ on httptunnel and worm.
_ATTACKS = {
    "dos": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "probe": "ipsweep mscan nmap portsweep saint satan",
    "r2l": """ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy
        warezclient warezmaster worm xlock xsnoop""",
    "u2r": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}
_CLASS_OF = {name: kind for kind, names in _ATTACKS.items() for name in (kind, *names.split())}
_VARIANT_OF = {name: place for place, name in enumerate(_CLASS_OF, 1)}

SCHEMA = Schema.of_groups(
    "nsl-kdd",
    # In the order of the file's columns.
    groups={
        "connection": "duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent",
        "content": """hot num_failed_logins logged_in num_compromised root_shell su_attempted num_root
            num_file_creations num_shells num_access_files num_outbound_cmds is_host_login is_guest_login""",
        "recent": """count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate
            diff_srv_rate srv_diff_host_rate""",
        "host": """dst_host_count dst_host_srv_count dst_host_same_srv_rate dst_host_diff_srv_rate
            dst_host_same_src_port_rate dst_host_srv_diff_host_rate dst_host_serror_rate
            dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate""",
    },
    categorical={
        "protocol_type": "tcp udp icmp",
        "service": """IRC X11 Z39_50 aol auth bgp courier csnet_ns ctf daytime discard domain domain_u echo
            eco_i ecr_i efs exec finger ftp ftp_data gopher harvest hostnames http http_2784 http_443
            http_8001 imap4 iso_tsap klogin kshell ldap link login mtp name netbios_dgm netbios_ns
            netbios_ssn netstat nnsp nntp ntp_u other pm_dump pop_2 pop_3 printer private red_i remote_job
            rje shell smtp sql_net ssh sunrpc supdup systat telnet tftp_u tim_i time urh_i urp_i uucp
            uucp_path vmnet whois""",
        "flag": "OTH REJ RSTO RSTOS0 RSTR S0 S1 S2 S3 SF SH",
    },
    classes=(BENIGN, *_ATTACKS),
)
_FEATURES = tuple(column for group in SCHEMA.groups.values() for column in group)


def _headerless(row: Sequence[str]) -> Sequence[str] | None:
    if 41 <= len(row) <= 43 and row[1].lower() in SCHEMA.categorical["protocol_type"]:
        return _FEATURES if len(row) == 41 else (*_FEATURES, "label", "difficulty")
    return None


def _classes(names: pl.Series) -> pl.Series:
    return families(names.str.to_lowercase()).replace(_CLASS_OF)


def _convert(cells: Cells) -> pl.DataFrame:
    names = cells.text("label", "labels", "class", "attack", "attack_type", "outcome")
    cells.refuse_grouping("src_bytes")
    cells.refuse_grouping("dst_bytes")
    attacks = families(names.str.to_lowercase())
    variants = attacks.replace_strict(_VARIANT_OF, default=0, return_dtype=pl.UInt8)
    return table_of(cells, SCHEMA, attacks.replace(_CLASS_OF)).with_columns(variants.alias(VARIANT))


FORMAT = InputFormat(
    "nsl-kdd", SCHEMA, _FEATURES, _convert, _classes, headerless=_headerless, optional_columns=("difficulty",)
)
