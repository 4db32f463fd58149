"""Servers on the loopback address: what every test's web server shares, and a stand-in for S3."""

import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import extra


class QuietHandler(BaseHTTPRequestHandler):
    def reply(self, body, status=200, length=None, **headers):
        """`length` is what the header claims, and False leaves that header out."""
        self.send_response(status)
        for name, value in (headers | ({} if length is False else {"Content_Length": length or len(body)})).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))
        return True

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(handler):
    """Yields the running server, which has its address as `url`."""
    with _Server(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def loopback_server(respond):
    """Answers GET with `respond(handler)`. Yields the address and the list of paths asked for."""
    asked = []

    class Handler(QuietHandler):
        def do_GET(self):
            asked.append(self.path)
            respond(self)

    with serving(Handler) as server:
        yield server.url, asked


@contextmanager
def moto_s3(monkeypatch):
    """Yields a boto3 client, the endpoint, and a function that stops the server early."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    dummies = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "DEFAULT_REGION": "us-east-1"}
    files = {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in (dummies | files | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    extra("s3fs")
    server = extra("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    client = extra("boto3").client("s3", endpoint_url=endpoint)
    try:
        yield client, endpoint, server.stop
    finally:
        client.close()
        server.stop()
