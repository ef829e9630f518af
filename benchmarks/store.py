"""An S3 server on loopback: MinIO, with dummy keys, and a client that may ask no other address."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from unittest.mock import patch

import fsspec

_KEY, _SECRET = "dummy-key", "dummy-secret"


def _free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()


def _wait_for(address):
    for _ in range(300):
        with suppress(ConnectionError), socket.create_connection(address):
            return
        time.sleep(0.1)
    raise SystemExit("MinIO did not start.")


@contextmanager
def bucket(folder):
    """Yields its URL, which this process and its children can use."""
    if not shutil.which("minio"):
        raise SystemExit("minio is missing. Install conda-forge's minio-server.")
    host, port = address = _free_address()
    settings = {
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "MINIO_ROOT_USER"), _KEY),
        **dict.fromkeys(("AWS_SECRET_ACCESS_KEY", "MINIO_ROOT_PASSWORD"), _SECRET),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        **dict.fromkeys(("MINIO_BROWSER", "MINIO_UPDATE"), "off"),
        "AWS_ENDPOINT_URL": f"http://{host}:{port}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": host,
    }
    command = ["minio", "server", "--quiet", "--address", f"{host}:{port}", folder / "store"]
    command += ["--certs-dir", folder / "certificates"]
    with patch.dict(os.environ, settings), subprocess.Popen(command) as server:
        try:
            _wait_for(address)
            fsspec.filesystem("s3").mkdir("bucket")
            yield "s3://bucket"
        finally:
            server.terminate()
