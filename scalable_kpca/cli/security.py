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
_REQUIRED = "distributed.comm.require-encryption"


def _write_keys(key_file: Path, certificate_file: Path) -> None:
    """`Security.temporary` dates its own from now, so a node whose clock is behind refuses it."""
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "kpca")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    plain = serialization.NoEncryption()
    for file, content in (
        (key_file, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)),
        (certificate_file, certificate.public_bytes(pem)),
    ):
        file.touch(0o600)
        file.write_bytes(content)


@contextmanager
def encrypting(args: Namespace) -> Iterator[dict[str, Any]]:
    """Yield the dask settings from which `Security()` takes its keys; none for plain TCP."""
    if args.no_tls and dask.config.get(_REQUIRED, None):
        note("--no-tls has no effect, since your dask settings require encryption.")
    elif args.no_tls:
        yield {}
        return
    if dask.config.get(f"{_TLS}.ca-file", None):  # batch jobs may not see the user's settings
        parts = ("ca-file", "ciphers", "min-version", "max-version", "worker.cert", "worker.key")
        own = {f"{_TLS}.{part}": dask.config.get(f"{_TLS}.{part}", None) for part in parts}
        yield {name: value for name, value in own.items() if value} | {_REQUIRED: True}
        return
    shared = dask.config.get(f"jobqueue.{args.cluster}.shared-temp-directory", None)
    with private_folder(args, shared) as folder:
        _write_keys(key := folder / "key.pem", certificate := folder / "certificate.pem")
        settings = {_REQUIRED: True, f"{_TLS}.ca-file": str(certificate)}
        for role in ("scheduler", "worker", "client"):
            settings |= {f"{_TLS}.{role}.cert": str(certificate), f"{_TLS}.{role}.key": str(key)}
        yield settings


class CloseHttpPort(WorkerPlugin):
    """TLS does not cover the HTTP port that a worker opens even with no dashboard."""

    def setup(self, worker: Any) -> None:
        worker.http_server.stop()
