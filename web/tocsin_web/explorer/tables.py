"""The ledger as flat tables, for CSV and JSON."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from tocsin_ledger.ethereum.abi import to_hex
from tocsin_ledger.record.agreement import agreed_reports, silenced_reports
from tocsin_ledger.record.reasons import shifts_in
from tocsin_ledger.record.summary import member_status
from tocsin_ledger.record.types import Trust
from tocsin_ledger.terms import TRUST_SCALE, Phase, sites_of, words
from tocsin_system.text import printable
from tocsin_web.explorer.index import Index
from tocsin_web.explorer.outcomes import Mark
from tocsin_web.explorer.source import Watch

FORMAT_VERSION = 1
BATCH_ROWS = 500

Row = tuple[str | int | float | bool | None, ...]

# A spreadsheet set to split on semicolons starts a cell after each, whatever the quotes say.
_FORMULA = re.compile(r"""(^|[;,])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


@dataclass(frozen=True)
class Table:
    about: str
    columns: tuple[str, ...]
    rows: Callable[[Index], Iterator[Row]]

    def records(self, index: Index) -> list[dict[str, Any]]:
        return list(map(self._record, self.rows(index)))

    def cut_short(self, block: int) -> "Table":
        """Every row says so, since a file's name is easily lost."""
        columns = (*self.columns, "cut_short_at_block")
        return Table(self.about, columns, lambda index: ((*row, block) for row in self.rows(index)))

    def as_csv(self, watch: Watch) -> Iterator[str]:
        heading: list[Row] = [self.columns]
        for batch in chain([heading], self._batches(watch)):
            text = io.StringIO()
            csv.writer(text).writerows([inert(v) if isinstance(v, str) else v for v in row] for row in batch)
            yield text.getvalue()

    def as_json(self, watch: Watch) -> Iterator[str]:
        yield "["
        for place, batch in enumerate(self._batches(watch)):
            yield ("," if place else "") + json.dumps(list(map(self._record, batch)))[1:-1]
        yield "]\n"

    def _record(self, row: Row) -> dict[str, Any]:
        return dict(zip(self.columns, row, strict=True))

    def _batches(self, watch: Watch) -> Iterator[list[Row]]:
        """Lets go of the lock between batches, so `rows` must copy any collection that it pauses in."""
        rows = self.rows(watch.index)
        while True:
            with watch.lock:
                batch = list(islice(rows, BATCH_ROWS))
            if not batch:
                return
            yield batch


def inert(text: str) -> str:
    """Text that no spreadsheet reads as a formula."""
    return text if text.isalnum() else _defused(text)


@lru_cache(maxsize=1024)
def _defused(text: str) -> str:
    return _FORMULA.sub(r"\1'", printable(text))


def summary(watch: Watch) -> dict[str, Any]:
    """`ok` is None until an audit has finished."""
    index, history = watch.index, watch.index.history
    audit = watch.audit.to_json() if watch.audit else None
    return {
        "version": FORMAT_VERSION,
        "ok": audit["ok"] if audit else None,
        "rounds": len(index.ended),
        "findings": audit["findings"] if audit else [],
        "trouble": watch.trouble or watch.audit_trouble or None,
        "cut_short_at_block": watch.head.number if watch.trouble else None,
        "ledger_version": history.addresses.version,
        "contract": history.addresses.rounds,
        "chain_id": history.addresses.chain_id,
        "head": to_hex(watch.head.hash),
        "head_number": watch.head.number,
        "model_hash": history.model.hash.hex(),
        "audit": audit,
        "members": TABLES["members"].records(index),
        "history": TABLES["rounds"].records(index),
    }


def trust_of(trust: Trust, site: int) -> float | None:
    return trust.levels[site] / TRUST_SCALE if site < len(trust.levels) else None


def iso_time(timestamp: int) -> str:
    try:
        return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%SZ}"
    except (OverflowError, ValueError, OSError):
        return f"{timestamp} s"


