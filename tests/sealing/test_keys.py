import math
import subprocess
import sys

import gmpy2
import pytest

import tocsin_sealing as sealing
from tests.sealing.federation import key_of
from tocsin_sealing import InvalidProof, Malformed, PrivateKey, PublicKey, SealingError

KEY = key_of(0)
PUBLIC, PROOF = KEY.public, KEY.prove(b"owner")


@pytest.mark.parametrize("bits", [2048, pytest.param(3072, marks=pytest.mark.long)])
def test_a_key_is_phes_and_fit_for_masks_from_a_fixed_base(bits):
    key = PrivateKey.from_bytes(key_of(0, bits).to_bytes())
    p, q, n = key.paillier.p, key.paillier.q, key.public.n
    assert (n.bit_length(), p % 4, q % 4, math.gcd(p - 1, q - 1)) == (bits, 3, 3, 2)
    assert PublicKey.proven(key.public.modulus, key.prove(b""), b"") == key.public
    for plaintext in (0, 1, n - 1):
        ciphertext = key.paillier.public_key.raw_encrypt(plaintext, r_value=12345)
        assert (key.decrypt(ciphertext), key.nth_root(ciphertext)) == (plaintext, 12345)
    assert str(p)[:20] not in repr(key)


@pytest.mark.parametrize("bits", [512, 2047, 10**9])
def test_other_sizes_are_refused(bits):
    with pytest.raises(SealingError, match="2048 or 3072"):
        PrivateKey.generate(bits)


def test_a_small_key_cannot_be_smuggled_in():
    for modulus in (PUBLIC.modulus[128:], PUBLIC.modulus[128:].rjust(256, b"\0"), b"\0" + PUBLIC.modulus):
        with pytest.raises(Malformed):
            PublicKey.proven(modulus, PROOF, b"owner")


def test_nobody_can_publish_another_s_key_as_its_own():
    with pytest.raises(InvalidProof):
        PublicKey.proven(PUBLIC.modulus, PROOF, b"thief")


def test_every_root_of_the_proof_counts():
    for start in range(0, len(PROOF), 256):
        for root in (bytes(256), b"\xff" * 256, PROOF[start - 256 :][:256]):
            with pytest.raises(InvalidProof):
                PublicKey.proven(PUBLIC.modulus, PROOF[:start] + root + PROOF[start + 256 :], b"owner")
    with pytest.raises(Malformed):
        PublicKey.proven(PUBLIC.modulus, PROOF[:-256], b"owner")


def test_a_modulus_with_a_small_factor_is_refused_though_its_roots_are_right():
    large = gmpy2.next_prime(KEY.public.n // 65521)
    weak = PrivateKey(65521, int(large))
    with pytest.raises(InvalidProof, match="small factor"):
        PublicKey.proven(weak.public.modulus, weak.prove(b""), b"")


def test_a_modulus_under_which_a_ciphertext_has_two_plaintexts_cannot_be_proven():
    """With n = p², only one number in p has an n-th root. This is the best that its maker can do."""
    p = KEY.paillier.q
    key = PublicKey(p * p)
    roots = (pow(challenge, pow(key.n, -1, p - 1), key.n) for challenge in key.challenges(b""))
    with pytest.raises(InvalidProof, match="does not prove"):
        PublicKey.proven(key.modulus, b"".join(root.to_bytes(256) for root in roots), b"")


def test_a_damaged_private_key_is_refused():
    data = KEY.to_bytes()
    for damaged in (b"", data[:-1], data[:-2], data[:5], data[:-1] + b"\0", bytes(len(data))):
        with pytest.raises(Malformed):
            PrivateKey.from_bytes(damaged)


def test_only_its_recipient_reads_a_message_and_only_in_its_context():
    private = sealing.new_wrapping_key()
    box = sealing.encrypt_to(sealing.wrapping_public_key(private), b"secret", "note", b"here")
    assert sealing.decrypt_with(private, box, "note", b"here") == b"secret"
    for attempt in (
        (sealing.new_wrapping_key(), box, "note", b"here"),
        (private[:31], box, "note", b"here"),
        (private, box, "note", b"there"),
        (private, box, "other", b"here"),
        *((private, box[:cut], "note", b"here") for cut in range(len(box))),
    ):
        with pytest.raises(SealingError):
            sealing.decrypt_with(*attempt)


@pytest.mark.parametrize("public", [b"", bytes(32), (1).to_bytes(32, "little"), b"\x09" * 33])
def test_nothing_is_encrypted_to_a_key_that_anyone_could_open(public):
    with pytest.raises(Malformed):
        sealing.encrypt_to(public, b"secret", "note")


def test_every_public_name_resolves_but_none_loads_with_the_errors():
    assert all(getattr(sealing, name) for name in sealing.__all__)
    code = "import sys, tocsin_sealing.errors; print({'numpy', 'gmpy2', 'cryptography'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
