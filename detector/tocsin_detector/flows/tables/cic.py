"""CICFlowMeter's tables: CIC-IDS2017, CSE-CIC-IDS2018, their corrected releases, and IoTID20."""

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.schema import BENIGN, Schema
from tocsin_detector.flows.tables.columns import table_of, with_packets


def _each(prefix: str, suffixes: str = "mean std max min") -> str:
    return " ".join(f"{prefix}_{suffix}" for suffix in suffixes.split())


# The names are those of 2018.
SCHEMA = Schema.of_groups(
    "cic",
    groups={
        "flow": "protocol dst_port flow_duration flow_byts_s flow_pkts_s down_up_ratio",
        **{
            side: f"""tot_{side}_pkts totlen_{side}_pkts {_each(f"{side}_pkt_len")}
                {_each(side, "header_len pkts_s seg_size_avg")} init_{side}_win_byts"""
            for side in ("fwd", "bwd")
        },
        "sizes": f"{_each('pkt_len')} pkt_len_var pkt_size_avg fwd_act_data_pkts fwd_seg_size_min",
        "gaps": f"{_each('flow_iat')} fwd_iat_tot {_each('fwd_iat')} bwd_iat_tot {_each('bwd_iat')}",
        "flags": """fwd_psh_flags bwd_psh_flags fwd_urg_flags bwd_urg_flags fin_flag_cnt syn_flag_cnt
            rst_flag_cnt psh_flag_cnt ack_flag_cnt urg_flag_cnt cwe_flag_count ece_flag_cnt""",
        "bulk": " ".join(
            f"{_each(side, 'byts_b_avg pkts_b_avg blk_rate_avg')} {_each(f'subflow_{side}', 'pkts byts')}"
            for side in ("fwd", "bwd")
        ),
        "activity": f"{_each('active')} {_each('idle')}",
    },
    categorical={"protocol": "0 1 6 17"},
)
IOTID20_SCHEMA = SCHEMA.model_copy(update={"name": "iotid20"})


def _spellings() -> dict[str, tuple[str, ...]]:
    """The names of 2017, then those of the corrected releases."""
    names = {
        "dst_port": ("Destination Port",),
        "flow_byts_s": ("Flow Bytes/s",),
        "flow_pkts_s": ("Flow Packets/s",),
        "pkt_len_min": ("Min Packet Length", "Packet Length Min"),
        "pkt_len_max": ("Max Packet Length", "Packet Length Max"),
        "pkt_len_mean": ("Packet Length Mean",),
        "pkt_len_std": ("Packet Length Std",),
        "pkt_len_var": ("Packet Length Variance",),
        "pkt_size_avg": ("Average Packet Size", "Avg Packet Size"),
        "fwd_act_data_pkts": ("act_data_pkt_fwd", "Fwd Act Data Packets"),
        "fwd_seg_size_min": ("min_seg_size_forward",),
        "cwe_flag_count": ("CWR Flag Count",),
        **{
            f"{flag}_flag_cnt": (f"{flag} Flag Count",)
            for flag in ("fin", "syn", "rst", "psh", "ack", "urg", "ece")
        },
    }
    for side, word in (("fwd", "forward"), ("bwd", "backward")):
        names |= {
            f"tot_{side}_pkts": (f"Total {side} Packets", f"Total {word} Packets", f"Total {side} Packet"),
            f"totlen_{side}_pkts": (
                f"Total Length of {side} Packets",
                f"Total Length of {side} Packet",
                f"{side} Packets Length Total",
            ),
            **{f"{side}_pkt_len_{s}": (f"{side} Packet Length {s}",) for s in ("mean", "std", "max", "min")},
            f"{side}_header_len": (f"{side} Header Length",),
            f"{side}_pkts_s": (f"{side} Packets/s",),
            f"{side}_seg_size_avg": (f"Avg {side} Segment Size", f"{side} Segment Size Avg"),
            f"init_{side}_win_byts": (
                f"Init_Win_bytes_{word}",
                f"{side} Init Win Bytes",
                f"Init {side} Win Bytes",
            ),
            f"{side}_iat_tot": (f"{side} IAT Total",),
            f"{side}_byts_b_avg": (f"{side} Avg Bytes/Bulk", f"{side} Bytes/Bulk Avg"),
            f"{side}_pkts_b_avg": (f"{side} Avg Packets/Bulk", f"{side} Packet/Bulk Avg"),
            f"{side}_blk_rate_avg": (f"{side} Avg Bulk Rate", f"{side} Bulk Rate Avg"),
            f"subflow_{side}_pkts": (f"Subflow {side} Packets",),
            f"subflow_{side}_byts": (f"Subflow {side} Bytes",),
        }
    return names


_SPELLINGS = _spellings()
_SIGNATURE = f"flow_duration {_each('flow_iat')} bwd_iat_mean bwd_iat_std idle_mean idle_max idle_min".split()


def _convert_cic(cells: Cells) -> pl.DataFrame:
    # The corrected releases mark flows in which an attack never took place; those look like any other.
    label = families(cells.text("Label").str.replace(r"^.* - Attempted$", BENIGN))
    table = table_of(cells, SCHEMA, label, spellings=_SPELLINGS, optional=("protocol", "dst_port"))
    return with_packets(_in_microseconds(table), "tot_fwd_pkts", "tot_bwd_pkts")


def _in_microseconds(table: pl.DataFrame) -> pl.DataFrame:
    """The Python CICFlowMeter has written seconds since 2024. A flow's rate of packets shows the unit."""
    packets = pl.col("tot_fwd_pkts") + pl.col("tot_bwd_pkts")
    in_seconds = (pl.col("flow_duration") * pl.col("flow_pkts_s") / packets).is_between(0.9, 1.1)
    times = pl.col("^(flow_duration|.*_iat_.*|active_.*|idle_.*)$")
    return table.with_columns(pl.when(in_seconds).then((times * 1e6).round(6)).otherwise(times).name.keep())


def _convert_iotid20(cells: Cells) -> pl.DataFrame:
    label = families(cells.text("Label"), cells.text("Cat"))
    table = table_of(cells, IOTID20_SCHEMA, label, optional=("protocol", *SCHEMA.numeric))
    return with_packets(table, "tot_fwd_pkts", "tot_bwd_pkts")


CIC = InputFormat("cic", SCHEMA, _SIGNATURE, _convert_cic)
IOTID20 = InputFormat("iotid20", IOTID20_SCHEMA, (*_SIGNATURE, "Cat", "Sub_Cat"), _convert_iotid20)
IOTID20_SELECTION = InputFormat(
    "iotid20",
    IOTID20_SCHEMA,
    (*_SIGNATURE, "Flow_ID", "Src_IP", "TotLen_Fwd_Pkts", "Init_Bwd_Win_Byts"),
    _convert_iotid20,
    without=("Protocol", "Tot_Fwd_Pkts"),
)
"""A widely copied version that keeps about a third of the columns."""
