"""Who may talk to a cluster that the command starts: only those who hold this run's key."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import dask
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import WorkerPlugin

from .places import private_folder
from .printing import note

_TLS = "distributed.comm.tls"
_REQUIRE_ENCRYPTION = "distributed.comm.require-encryption"
# A node whose clock is behind would refuse a certificate that is valid only from now.
_CLOCK_SLACK = timedelta(days=1)
_CERTIFICATE_LIFE = timedelta(days=365)


def _write_private(file: Path, content: bytes) -> None:
    file.touch(0o600)
    file.write_bytes(content)


def _write_keys(key_file: Path, certificate_file: Path) -> None:
    """Write a key and its certificate. That of dask's `Security.temporary` has no clock slack."""
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "kpca")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SLACK)
        .not_valid_after(now + _CERTIFICATE_LIFE)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    plain = serialization.NoEncryption()
    _write_private(key_file, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    _write_private(certificate_file, certificate.public_bytes(pem))


def _user_tls_settings() -> dict[str, Any]:
    """The user's TLS settings that a worker needs. Batch jobs may not see them by themselves."""
    settings = {}
    for part in ("ca-file", "ciphers", "min-version", "max-version", "worker.cert", "worker.key"):
        if value := dask.config.get(f"{_TLS}.{part}", None):
            settings[f"{_TLS}.{part}"] = value
    return settings


@contextmanager
def encrypting(args: Namespace) -> Iterator[dict[str, Any]]:
    """Yield the dask settings from which `Security()` takes its keys; none for plain TCP."""
    if args.no_tls:
        if not dask.config.get(_REQUIRE_ENCRYPTION, None):
            yield {}
            return
        note("--no-tls has no effect, since your dask settings require encryption.")

    if dask.config.get(f"{_TLS}.ca-file", None):
        yield _user_tls_settings() | {_REQUIRE_ENCRYPTION: True}
        return

    shared = dask.config.get(f"jobqueue.{args.cluster}.shared-temp-directory", None)
    with private_folder(args, shared) as folder:
        key = folder / "key.pem"
        certificate = folder / "certificate.pem"
        _write_keys(key, certificate)
        settings = {_REQUIRE_ENCRYPTION: True, f"{_TLS}.ca-file": str(certificate)}
        for role in ("scheduler", "worker", "client"):
            settings[f"{_TLS}.{role}.cert"] = str(certificate)
            settings[f"{_TLS}.{role}.key"] = str(key)
        yield settings


class CloseHttpPort(WorkerPlugin):
    """TLS does not cover the HTTP port that a worker opens even with no dashboard."""

    def setup(self, worker: Any) -> None:
        worker.http_server.stop()
