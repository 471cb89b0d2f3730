"""Errors of sealing."""

from tocsin_system.errors import TocsinError


class SealingError(TocsinError):
    """The message is one sentence that names the cause."""


class OutOfRange(SealingError):
    """An opened sum is not one that honest sites could have produced."""


class Malformed(SealingError):
    """Bytes or numbers do not have the form, size or range that their format requires."""


class InvalidProof(SealingError):
    """A well-formed key, update, total or complaint fails its proof."""


class CannotOpen(SealingError):
    """The totals at hand hold no correct majority; more totals may still open the sum."""
