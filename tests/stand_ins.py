"""One loopback server that answers as a web server, S3, Google Cloud Storage and the Hugging Face Hub do."""

import hashlib
import json
import os
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

from loopback import QuietHandler, serving
from support import extra

PACKAGES = {"http": "aiohttp", "s3": "s3fs", "gs": "gcsfs", "hf": "huggingface_hub"}


def digest(content):
    return hashlib.sha1(content).hexdigest()


class Handler(QuietHandler):
    def do_GET(self):
        state, url = self.server.state, urlsplit(self.path)
        path, query = unquote(url.path), parse_qs(url.query)
        self.is_download = self.command == "GET" and ("alt" in query or not path.startswith(("/api/", "/storage/")))
        self.name = next(path.partition(mark)[2] for mark in ("/o/", "/main/", "/bucket/", "/") if mark in path)
        with suppress(ConnectionError):
            if state.tamper(self):
                return
            if path.startswith("/api/"):
                self.as_the_hub(path, query, state.files)
            elif path.startswith("/storage/") and not self.is_download:
                self.as_google(path, query, state.files)
            elif self.name in state.files:
                state.sent += [self.name] * self.is_download
                self.reply(state.files[self.name], ETag=f'"{digest(state.files[self.name])}"')
            else:
                self.reply(b"", 404)

    do_HEAD = do_POST = do_GET

    def as_the_hub(self, path, query, files):
        entries = {
            name: {"type": "file", "path": name, "size": len(each), "oid": digest(each)} for name, each in files.items()
        }
        if "/paths-info/" in path:
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            return self.reply_json([entries[name] for name in asked])
        if "/tree/" not in path:
            return self.reply_json({"id": "owner/name"})
        for name in files:
            while name := os.path.dirname(name):
                entries[name] = {"type": "directory", "path": name, "oid": "0"}
        top, is_deep = path.partition("/main/")[2], query["recursive"][0].lower() == "true"
        below = [name for name in sorted(entries) if name.startswith(top and f"{top}/")]
        return self.reply_json([entries[name] for name in below if is_deep or os.path.dirname(name) == top])

    def as_google(self, path, query, files):
        items = {
            name: {"kind": "storage#object", "name": name, "size": str(len(each)), "etag": digest(each)}
            for name, each in files.items()
        }
        if "/o/" in path:
            return self.reply_json(items.get(self.name, {}), 200 if self.name in items else 404)
        found = [item for name, item in items.items() if name.startswith(query.get("prefix", [""])[0])]
        return self.reply_json({"kind": "storage#objects", "items": found})

    def reply_json(self, value, status=200):
        return self.reply(json.dumps(value).encode(), status)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(self.connection.detach())
        return True

    def stall(self):
        self.server.state.stalled.set()
        return self.server.state.done.wait(120) or True


@contextmanager
def stand_in(scheme, monkeypatch, files):
    """Serves `files` below `top`, for `options`. `sent` has those that went out, and `tamper` may answer instead."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_", "GCSFS_", "HF_"))]:
        monkeypatch.delenv(name)
    with serving(Handler) as server:
        url = server.url
        # No client may look for credentials, or for the machine's metadata service.
        environment = {
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
            **dict.fromkeys(("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK", "GCSFS_NO_TELEMETRY"), "true"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HOME": os.path.abspath("hub"),
            "HF_ENDPOINT": url,
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        extra("fsspec"), extra(PACKAGES[scheme])
        if scheme == "hf":  # it may have been imported before
            monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
            template = url + "/{repo_id}/resolve/{revision}/{filename}"
            monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
            monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        top, options = {
            "http": (url, {}),
            "s3": ("s3://bucket", {"endpoint_url": url, "key": "dummy", "secret": "dummy"}),
            "gs": ("gs://bucket", {"endpoint_url": url, "token": "anon", "project": "dummy"}),
            "hf": ("hf://datasets/owner/name", {"endpoint": url, "token": False}),
        }[scheme]
        state = server.state = SimpleNamespace(top=top, options=options, files=files, sent=[], tamper=lambda _: False)
        state.scheme, state.stalled, state.done = scheme, threading.Event(), threading.Event()
        try:
            yield state
        finally:
            state.done.set()
