"""Awkward names, and a reader of the pages that show them."""

from html.parser import HTMLParser

from tocsin_web.explorer.rendering import render
from tocsin_web.explorer.tables import TABLES

MARKUP = '<img src=x onerror="document.title=1"></title>'
FORMULAS = ['=HYPERLINK("x","y")', "+1+1", "-2+3", "@SUM(A1)", " =1+1", "a;=1+1", "\uff1d1+1"]
NAMES = [MARKUP, *FORMULAS, "{{ 7 * 7 }}", "two\r\n=lines\u202e", "W" * 64, "Zürich"]
SECTIONS = ["/", "/verdicts", "/rounds", "/sites", "/models", "/alerts", "/audit", "/downloads"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self._pieces = [], []
        self.feed(html)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._pieces.append(data)

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


def show_everything(watch):
    history = watch.index.history
    for name in ("overview", "rounds", "sites", "models", "alerts"):
        render(watch, f"{name}.html", until=None)
    for round_ in history.rounds.values():
        render(watch, "round.html", round=round_)
    for member in list(history.members.values())[:1]:
        render(watch, "site.html", member=member, until=None)
    render(watch, "model.html", model=history.model)
    for table in TABLES.values():
        list(table.as_csv(watch))


def get(client, path, status=200):
    response = client.get(path)
    assert response.status_code == status, path
    return Page(response.text)
