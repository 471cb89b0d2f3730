"""The field test's report, for people."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Column, Table

from tocsin_system.text import printable


def show_field(out: Console, report: Mapping[str, Any]) -> None:
    rate = "" if report["false_pair_rate"] is None else f" ({report['false_pair_rate']:.2%})"
    out.print(
        f"At the default threshold: {report['found']} of {report['incidents']} incidents found, "
        f"{report['false_pairs']:,} of {report['benign_pairs']:,} benign pairs false{rate}.\n"
        f"Of those found, {report['nameable']} have a label that names a kind, "
        f"and {report['rightly_named']} got that name.",
        soft_wrap=True,
    )
    for share, found in report["found_at"].items():
        out.print(
            f"With {share} of benign pairs false: {found} found, above {report['thresholds'][share]:.2f}."
        )
    for title, rows in (("Kind", report["by_kind"]), ("Network", report["by_network"])):
        last = ["Named"] if title == "Kind" else ["Benign pairs", "False"]
        headings = ["Incidents", "Found", *(f"At {share}" for share in report["found_at"]), *last]
        table = Table(title, *(Column(each, justify="right") for each in headings), box=None, pad_edge=False)
        for name, row in rows.items():
            rest = [row["rightly_named"]] if title == "Kind" else [row["benign_pairs"], row["false_pairs"]]
            table.add_row(
                printable(name),
                *(f"{n:,}" for n in (row["incidents"], row["found"], *row["found_at"].values(), *rest)),
            )
        out.print("", table, sep="\n")
