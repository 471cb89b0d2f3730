"""Errors of sealing."""


class SealingError(Exception):
    """The message is one sentence that names the cause."""
