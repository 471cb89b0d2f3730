"""A site's alerts and its analysts' verdicts, in one SQLite file."""

from pathlib import Path

CASEBOOK = Path("console", "casebook.sqlite")
"""In a member's directory."""
