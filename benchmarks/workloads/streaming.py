"""The photos workload from a server with 20 ms of latency, on shards that are ten times the cache."""

import io
import json
import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks import checks, torch_loader
from benchmarks.contender import peak_megabytes
from benchmarks.harness import (
    CORES,
    Contender,
    Running,
    compare,
    endless,
    in_a_process,
    note,
    rate_table,
    report,
    taking_part,
    temporary_home,
    verify,
)
from benchmarks.slow_server import serving
from benchmarks.workloads import photos
from benchmarks.workloads.photos import files
from benchmarks.workloads.photos.files import BATCH, BIAS, MEAN, SCALE, SIDE, STD

SHARDS, IN_A_SHARD = 160, 99
MANY_SHARDS, IN_A_LARGE_SHARD = 10_000, 10_000
LATENCY, SLOW, FAST = 0.02, 50e6, 1250e6
SECONDS = 8


def _write_tar(path: Path, images: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True)
    with tarfile.open(path, "w") as archive:
        for number, image in enumerate(images):
            for name, content in ((f"{number:05}.jpg", image), (f"{number:05}.cls", b"%d" % (number % 10))):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def _write_shards(folder: Path, images: Iterable[bytes], count: int) -> None:
    """All are links to one file, which no contender can tell. The manifest is that of the first, repeated."""
    from imfeed.tools.cli import main

    _write_tar(first := folder / "train-00000.tar", images)
    with mock.patch("click.echo"):
        main(["index", str(folder)], standalone_mode=False)
    manifest = json.loads((folder / "imfeed-index.json").read_text())
    manifest["shards"] = [manifest["shards"][0] | {"name": f"train-{number:05}.tar"} for number in range(count)]
    (folder / "imfeed-index.json").write_text(json.dumps(manifest))
    for shard in manifest["shards"][1:]:
        os.link(first, folder / shard["name"])


def _photos() -> Iterator[bytes]:
    return islice(cycle(map(Path.read_bytes, files.originals())), IN_A_SHARD)


@temporary_home()
def prepare(folder: Path) -> None:
    if files.originals():
        _write_shards(folder / "photos", _photos(), SHARDS)
        small = [files.encoded(files.opened(path).resize((32, 32)), "JPEG") for path in files.originals()]
        _write_shards(folder / "many", islice(cycle(small), IN_A_LARGE_SHARD), MANY_SHARDS)


def _total_bytes(folder: Path) -> int:
    return SHARDS * (folder / "photos" / "train-00000.tar").stat().st_size


def _streamed(folder: Path) -> Any:
    import imfeed

    return imfeed.load(f"{os.environ['SERVER']}/photos/", "train", stream=True, cache_size=_total_bytes(folder) // 10)


def imfeed_batches(folder: Path) -> Iterable[Any]:
    return photos.imfeed_loader(_streamed(folder))


def _augmenting() -> Any:
    """torchvision's fastest way: its own decoder, with 8-bit images until the batch is whole."""
    import torch
    from torchvision.io import decode_jpeg
    from torchvision.transforms import v2

    torch.set_num_threads(1)  # the workers have the cores
    crop, flip = v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()
    return lambda jpeg: flip(crop(decode_jpeg(torch.frombuffer(bytearray(jpeg), dtype=torch.uint8), mode="RGB")))


def webdataset_batches(folder: Path, workers: int) -> Iterable[Any]:
    """It reads from the socket, with no cache, and shuffles before it decodes."""
    import torch
    import webdataset

    urls = [f"{os.environ['SERVER']}/photos/train-{number:05}.tar" for number in range(SHARDS)]
    samples = webdataset.WebDataset(urls, resampled=True, shardshuffle=False).shuffle(1000, initial=100)
    samples = samples.to_tuple("jpg", "cls").map_tuple(_augmenting(), int)
    return torch_loader.normalised(torch.utils.data.DataLoader(samples, BATCH, num_workers=workers), SCALE, BIAS)


def convert_for_litdata(folder: Path) -> None:
    """A chunk for each shard, with the JPEG files as they are."""
    from litdata.streaming import Cache

    if (chunks := folder / "litdata" / "photos").exists():
        return
    chunks.mkdir(parents=True)
    cache = Cache(str(chunks), chunk_size=IN_A_SHARD)
    for number, image in enumerate(_photos()):
        cache[number] = {"image": image, "label": number % 10}
    cache.done()
    cache.merge()
    index = json.loads((chunks / "index.json").read_text())
    (first,) = index["chunks"]
    index["chunks"] = [first | {"filename": f"chunk-0-{number}.bin"} for number in range(SHARDS)]
    (chunks / "index.json").write_text(json.dumps(index))
    for chunk in index["chunks"][1:]:
        os.link(chunks / first["filename"], chunks / chunk["filename"])


def litdata_batches(folder: Path, workers: int) -> Iterable[Any]:
    """It reads no web addresses, so the server stands in for S3."""
    import litdata

    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # it has no argument for that
    augmented = _augmenting()
    samples = litdata.StreamingDataset(
        "s3://litdata/photos",
        cache_dir=os.environ["IMFEED_HOME"] + "/litdata",
        shuffle=True,
        max_cache_size=2 * _total_bytes(folder),  # with imfeed's tenth, it stalls until its own timeout
        max_pre_download=4,
        storage_options={"endpoint_url": os.environ["SERVER"]},
        transform=lambda sample: (augmented(sample["image"]), sample["label"]),
    )
    loader = litdata.StreamingDataLoader(samples, batch_size=BATCH, num_workers=workers, drop_last=True)
    return torch_loader.normalised(endless(loader), SCALE, BIAS)


OFFLINE = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}
OURS = Contender("imfeed", imfeed_batches, "aiohttp")
PEERS = {
    peer.name: [replace(peer, name=f"{peer.name}, {n} workers", options={"workers": n}) for n in (CORES, 2 * CORES)]
    for peer in (
        Contender("WebDataset", webdataset_batches, "webdataset"),
        Contender("LitData", litdata_batches, "litdata", convert=convert_for_litdata),
    )
}


