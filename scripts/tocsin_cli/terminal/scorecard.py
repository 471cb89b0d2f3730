"""A site's scorecard, for people."""

from rich.table import Column, Table

from tocsin_cli.terminal.output import console
from tocsin_node.scorecard.card import MODELS, SiteScore, comparison
from tocsin_system.text import printable


def show_scorecard(score: SiteScore) -> None:
    print(f"\n{printable(score.why)}")
    if score.rounds:
        card = score.rounds[-1]
        columns = (Column(MODELS[name], justify="right") for name in card.models)
        table = Table(f"Here, at round {card.round}", *columns, box=None, pad_edge=False)
        for title, cells in comparison(card).items():
            table.add_row(title, *cells)
        print()
        console().print(table)
