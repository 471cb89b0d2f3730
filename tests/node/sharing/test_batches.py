import random
from dataclasses import replace
from ipaddress import ip_address

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.node.sharing.reporting import SCANNER6, report
from tocsin_ledger.errors import BadBlob
from tocsin_ledger.terms import Addresses
from tocsin_node.sharing import batches
from tocsin_node.sharing.batches import BATCH_REPORTS, MAX_BATCH_BYTES, decrypt_batch, encrypt_batch
from tocsin_node.sharing.reports import REPORT_BYTES, read_reports
from tocsin_sealing import new_wrapping_key, wrapping_public_key

PLACE = Addresses(7, *(f"0x{digit * 40}" for digit in "1234"), 0)
PRIVATE = {number: new_wrapping_key() for number in (0, 2, 5, 255)}
PUBLIC = {number: wrapping_public_key(key) for number, key in PRIVATE.items()}
REPORTS = [report(), report(SCANNER6, flows=3, handshakes=2, outbound=True, protocol=6, port=65535)]


def test_every_recipient_reads_the_reports_and_nobody_else_does():
    batch = encrypt_batch(REPORTS, PLACE, 2, {n: key for n, key in PUBLIC.items() if n != 5})
    for reader in (0, 2, 255):
        assert decrypt_batch(batch, PLACE, 2, reader, PRIVATE[reader]) == REPORTS
    for posing_as in PUBLIC:
        with pytest.raises(BadBlob):
            decrypt_batch(batch, PLACE, 2, posing_as, PRIVATE[5])


def test_neither_size_nor_hash_tells_what_a_batch_holds():
    full = [report(f"203.0.113.{n}") for n in range(BATCH_REPORTS)]
    made = [encrypt_batch(reports, PLACE, 0, PUBLIC) for reports in ([], REPORTS, REPORTS, full)]
    assert len(set(map(len, made))) == 1
    assert len({batch[-64:] for batch in made}) == len(made)
    assert ip_address(SCANNER6).packed not in made[1]
    assert len(encrypt_batch(full, PLACE, 0, dict.fromkeys(range(128), PUBLIC[0]))) == MAX_BATCH_BYTES


@pytest.mark.parametrize(
    ("place", "sender"),
    [(PLACE, 5), (replace(PLACE, chain_id=8), 2), (replace(PLACE, alerts=PLACE.rules), 2)],
)
def test_a_batch_cannot_be_posted_by_another_member_or_in_another_federation(place, sender):
    with pytest.raises(BadBlob, match="copied"):
        decrypt_batch(encrypt_batch(REPORTS, PLACE, 2, PUBLIC), place, sender, 0, PRIVATE[0])


def test_any_damage_is_noticed():
    batch, chance = encrypt_batch(REPORTS, PLACE, 2, PUBLIC), random.Random(0)
    places = [*range(0, 420, 3), *chance.sample(range(len(batch)), 30)]
    flipped = [batch[:at] + bytes([batch[at] ^ 1 << chance.randrange(8)]) + batch[at + 1 :] for at in places]
    for damaged in (b"", batch[:20], batch[:-1], batch + b"\0", *flipped):
        with pytest.raises(BadBlob):
            decrypt_batch(damaged, PLACE, 2, 0, PRIVATE[0])


def test_a_member_takes_only_the_key_that_all_are_committed_to():
    origin, key = batches._origin(PLACE, 2), bytes(range(32))
    header = encrypt_batch([], PLACE, 2, {0: PUBLIC[0]})[:80] + batches._wrap(key, PUBLIC[0], origin, 0)
    body = REPORTS[0].to_bytes() * BATCH_REPORTS
    with pytest.raises(BadBlob, match="another key"):
        decrypt_batch(header + AESGCM(key).encrypt(bytes(12), body, origin + header), PLACE, 2, 0, PRIVATE[0])


def test_a_member_with_an_unusable_key_stops_nobody_else():
    batch = encrypt_batch(REPORTS, PLACE, 2, PUBLIC | {0: bytes(32)})
    assert decrypt_batch(batch, PLACE, 2, 5, PRIVATE[5]) == REPORTS


def test_any_bytes_read_as_reports_that_write_back_the_same():
    reports = read_reports(random.Random(1).randbytes(200 * REPORT_BYTES))
    assert len(reports) == 200
    assert read_reports(b"".join(each.to_bytes() for each in reports)) == reports
