"""Checks a round's blobs and proofs, and rebuilds its model. The replay has checked its events."""

from tocsin_ledger.audit.evidence import v1, v2
from tocsin_ledger.audit.evidence.base import RoundEvidence, fetch, is_damage
from tocsin_ledger.blobs.blob import BlobSource
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Round
from tocsin_ledger.rules.v1.replay import Say

__all__ = ["RoundEvidence", "evidence_for", "fetch", "is_damage"]


def evidence_for(history: History, round_: Round, source: BlobSource, find: Say, note: Say) -> RoundEvidence:
    kind = v1.ThresholdEvidence if round_.version == 1 else v2.SharingEvidence
    return kind(history, round_, source, find, note)
