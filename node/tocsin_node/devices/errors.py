"""What can go wrong between a device and its gateway."""

from tocsin_ledger.errors import LedgerError


class DeviceError(LedgerError):
    """A device cannot be enrolled, or a message is not what it claims to be."""
