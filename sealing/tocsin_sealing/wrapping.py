"""A key share on its way from the dealer to its keyholder: HPKE (RFC 9180) to an X25519 key."""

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


def wrap_share(share: KeyShare, public: bytes, context: bytes) -> bytes:
    """Encrypt a share to its holder. `context` names the federation or holder; unwrapping needs the same."""
    try:
        box = _SUITE.encrypt(
            share.to_bytes(), X25519PublicKey.from_public_bytes(public), _info(share.key, context)
        )
    except ValueError as error:
        raise Malformed("The keyholder's wrapping key is not a usable X25519 public key.") from error
    return _WRAPPED.encode([int.from_bytes(box)], [len(box)])


def unwrap_share(key: ThresholdKey, wrapped: bytes, private: bytes, context: bytes) -> KeyShare:
    """Anyone can wrap, so `wrapped` must come from a source that vouches for the dealer."""
    _WRAPPED.decode(wrapped, [len(wrapped) - HEADER_BYTES])
    try:
        data = _SUITE.decrypt(wrapped[HEADER_BYTES:], _private_key(private), _info(key, context))
    except InvalidTag as error:
        raise SealingError(
            "The key share is damaged, or was wrapped for another keyholder or federation."
        ) from error
    return KeyShare.from_bytes(key, data)


def _private_key(private: bytes) -> X25519PrivateKey:
    if len(private) != WRAPPING_KEY_BYTES:
        raise Malformed(f"A wrapping key has {WRAPPING_KEY_BYTES} bytes, not {len(private)}.")
    return X25519PrivateKey.from_private_bytes(private)


def _info(key: ThresholdKey, context: bytes) -> bytes:
    return digest("wrap", key.fingerprint, context)
