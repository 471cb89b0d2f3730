"""A secret on its way to one member, such as a key share from the dealer: HPKE (RFC 9180) to an X25519 key."""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from tocsin_sealing.errors import Malformed, SealingError
from tocsin_sealing.keys import KeyShare, ThresholdKey
from tocsin_sealing.wire import HEADER_BYTES, Format, digest

WRAPPING_KEY_BYTES = 32

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
_WRAPPED = Format("wrapped key share", b"TSWS")


def new_wrapping_key() -> bytes:
    """A keyholder's private X25519 key."""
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


def wrap_share(share: KeyShare, public: bytes, context: bytes) -> bytes:
    """Encrypt a share to its holder. `context` names the federation or holder; unwrapping needs the same."""
    box = encrypt_to(public, share.to_bytes(), "key share", share.key.fingerprint, context)
    return _WRAPPED.encode([int.from_bytes(box)], [len(box)])


def unwrap_share(key: ThresholdKey, wrapped: bytes, private: bytes, context: bytes) -> KeyShare:
    """Anyone can wrap, so `wrapped` must come from a source that vouches for the dealer."""
    _WRAPPED.decode(wrapped, [len(wrapped) - HEADER_BYTES])
    data = decrypt_with(private, wrapped[HEADER_BYTES:], "key share", key.fingerprint, context)
    return KeyShare.from_bytes(key, data)


def _private_key(private: bytes) -> X25519PrivateKey:
    if len(private) != WRAPPING_KEY_BYTES:
        raise Malformed(f"A wrapping key has {WRAPPING_KEY_BYTES} bytes, not {len(private)}.")
    return X25519PrivateKey.from_private_bytes(private)
