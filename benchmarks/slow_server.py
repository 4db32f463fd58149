"""A web server on the loopback address with the latency and the bandwidth of a distant one, in a process of its own.

It ignores signatures, so S3 clients can read from it too, with the first folder as the bucket.
"""

import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_PIECE = 1 << 20


@contextmanager
def serving(folder: Path, latency: float, bytes_per_second: float) -> Iterator[str]:
    """Yields its URL. All connections share the bandwidth."""
    command = [sys.executable, __file__, str(folder), str(latency), str(bytes_per_second)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


class Link:
    def __init__(self, bytes_per_second: float) -> None:
        self._rate, self._free_at, self._lock = bytes_per_second, 0.0, threading.Lock()

    def wait_for(self, size: int) -> None:
        with self._lock:
            self._free_at = done = max(self._free_at, time.monotonic()) + size / self._rate
        time.sleep(max(done - time.monotonic(), 0))


def main(folder: Path, latency: float, link: Link) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            time.sleep(latency)
            path = folder / self.path.partition("?")[0].lstrip("/")
            if ".." in path.parts or not path.is_file():
                return self.send_error(404)
            status, wanted = path.stat(), re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            start, end = 0, status.st_size
            if wanted:
                start, end = int(wanted[1]), min(int(wanted[2] or end) + 1, end)
            self.send_response(206 if wanted else 200)
            if wanted:
                self.send_header("Content-Range", f"bytes {start}-{end - 1}/{status.st_size}")
            self.send_header("Content-Length", str(end - start))
            self.send_header("ETag", f'"{status.st_ino}"')
            self.send_header("Last-Modified", formatdate(status.st_mtime, usegmt=True))
            self.end_headers()
            with path.open("rb") as file, suppress(ConnectionError):
                for offset in range(start, end, _PIECE) if self.command == "GET" else ():
                    link.wait_for(size := min(_PIECE, end - offset))
                    self.connection.sendfile(file, offset, size)
            return None

        do_HEAD = do_GET

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *_: object) -> None:
            """Contenders are killed in mid-transfer."""

    server = Server(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), Link(float(sys.argv[3])))
