"""Real processes under torchrun, each with its own cache, that stream from a web server and from S3."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import imfeed
from imfeed import transforms as T
from imfeed.io.storage.shard_cache import ShardCache
from imfeed.tools.cli import main

from launching import PROGRAMS, torchrun
from loopback import moto_s3
from served_shards import bytes_kept, numbers_by_shard, write_shards

COUNTS, STOP, CACHE_SIZE = [5, 7, 6, 8] * 12 + [8], 9, 350_000


@pytest.fixture
def s3(monkeypatch):
    with moto_s3(monkeypatch) as (client, endpoint, _):
        yield client, endpoint


def global_batches(name, world_size):
    ranks = [dict(np.load(f"{name}-{world_size}-{rank}.npz")) for rank in range(world_size)]
    assert len(set(map(len, ranks))) == 1
    return [np.concatenate([own[key] for own in ranks]) for key in ranks[0]]


def test_a_killed_run_resumes_at_another_world_size(web, s3, monkeypatch, tmp_path):
    for folder, format in ((web.folder, "webdataset"), (tmp_path / "tables", "parquet")):
        assert CliRunner().invoke(main, ["index", str(write_shards(folder, COUNTS, format))]).exit_code == 0
    client, endpoint = s3
    client.create_bucket(Bucket="streamed")
    for path in (tmp_path / "tables").iterdir():
        client.put_object(Bucket="streamed", Key=f"data/{path.name}", Body=path.read_bytes())
    plans = {
        "web": {"url": f"{web.url}/@RANK/", "options": None, "cache_size": CACHE_SIZE},
        "s3": {"url": "s3://streamed/data", "options": {"endpoint_url": endpoint}, "cache_size": CACHE_SIZE // 8},
    }
    for world_size, stop in ((4, STOP), (2, None)):
        Path("plans.json").write_text(json.dumps({name: plan | {"stop": stop} for name, plan in plans.items()}))
        status, _, errors = torchrun(world_size, PROGRAMS / "streaming_ranks.py", "plans.json")
        assert "SIGKILL" in errors if stop else status == 0, errors

    transforms, fields = [T.RandomCrop(8, padding=2), T.MixUp(1.0)], ("image", "label", "id")
    local = imfeed.load(web.folder, "train")
    expected = list(imfeed.Loader(local, 16, shuffle="shards", lanes=4, transforms=transforms, fields=fields))
    for name in plans:
        delivered = global_batches(name, 4) + global_batches(name, 2)
        np.testing.assert_equal(delivered, [field for batch in expected for field in batch])

    left = {number for batch in expected[STOP:] for number in batch.id}
    wanted = {f"train-{at:05}-of-00049.tar" for at, own in enumerate(numbers_by_shard(COUNTS)) if left & set(own)}
    fetched = [name.partition("/")[2] for name in web.shards() if name.startswith("@2_")]
    assert set(fetched) == wanted
    assert len(fetched) <= len(wanted) + 1
    for home in Path.cwd().glob("home-*"):
        assert 0 < bytes_kept(home) <= CACHE_SIZE + CACHE_SIZE // 8
        monkeypatch.setenv("IMFEED_HOME", str(home))
        assert [(cache.clear() > 0, cache.bytes_kept()) for cache in ShardCache.existing()] == [(True, 0)] * 2
