"""TFRecord, 20,000 raw 64×64×3: full shuffle, scale to -1..1, float32 NHWC, batches of 128."""

import os
import statistics
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import checks, limit, peers
from benchmarks.against import Comparison
from benchmarks.harness import CORES, LIMIT, Contender, compare, endless, race, table, taking_part

COUNT, BATCH, SHAPE = 20_000, 128, (64, 64, 3)
RECORDS, DALI_INDEX = "noise_64x64.tfrecords", "noise.idx"


def prepare(folder: Path) -> None:
    """Records with the one feature `img`, and the index that DALI needs to be given."""
    from imfeed.formats.tfrecord.example import serialize
    from imfeed.formats.tfrecord.framing import framed

    rng = np.random.default_rng(0)
    with (folder / RECORDS).open("wb") as records, (folder / DALI_INDEX).open("w") as index:
        for _ in range(COUNT):
            record = framed(serialize({"img": [rng.bytes(int(np.prod(SHAPE)))]}))
            print(records.tell(), len(record), file=index)
            records.write(record)


def imfeed_loader(dataset: Any) -> Any:
    import imfeed

    return imfeed.Loader(dataset, BATCH, transforms=[imfeed.transforms.Normalize(0.5, 0.5)], shuffle=True)


def imfeed_numpy(folder: Path) -> Iterable[Any]:
    import imfeed

    return endless(imfeed_loader(imfeed.load(folder / RECORDS, "train")))


def pixels(folder: Path) -> np.ndarray:
    """The records are alike in length, and each ends with its pixels and a checksum of four bytes."""
    records = np.fromfile(folder / RECORDS, np.uint8).reshape(COUNT, -1)
    return records[:, -4 - int(np.prod(SHAPE)) : -4].copy().reshape(COUNT, *SHAPE)


def casting(folder: Path) -> Iterable[Any]:
    return limit.casting(pixels(folder), BATCH)


def dali(folder: Path) -> Iterable[Any]:
    """On the CPU, from a memory map. It checks no CRCs, and its batches are lent, not copied out."""
    from nvidia.dali import fn, pipeline_def, tfrecord, types

    # With a consumer that does no work, the synchronous executor is the fastest.
    executor = {"exec_async": False, "exec_pipelined": False, "exec_dynamic": False, "prefetch_queue_depth": 1}

    @pipeline_def(batch_size=BATCH, num_threads=CORES, device_id=None, seed=0, **executor)
    def batches() -> Any:
        records = fn.readers.tfrecord(
            path=str(folder / RECORDS),
            index_path=str(folder / DALI_INDEX),
            features={"img": tfrecord.FixedLenFeature((), tfrecord.string, "")},
            random_shuffle=True,
            initial_fill=COUNT,
        )
        return fn.normalize(fn.reshape(records["img"], shape=SHAPE), mean=127.5, stddev=127.5, dtype=types.FLOAT)

    pipeline = batches()
    pipeline.build()
    while True:
        yield (peers.Lent(pipeline.run()[0]),)


def tf_records(folder: Path, *, cached: bool) -> Iterable[Any]:
    """Whole batches are parsed at once, from a single repeating iterator."""
    import tensorflow as tf

    @tf.function(jit_compile=True)
    def scale(pixels: Any) -> Any:
        return tf.cast(pixels, tf.float32) * (1 / 127.5) - 1

    def parse(batch: Any) -> Any:
        strings = tf.io.parse_example(batch, {"img": tf.io.FixedLenFeature((), tf.string)})["img"]
        return (scale(tf.reshape(tf.io.decode_raw(strings, tf.uint8), (BATCH, *SHAPE))),)

    records = tf.data.TFRecordDataset(str(folder / RECORDS), buffer_size=1 << 20)
    shuffled = (records.cache() if cached else records).repeat().shuffle(COUNT)
    return shuffled.batch(BATCH, drop_remainder=True).map(parse, tf.data.AUTOTUNE).prefetch(4)


def tf_data(folder: Path) -> Iterable[Any]:
    return tf_records(folder, cached=False)


def tf_data_cached(folder: Path) -> Iterable[Any]:
    return tf_records(folder, cached=True)


def first_epochs(folder: Path, rounds: int = 3) -> dict[str, float]:
    """Records per second. Each round opens the file anew, so that it is indexed again and every CRC is checked."""
    import imfeed

    seconds: dict[str, list[float]] = {"Indexing": [], "First epoch, with its CRC checks": [], "Second epoch": []}
    for _ in range(rounds + 1):
        os.utime(folder / RECORDS)
        marks = [time.perf_counter()]
        loader = imfeed_loader(imfeed.load(folder / RECORDS, "train"))
        for _ in range(2):
            marks.append(time.perf_counter())
            for _ in loader:
                pass
        for each, taken in zip(seconds.values(), np.diff([*marks, time.perf_counter()]), strict=True):
            each.append(taken)
    # The first round also loads the kernels.
    return {name: COUNT / statistics.median(each[1:]) for name, each in seconds.items()}


OURS = Contender("imfeed", imfeed_numpy)


def run(folder: Path, rounds: int) -> None:
    contenders = [
        OURS,
        Contender(LIMIT, casting),
        Contender("DALI", dali, "nvidia.dali"),
        Contender("tf.data", tf_data, "tensorflow"),
        Contender("tf.data, cached in memory", tf_data_cached, "tensorflow"),
    ]
    if taking_part([OURS]):
        table(("imfeed", "Per second"), [(name, f"{rate:,.0f}") for name, rate in first_epochs(folder, rounds).items()])
    check = partial(checks.whole_images, images=pixels(folder), mean=0.5, std=0.5)
    rates = race(contenders, folder, rounds, shape=(BATCH, *SHAPE), check=check)
    compare(rates, "imfeed", "DALI", at_least=3)
    compare(rates, "imfeed", LIMIT)
    for peer in contenders[3:]:
        compare(rates, "imfeed", peer.name, at_least=5)


def against(folder: Path, comparison: Comparison) -> None:
    comparison.rate(OURS, folder)
    comparison.call("Records per second", first_epochs, folder)