def _rounds(index: Index) -> Iterator[Row]:
    for number, round_ in list(index.history.rounds.items()):
        loss, ending = index.losses.get(number), round_.ending
        started = round_.opened_at.get(Phase.SUBMIT)
        yield (
            number,
            None if ending is None else words(ending),
            None if started is None else iso_time(started),
            None if ending is None else iso_time(round_.ended_at),
            len(round_.cohorts),
            sum(map(bool, round_.judgement.weights)) if round_.judgement else 0,
            round_.step,
            loss.benign if loss else None,
            loss.attack if loss else None,
            index.gas[number].total(),
            round_.parent.hash.hex(),
            round_.model.hash.hex() if round_.model else None,
            bool(round_.model and round_.model.refutation),
        )


def _verdicts(index: Index) -> Iterator[Row]:
    name = index.history.name
    for number, round_ in list(index.history.rounds.items()):
        cohorts = {site: i for i, roster in enumerate(round_.cohorts) for site in sites_of(roster)}
        for site, mark in index.marks(round_).items():
            update = round_.updates.get(site)
            yield (
                number,
                site,
                name(site),
                cohorts.get(site),
                mark.words,
                None if round_.ending is None else trust_of(round_.trust_after, site),
                update.blob.hash.hex() if update else None,
                update.blob.cid if update else None,
                to_hex(update.transaction) if update else None,
            )


def _changes(index: Index) -> Iterator[Row]:
    for round_ in list(index.history.rounds.values()):
        for shift in shifts_in(index.history, round_):
            for site in shift.sites:
                yield shift.round, site, index.history.name(site), shift.kind, shift.sentence


_LEVELS = ("benign", "attack", "benign_margin", "attack_margin")
_MARKS = ("flagged", "stuck", "worse")


def _scores(index: Index) -> Iterator[Row]:
    for number, round_ in list(index.history.rounds.items()):
        counted = {report.site for report in agreed_reports(round_)} - set(silenced_reports(round_))
        for site, report in list(round_.reports.items()):
            scorer = (number, site, index.history.name(site), site in counted)
            for cohort, score in enumerate(round_.rules.decode_report(report.scores)):
                if report.opened >> cohort & 1:
                    # Only version 1 has margins, and `stuck`; only later ones have `worse`.
                    levels = (getattr(score, name, None) for name in _LEVELS)
                    changes = (None if n is None else round(round_.rules.change_of(n), 5) for n in levels)
                    yield (*scorer, cohort, *changes, *(getattr(score, mark, False) for mark in _MARKS))


_MEMBER_FIELDS = ("name", "account", "role", "keyholder", "trust", "state")
_TALLIED = [mark for mark in Mark if mark is not Mark.PENDING]


def _members(index: Index) -> Iterator[Row]:
    for number, member in list(index.history.members.items()):
        status, tally = member_status(index.history, member), index.tallies[number]
        yield (number, *(status[field] for field in _MEMBER_FIELDS), *(tally[mark] for mark in _TALLIED))


def _alerts(index: Index) -> Iterator[Row]:
    for batch in list(index.history.alerts):
        sender = (batch.member, index.history.name(batch.member))
        yield (
            iso_time(batch.time),
            *sender,
            batch.blob.hash.hex(),
            batch.blob.cid,
            to_hex(batch.transaction),
        )


def _columns(names: str) -> tuple[str, ...]:
    return tuple(names.split())


TABLES = {
    "rounds": Table(
        "One row for each round.",
        _columns(
            "round ending started ended cohorts accepted step benign_loss_change attack_loss_change gas "
            "parent_hash model_hash refuted"
        ),
        _rounds,
    ),
    "verdicts": Table(
        "One row for each site in each round, with its trust afterwards.",
        _columns("round site name cohort verdict trust update_hash update_cid transaction"),
        _verdicts,
    ),
    "changes": Table(
        "One row for each change of a site's trust or standing, with its reason.",
        _columns("round site name change reason"),
        _changes,
    ),
    "scores": Table(
        "One row for each score that a scorer gave a cohort.",
        _columns(
            "round scorer name counted cohort benign_loss_change attack_loss_change benign_margin_lost "
            "attack_margin_lost flagged stuck worse"
        ),
        _scores,
    ),
    "members": Table(
        "One row for each member, with its count of each verdict.",
        ("number", *_MEMBER_FIELDS, *(f"rounds_{mark.style}" for mark in _TALLIED)),
        _members,
    ),
    "alerts": Table(
        "One row for each batch of shared alerts.", _columns("time member name hash cid transaction"), _alerts
    ),
}
