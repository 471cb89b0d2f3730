import json
import struct
import warnings
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest
import rlp
from hypothesis import given, settings
from hypothesis import strategies as st
from rlp.codec import length_prefix

from tests.ledger.audit.memory import peak_bytes
from tocsin_ledger.audit import audit_bundle
from tocsin_ledger.bundle import Bundle, layout
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.ethereum.blocks import Block, read_blocks
from tocsin_ledger.ethereum.fields import MAX_ITEMS, Damaged

BLOCKS = layout.blocks_name(0)


@pytest.fixture(scope="module")
def entries(story):
    with ZipFile(story.early) as archive:
        return {BLOCKS if name.endswith(".rlp") else name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def zipped(tmp_path):
    def write(items, compression=ZIP_DEFLATED):
        with ZipFile(tmp_path / "hostile.zip", "w", compression) as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for name, data in items.items() if isinstance(items, dict) else items:
                archive.writestr(name, data)
        return tmp_path / "hostile.zip"

    return write


def test_a_bundle_that_was_unpacked_and_zipped_again_passes(entries, zipped):
    assert audit_bundle(zipped({"blobs/": b"", "blocks/": b""} | dict(reversed(entries.items())))).ok


@pytest.mark.parametrize(
    "name", ["../manifest.json", "/etc/passwd", "blobs/../x", "blobs\\x", "manifest.json\n"]
)
def test_a_strange_path_is_refused(entries, zipped, name):
    with pytest.raises(LedgerError, match="which no bundle does"):
        Bundle(zipped(entries | {name: b""}))


def test_an_entry_given_twice_is_refused(entries, zipped):
    with pytest.raises(LedgerError, match="twice"):
        Bundle(zipped([*entries.items(), (BLOCKS, b"")]))


@pytest.mark.parametrize(
    ("manifest", "sentence"),
    [
        (None, "has no manifest"),
        (b"[" * 100_000, "not a bundle's manifest"),
        (b'{"version": "x"}', "not a bundle's manifest"),
        (b'{"version": 2}', "version 2, which needs a newer release"),
        (b" " * 2**19, "too large"),
    ],
    ids=["absent", "nested", "malformed", "newer", "large"],
)
def test_a_bad_manifest_is_refused(entries, zipped, manifest, sentence):
    items = [
        (name, data) for name, data in (entries | {layout.MANIFEST: manifest}).items() if data is not None
    ]
    with pytest.raises(LedgerError, match=sentence):
        Bundle(zipped(items))


def test_a_file_that_is_no_whole_zip_is_refused(story, tmp_path):
    for data in (b"", b"PK", story.early.read_bytes()[:-30]):
        (tmp_path / "cut.zip").write_bytes(data)
        with pytest.raises(LedgerError, match="not a whole zip"):
            Bundle(tmp_path / "cut.zip")


def test_other_kinds_of_compression_are_refused(entries, zipped):
    with pytest.raises(LedgerError, match="damaged, encrypted or too large"):
        Bundle(zipped({layout.MANIFEST: entries[layout.MANIFEST]}, ZIP_BZIP2))


def test_a_bomb_is_refused_before_it_is_unpacked(entries, zipped):
    with pytest.raises(LedgerError, match="100 times its size"):
        Bundle(zipped(entries | {BLOCKS: bytes(2**24)}))
    with pytest.raises(LedgerError, match="is over"):
        Bundle(zipped(entries | {BLOCKS: bytes(layout.MAX_BLOCKS_BYTES + 1)}))


def test_a_bomb_that_lies_about_its_size_is_not_unpacked(entries, zipped):
    path = zipped(entries | {BLOCKS: bytes(2**25)})
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 2**25), struct.pack("<I", 1000)))
    reports = []
    assert peak_bytes(lambda: reports.append(audit_bundle(path))) < 2**21
    assert [finding.rule for finding in reports[0].findings] == ["format"]


def test_too_many_entries_are_refused(story, monkeypatch):
    monkeypatch.setattr(layout, "MAX_ENTRIES", 10)
    with pytest.raises(LedgerError, match="more than the 10 entries"):
        Bundle(story.early)


def test_a_huge_directory_is_refused_before_it_is_read(tmp_path):
    size = layout.MAX_DIRECTORY_BYTES + 1
    with (tmp_path / "sparse.zip").open("wb") as file:
        file.seek(size)
        file.write(struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 9, 9, size, 0, 0))
    with pytest.raises(LedgerError, match="more entries than"):
        Bundle(tmp_path / "sparse.zip")


def test_a_bundle_with_no_blocks_fails(entries, zipped):
    path = zipped({layout.MANIFEST: json.dumps(json.loads(entries[layout.MANIFEST]))})
    assert not audit_bundle(path).ok
    with Bundle(path) as bundle, pytest.raises(LedgerError, match="deployment"):
        bundle.history()


def test_a_stranger_s_transaction_may_hold_any_number_of_logs():
    receipt = rlp.encode([1, 1, b"", [[bytes(20), [], b""]] * (MAX_ITEMS + 1)])
    (transaction,) = Block(b"", [rlp.encode([b""] * 9)], [receipt]).transactions
    assert sum(1 for _ in transaction.logs()) == MAX_ITEMS + 1


def test_deep_and_long_lists_are_damage():
    deep = b""
    for _ in range(3000):
        deep = length_prefix(len(deep), 0xC0) + deep
    for data in (deep, rlp.encode([b"", [b"x"] * (MAX_ITEMS + 1), []])):
        with pytest.raises(Damaged):
            list(read_blocks(data))


_FIELDS = st.recursive(st.binary(max_size=33), lambda inner: st.lists(inner, max_size=4), max_leaves=6)
_ENCODED = st.binary() | st.builds(
    lambda kind, fields: kind + rlp.encode(fields),
    st.sampled_from([b"", b"\1", b"\2", b"\x7e"]),
    st.lists(st.binary(max_size=8), min_size=15, max_size=15) | st.lists(_FIELDS, min_size=4, max_size=16),
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(_ENCODED, _ENCODED, _ENCODED)
def test_any_bytes_are_a_block_or_damage(header, signed, receipt):
    block = Block(header, [signed], [receipt])
    (again,) = read_blocks(block.to_bytes())
    assert again == block
    for read in (
        lambda: block.header,
        lambda: list(read_blocks(header)),
        lambda: block.transactions[0].sender,
        lambda: list(block.transactions[0].logs()),
    ):
        try:
            read()
        except Damaged:
            continue
