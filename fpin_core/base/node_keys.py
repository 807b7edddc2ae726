"""A node's key, in the form that Flower takes: ECDSA on P-384, in OpenSSH's format."""

import hashlib

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_ssh_private_key,
)


def new_private_key() -> bytes:
    key = ec.generate_private_key(ec.SECP384R1())
    return key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())


def public_half(private: bytes) -> bytes:
    public = load_ssh_private_key(private, None).public_key()
    return public.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n"


def account_of(public_key: bytes) -> str:
    """An account is its registered key, never anything that a node says of itself."""
    return f"node-{hashlib.sha256(public_key).hexdigest()[:16]}"
