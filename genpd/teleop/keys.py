"""The keys of one vehicle and its operator.

The operator proves itself with a TLS certificate, signed by an authority that exists for this pair alone and whose
private key is never stored. The vehicle proves itself with a random token, sent inside the encrypted connection.
The operator keeps only the token's hash, so neither file lets a thief pose as the other end.
"""

import base64
import hashlib
import os
import re
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from genpd.core.errors import InputError
from genpd.core.files import replacing

FILE_NAMES = ("vehicle.pem", "operator.pem")
OPERATOR_NAME = "operator.genpd.invalid"  # in the certificate, so that the operator may have any address
TOKEN_BYTES = 32
MAX_FILE_BYTES = 1 << 16
_LABELS = {"vehicle": "GENPD VEHICLE TOKEN", "operator": "GENPD VEHICLE TOKEN HASH"}
_VALID = datetime(1960, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)  # a vehicle may boot in 1970


@dataclass(frozen=True)
class VehicleKey:
    """What vehicle.pem holds: the authority's certificate in PEM, and the token."""

    authority: bytes
    token: bytes = field(repr=False)

    @classmethod
    def load(cls, path: str | Path) -> "VehicleKey":
        """Read the file, or say what is wrong with it."""
        text, token = _read(Path(path), "vehicle")
        try:
            return cls(x509.load_pem_x509_certificate(text).public_bytes(serialization.Encoding.PEM), token)
        except ValueError as error:
            raise _damaged(path) from error


@dataclass(frozen=True)
class OperatorKey:
    """What operator.pem holds."""

    certificate: x509.Certificate
    private_key: PrivateKeyTypes = field(repr=False)
    token_hash: bytes = field(repr=False)

    @classmethod
    def load(cls, path: str | Path) -> "OperatorKey":
        """Read the file, or say what is wrong with it."""
        text, token_hash = _read(Path(path), "operator")
        try:
            key = cls(x509.load_pem_x509_certificate(text), serialization.load_pem_private_key(text, None), token_hash)
        except (ValueError, TypeError, UnsupportedAlgorithm) as error:
            raise _damaged(path) from error
        if key.certificate.public_key() != key.private_key.public_key():
            raise _damaged(path)
        return key


def hash_token(token: bytes) -> bytes:
    """Return what the operator knows of a vehicle's token."""
    return hashlib.sha256(token).digest()


def write_pair(folder: Path, overwrite: bool = False) -> tuple[Path, Path]:
    """Write a new vehicle.pem and operator.pem, readable by their owner alone, and return their paths.

    Raises:
        FileExistsError: Either is there already, and `overwrite` is not set.
    """
    vehicle, operator = (folder / name for name in FILE_NAMES)
    for path in (vehicle, operator):
        if os.path.lexists(path) and not overwrite:
            raise FileExistsError(path)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(vehicle) as new_vehicle, replacing(operator) as new_operator:
        for path, content in zip((new_vehicle, new_operator), _new_pair(), strict=True):
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(content)
    return vehicle, operator


def is_private(path: Path) -> bool:
    """Return whether only its owner may read a file. On Windows its folder decides, and this is always true."""
    return os.name == "nt" or not path.stat().st_mode & 0o044


def _new_pair() -> tuple[bytes, bytes]:
    authority_key, operator_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    authority = (
        _certificate("genpd pair", authority_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    operator = (
        _certificate("genpd operator", operator_key)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(OPERATOR_NAME)]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
    )
    pem, token = serialization.Encoding.PEM, secrets.token_bytes(TOKEN_BYTES)
    authority_pem, operator_pem = (
        c.sign(authority_key, hashes.SHA256()).public_bytes(pem) for c in (authority, operator)
    )
    private_pem = operator_key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return authority_pem + _block("vehicle", token), operator_pem + private_pem + _block("operator", hash_token(token))


def _certificate(subject: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    issuer_name, subject_name = (x509.Name.from_rfc4514_string(f"CN={name}") for name in ("genpd pair", subject))
    return x509.CertificateBuilder(issuer_name, subject_name, key.public_key(), x509.random_serial_number(), *_VALID)


def _block(end: str, content: bytes) -> bytes:
    return (
        f"-----BEGIN {_LABELS[end]}-----\n{base64.b64encode(content).decode()}\n-----END {_LABELS[end]}-----\n".encode()
    )


def _read(path: Path, end: str) -> tuple[bytes, bytes]:
    """Return a key file's text, and the content of the block that marks it as this end's."""
    try:
        with path.expanduser().open("rb") as file:
            text = file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read the key {path}: {error.strerror}. `genpd pair` makes {end}.pem.") from error
    for owner, label in _LABELS.items():
        if found := re.search(rf"-----BEGIN {label}-----\s+([A-Za-z0-9+/]{{43}}=)\s".encode(), text):
            if owner != end:
                raise InputError(f"{path} is the {owner}'s key. This end needs {end}.pem of the same pair.")
            return text, base64.b64decode(found[1])
    raise _damaged(path)


def _damaged(path: str | Path) -> InputError:
    return InputError(f"The key {path} is damaged, or was not made by `genpd pair`. Copy it again, or pair anew.")
