"""Shards in each format that can be streamed, and a web server for them on the loopback address."""

import io
import json
import re
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

from imfeed.core.home import home

from archives import write_tar
from loopback import QuietHandler, serving
from support import extra, noise
from tfrecords import write_records

CLASSES = 7


def pixels(number):
    return noise(8, 8, 3, seed=number)


def png(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "png")
    return file.getvalue()


def numbers_by_shard(counts):
    return np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])


def write_shards(folder, counts, format="webdataset", split="train", label=lambda number: number % CLASSES):
    """Sample n has `pixels(n)`, the label n % 7 and the caption "number n"."""
    folder.mkdir(parents=True, exist_ok=True)
    for shard, numbers in enumerate(each.tolist() for each in numbers_by_shard(counts)):
        rows = [{"image": png(pixels(n)), "label": label(n), "caption": f"number {n}"} for n in numbers]
        stem = folder / f"{split}-{shard:05}-of-{len(counts):05}"
        if format == "parquet":
            table = extra("pyarrow").Table.from_pylist(rows)
            extra("pyarrow.parquet").write_table(table, stem.with_suffix(".parquet"))
        elif format == "tfrecord":
            write_records(stem.with_suffix(".tfrecord"), rows)
        else:
            members = []
            for n, row in zip(numbers, rows, strict=True):
                document = json.dumps({"label": row["label"], "half": n / 2}).encode()
                members += [(f"{n}.png", row["image"]), (f"{n}.json", document), (f"{n}.txt", row["caption"].encode())]
            write_tar(stem.with_suffix(".tar.gz" if format == "gzip" else ".tar"), members)
    return folder


def bytes_kept(folder=None):
    total = 0
    with suppress(FileNotFoundError):  # a slot may be evicted meanwhile
        for path in (folder or home()).glob("streams/**/*"):
            total += path.stat().st_size * path.is_file()
    return total


@contextmanager
def served(folder):
    """`sent` counts the whole files that went out, by path. `tamper` may answer first.

    A path may start with `/@someone`, which tells clients apart.
    """
    state = SimpleNamespace(folder=folder, sent=Counter(), requests=[], tamper=lambda _: False, ranges=True)
    state.shards = lambda: sorted(name for name in state.sent.elements() if re.search(r"\.(tar|parq|tfrec)", name))
    folder.mkdir(parents=True, exist_ok=True)

    class Handler(QuietHandler, SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return super().translate_path(re.sub(r"^/@\w+", "", path))

        def send_head(self):
            state.requests.append((self.command, self.path))
            path, wanted = Path(self.translate_path(self.path)), self.headers.get("Range")
            if state.tamper(self):
                return None
            if wanted and state.ranges:
                first, last = map(int, re.findall(r"\d+", wanted))
                return self.reply(path.read_bytes()[first : last + 1], 206) and None
            if self.command == "GET" and path.is_file():
                state.sent[self.path[1:]] += 1
            return super().send_head()

    with serving(partial(Handler, directory=folder)) as server:
        server.handle_error = lambda *_: None  # clients hang up on shards that they no longer want
        state.url = server.url
        yield state
