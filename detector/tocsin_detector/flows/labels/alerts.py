"""Labels from Suricata's alerts, joined to its flows by flow id."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from tocsin_detector.flows.batch import Tally
from tocsin_detector.flows.errors import DamagedFileError, FlowError
from tocsin_detector.flows.files import File, iter_lines, opened
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.json_lines import read_json_lines, without_prefixes
from tocsin_detector.flows.schema import ATTACK, BENIGN
from tocsin_detector.flows.settings import Signature, SuricataLabels

MAX_ALERTED_FLOWS = 1_000_000
"""Only the newest are remembered. Older flows still say that they had an alert, and so stay unlabelled."""
_FIELDS = {
    **dict.fromkeys(("event_type", "timestamp", "flow_id", "src_ip", "dest_ip"), ()),
    "alert": ("signature", "signature_id", "category", "severity"),
    "tocsin": ("alert_id",),
}
# The Emerging Threats rule sets that are lists of addresses, and rules that say as much of themselves.
_REPUTATION = (
    r"(?i)^ET (CINS|DROP|COMPROMISED|TOR|3CORESec|Threatview)\b|^ET CNC .* Reported "
    r"|reputation|(block|black) ?listed (source|ip)"
)
_COLUMNS = {"key": pl.UInt64, "time": pl.Float64, "severity": pl.Int64, "family": pl.String}


def flow_key(flow_id: pl.Expr, one: pl.Expr, other: pl.Expr) -> pl.Expr:
    """Flow ids recur over restarts and between sensors, so the two addresses are part of the key."""
    return pl.concat_str(
        flow_id, pl.min_horizontal(one, other), pl.max_horizontal(one, other), separator=" "
    ).hash()


def read_alerts(files: Sequence[File], settings: SuricataLabels) -> pl.DataFrame:
    """One row for each flow with an alert. Its family is null if no alert on it counts."""
    parts, rows, events = [pl.DataFrame(schema=_COLUMNS)], 0, 0
    for file in files:
        if not file.rereadable:
            raise FlowError(f"Alerts cannot be read from {file.name}; name a file that holds them.")
        for cells in _iter_events(file):
            events += cells.text("event_type").count()
            parts.append(_judged(cells, settings))
            rows += parts[-1].height
            if rows > MAX_ALERTED_FLOWS:
                parts, rows = [_newest(parts)], 0
    if not events:
        raise FlowError("Labels from Suricata's alerts need an EVE log, and none was given.")
    return _newest(parts).select("key", "family")


def _iter_events(file: File) -> Iterator[Cells]:
    # What is left of a damaged log still counts. Its flows say whether they had an alert.
    with suppress(DamagedFileError), opened(file) as stream:
        for lines in iter_lines(stream, file.name):
            if b'"event_type"' not in lines.data and not lines.last:
                return
            data = lines.data + b"\n" * lines.last
            data = data if data.startswith(b"{") else without_prefixes(data)
            numbers = pl.int_range(data.count(b"\n"), eager=True)
            yield Cells(file.name, read_json_lines(data, numbers, _FIELDS, Tally()))


def _judged(cells: Cells, settings: SuricataLabels) -> pl.DataFrame:
    is_alert = (cells.text("event_type") == "alert") & cells.text("flow_id").is_not_null()
    # Tocsin's own alerts are EVE too, and a model must not learn from itself.
    is_alert &= cells.text("tocsin.alert_id").is_null()
    alerts = pl.DataFrame(
        {
            "flow_id": cells.text("flow_id"),
            "src": cells.address("src_ip"),
            "dst": cells.address("dest_ip"),
            "time": cells.time("timestamp"),
            "signature": cells.text("alert.signature").fill_null(""),
            "id": cells.count("alert.signature_id"),
            "category": cells.text("alert.category"),
            "severity": cells.count("alert.severity"),
        }
    ).filter(is_alert)
    if settings.include:
        counts = _matches(settings.include)
    else:
        counts = (pl.col("severity") <= settings.severity).fill_null(True)
    if not settings.reputation:
        counts &= ~pl.col("signature").str.contains(_REPUTATION)
    return alerts.select(
        key=flow_key(pl.col("flow_id"), pl.col("src"), pl.col("dst")),
        time="time",
        severity="severity",
        # The rule's category may be any text, even "Unknown Traffic", so it only ever names an attack.
        family=pl.when(counts & ~_matches(settings.exclude)).then(
            pl.col("category").replace(BENIGN, ATTACK).fill_null(ATTACK).cast(pl.Categorical).cast(pl.String)
        ),
    )


def _matches(signatures: Sequence[Signature]) -> pl.Expr:
    ids = [signature for signature in signatures if isinstance(signature, int)]
    texts = [pl.col("signature").str.contains(f"(?i){text}") for text in signatures if isinstance(text, str)]
    return pl.any_horizontal(pl.col("id").is_in(ids).fill_null(False), *texts)


def _newest(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Of a flow's alerts, the most severe that counts names its family."""
    alerts = pl.concat(parts).sort(pl.col("family").is_null(), "severity", "family", nulls_last=True)
    return alerts.unique("key", keep="first").top_k(MAX_ALERTED_FLOWS, by="time")
