"""Untrusted text on its way to a terminal or a log."""

import sys


def printable(text: str) -> str:
    """Untrusted text with its control characters spelled out, safe for a terminal or a log line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def notify(sentence: str) -> None:
    print(printable(sentence), file=sys.stderr, flush=True)
