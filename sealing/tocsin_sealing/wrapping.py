"""A secret on its way to one member, such as an invitation or an alert batch: HPKE (RFC 9180) to an X25519 key."""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from tocsin_sealing.errors import Malformed, SealingError
from tocsin_sealing.wire import digest

WRAPPING_KEY_BYTES = 32

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)


def new_wrapping_key() -> bytes:
    """A member's private X25519 key."""
    return X25519PrivateKey.generate().private_bytes_raw()


def wrapping_public_key(private: bytes) -> bytes:
    return _private_key(private).public_key().public_bytes_raw()


def encrypt_to(public: bytes, data: bytes, purpose: str, *context: bytes) -> bytes:
    """Decrypting needs the same purpose and context. It does not show who encrypted."""
    try:
        return _SUITE.encrypt(data, X25519PublicKey.from_public_bytes(public), digest(purpose, *context))
    except ValueError as error:
        raise Malformed("The recipient's wrapping key is not a usable X25519 public key.") from error


def decrypt_with(private: bytes, box: bytes, purpose: str, *context: bytes) -> bytes:
    try:
        return _SUITE.decrypt(box, _private_key(private), digest(purpose, *context))
    except InvalidTag as error:
        raise SealingError(
            f"The {purpose} is damaged, or was wrapped for another member or federation."
        ) from error


def _private_key(private: bytes) -> X25519PrivateKey:
    if len(private) != WRAPPING_KEY_BYTES:
        raise Malformed(f"A wrapping key has {WRAPPING_KEY_BYTES} bytes, not {len(private)}.")
    return X25519PrivateKey.from_private_bytes(private)
