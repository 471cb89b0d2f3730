"""A federation's record with its evidence, read from the chain and IPFS or from one zip file."""

from tocsin_ledger.bundle.export import Export, export_bundle
from tocsin_ledger.bundle.live import LiveLedger
from tocsin_ledger.bundle.reader import Bundle, WithBundles
from tocsin_ledger.bundle.source import Head, Ledger

__all__ = ["Bundle", "Export", "Head", "Ledger", "LiveLedger", "WithBundles", "export_bundle"]