def whole_epoch(folder: Path) -> float:
    """Its seconds, from an empty cache."""
    batches, started = photos.imfeed_loader(_streamed(folder)), time.perf_counter()
    for _ in islice(batches, -(-SHARDS * IN_A_SHARD // BATCH)):
        pass
    return time.perf_counter() - started


def first_batch_of_many(_: Path) -> tuple[float, float, float]:
    """The seconds that `load` takes, those from there to the first batch, and the peak megabytes."""
    import imfeed

    started = time.perf_counter()
    url = f"{os.environ['SERVER']}/many/train-{{00000..{MANY_SHARDS - 1:05}}}.tar"
    dataset, loaded = imfeed.load(url, "train", stream=True), time.perf_counter()
    assert len(dataset) == MANY_SHARDS * IN_A_LARGE_SHARD
    next(iter(imfeed.Loader(dataset, 256, shuffle=True)))
    return loaded - started, time.perf_counter() - loaded, peak_megabytes()


@contextmanager
def _cold(server: str) -> Iterator[dict[str, str]]:
    """The variables for a process that starts with an empty cache."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        if (kernels := Path(os.environ["IMFEED_HOME"], "kernels")).is_dir():
            shutil.copytree(kernels, Path(home, "kernels"))
        yield {"SERVER": server, "IMFEED_HOME": home}


def _where_the_cpu_binds(folder: Path, server: str, rounds: int) -> None:
    """Each runs alone, since the others would go on fetching between their turns."""
    contenders = taking_part([OURS, *(each for settings in PEERS.values() for each in settings)])
    rates, megabytes = {each.name: [] for each in contenders}, {}
    for each in contenders * min(rounds, 2):
        if each.convert:
            each.convert(folder)
        with _cold(server) as variables, Running(each, folder, variables) as running:
            verify(running, (BATCH, 3, SIDE, SIDE), partial(checks.resized_crops, mean=MEAN, std=STD))
            running.rate(SECONDS / 4, 4 * CORES + 4)
            rates[each.name].append(running.rate(SECONDS))
            megabytes[each.name] = running.peak_megabytes
    report["races"].append(rates)
    medians = rate_table(rates, "Peak MB", megabytes)
    for peer, target in (("WebDataset", 1.5), ("LitData", 1.2)):
        if ran := [each.name for each in PEERS[peer] if each.name in medians]:
            compare(medians, OURS.name, max(ran, key=medians.__getitem__), at_least=target)


@temporary_home()
@mock.patch.dict(os.environ, OFFLINE)
def run(folder: Path, rounds: int) -> None:
    if not files.is_prepared(folder):
        return
    with serving(folder, LATENCY, FAST) as server:
        _where_the_cpu_binds(folder, server, rounds)
        if not taking_part([OURS]):
            return
        with _cold(server) as variables:
            loading, waiting, megabytes = in_a_process(first_batch_of_many, folder, variables)
    with serving(folder, LATENCY, SLOW) as server, _cold(server) as variables:
        rate = _total_bytes(folder) / in_a_process(whole_epoch, folder, variables)
    ours, cap = f"an epoch's {rate / 1e6:.1f} MB/s", f"the cap of {SLOW / 1e6:.0f} MB/s"
    compare({ours: rate, cap: SLOW}, ours, cap, at_least=0.9)
    note(f"{MANY_SHARDS:,} shards of {IN_A_LARGE_SHARD:,} samples: load takes {loading:.1f} s")
    ours = f"{waiting:.1f} s from there to the first batch, with the transfer of its shards"
    compare({ours: waiting, "5 s": 5}, ours, "5 s", at_most=1)
    compare(
        {f"{megabytes:.0f} MB at the peak": megabytes, "500 MB": 500},
        f"{megabytes:.0f} MB at the peak",
        "500 MB",
        at_most=1,
    )
