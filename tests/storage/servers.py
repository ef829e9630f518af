"""An S3 server and a web server, on loopback, that count what they send and can be made to fail."""

import logging
import threading
from contextlib import contextmanager
from pathlib import Path

from werkzeug.serving import make_server
from werkzeug.utils import send_file
from werkzeug.wrappers import Request, Response

SIGNATURE = "s1gnature"


class Server:
    def __init__(self, application):
        self.application = application
        self.log = []
        self.address = None
        # This gives a status for a request that is to fail, and None for any other.
        self.refusal = lambda request: None

    def refuse(self, status, is_refused):
        """From now on, answer with this status to each request for which `is_refused` holds."""
        self.refusal = lambda request: status if is_refused(request) else None

    def __call__(self, environ, start_response):
        request = Request(environ)
        if status := self.refusal(request):
            request.get_data()
            return Response(status=status)(environ, start_response)
        body = b"".join(self.application(environ, start_response))
        self.log.append((request.method, request.path, len(body)))
        return [body]

    def sent(self, prefix):
        """The number of requests for these objects, and their bytes."""
        sizes = [size for _, path, size in self.log if path.startswith(prefix)]
        return len(sizes), sum(sizes)


@contextmanager
def serving(application):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server(application)
    listener = make_server("127.0.0.1", 0, server, threaded=True)
    server.address = f"127.0.0.1:{listener.port}"
    threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        listener.shutdown()
        listener.server_close()


def signed_files(*, has_ranges):
    """Serves the working folder to those who know the signature."""

    @Request.application
    def application(request):
        if request.args.get("sig") != SIGNATURE:
            return Response(status=403)
        path = Path(request.path.removeprefix("/")).absolute()
        if not path.is_file():
            return Response(status=404)
        return send_file(path, request.environ, "application/octet-stream", conditional=has_ranges)

    return application


def s3_settings(address):
    """Dummy keys, and no other place to ask for any."""
    return {
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_ACCESS_KEY_ID": "dummy-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "AWS_MAX_ATTEMPTS": "3",
        "NO_PROXY": "127.0.0.1",
    }
