"""What a stream believes of its shards: manifests and declared counts. A local folder stands in for the store."""

import json
import shutil
from itertools import islice
from unittest import mock

import imfeed
from fuzz.targets.packing import files_in
from fuzz.trials import Case
from imfeed import transforms as T
from imfeed.core.home import home
from imfeed.formats.streaming.indexing import manifest_for
from imfeed.formats.streaming.manifest import MANIFEST_NAME

from served_shards import write_shards


def _stream(path, on_error):
    from fsspec.implementations.dirfs import DirFileSystem

    shutil.rmtree(home() / "streams", ignore_errors=True)
    store = DirFileSystem(str(path.parents[1]), target_protocol="file")
    with mock.patch("imfeed.io.remote.client.file_system", return_value=store):
        for data in imfeed.load(f"s3://{path.parent.name}/", stream=True, on_error=on_error).values():
            list(islice(imfeed.Loader(data, 2, transforms=[T.Resize((3, 5))], shuffle=True, threads=0), 8))


def manifest_cases(folder):
    shards = write_shards(folder / "shards", [2, 1])
    (shards / MANIFEST_NAME).write_bytes(manifest_for(str(shards), {})[0].to_bytes())
    yield Case(files_in(shards, MANIFEST_NAME), _stream)


def counts_cases(folder):
    names = ["train-00000-of-00002.tar", "train-00001-of-00002.tar"]
    tars = files_in(write_shards(folder / "tars", [2, 1]), names[0])
    records = files_in(write_shards(folder / "records", [2], "tfrecord"), "train-00000-of-00001.tfrecord")
    shard = {"a-train.tfrecord-00000-of-00001": next(iter(records.values()))}
    for name, document, rest in (
        ("sizes.json", dict(zip(names, [2, 1], strict=True)), tars),
        ("_info.json", {"splits": {"train": {"filenames": names, "shard_lengths": [2, 1]}}}, tars),
        ("train-00000-of-00002_stats.json", {"successes": 2}, tars),
        ("dataset_info.json", {"splits": [{"name": "train", "shardLengths": ["2"]}]}, shard),
    ):
        stats = {"train-00001-of-00002_stats.json": b'{"successes": 1}'} if "stats" in name else {}
        yield Case({name: json.dumps(document).encode()} | stats | rest, _stream)
