"""Ten times the images, a thousand epochs and a thousand abandoned iterators: what grows, and by how much."""

import gc
import io
import os
import shutil
import struct
import tarfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.against import Comparison
from benchmarks.harness import in_a_process, table, temporary_home

USUAL, TIMES, SIDE, CLASSES, BATCH = 10_000, 10, 16, 10, 256
PASSES = 1000
_SMALLEST = 500
_IN_A_SHARD = 500
_LINKS_TO_A_FILE = 10_000


def _pixels(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, SIDE, SIDE, 3), np.uint8)


def _jpeg() -> bytes:
    from PIL import Image

    content = io.BytesIO()
    Image.fromarray(_pixels(1)[0]).save(content, "JPEG")
    return content.getvalue()


def _write_idx(folder: Path, count: int) -> None:
    labels = (np.arange(count) % CLASSES).astype(np.uint8)
    for name, array in (("images-idx4", _pixels(count)), ("labels-idx1", labels)):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (folder / f"train-{name}-ubyte").write_bytes(header + array.tobytes())


def _write_records(folder: Path, count: int) -> None:
    import imfeed

    part = imfeed.from_arrays(_pixels(_SMALLEST), np.arange(_SMALLEST) % CLASSES)
    (file,) = imfeed.pack(part, folder / "train.tfrecords")
    file.write_bytes(file.read_bytes() * (count // _SMALLEST))


def _write_folder(folder: Path, count: int) -> None:
    """Hard links, which fill no disk."""
    for label in range(CLASSES):
        (folder / str(label)).mkdir()
    for number in range(count):
        path = folder / f"{number % CLASSES}/{number:08}.jpg"
        if number % _LINKS_TO_A_FILE == 0:
            (original := path).write_bytes(_jpeg())
        else:
            os.link(original, path)


def _write_shards(folder: Path, count: int) -> None:
    image = _jpeg()
    with tarfile.open(first := folder / "train-00000.tar", "w") as archive:
        for number in range(min(count, _IN_A_SHARD)):
            for field, content in (("cls", b"%d" % (number % CLASSES)), ("jpg", image)):
                member = tarfile.TarInfo(f"{number:08}.{field}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    for shard in range(1, count // _IN_A_SHARD):
        shutil.copy(first, folder / f"train-{shard:05}.tar")


def _write_parquet(folder: Path, count: int) -> None:
    import pyarrow
    import pyarrow.parquet

    columns = {"image": [_jpeg()] * count, "label": np.arange(count) % CLASSES}
    options = {"row_group_size": 1000, "use_dictionary": False, "compression": "none"}
    pyarrow.parquet.write_table(pyarrow.table(columns), folder / "train.parquet", **options)


def _writers() -> dict[str, Callable[[Path, int], None]]:
    writers = {"IDX": _write_idx, "TFRecord": _write_records, "Folder": _write_folder, "WebDataset": _write_shards}
    return writers | ({"Parquet": _write_parquet} if find_spec("pyarrow") else {})


def prepare(folder: Path) -> None:
    for name, write in _writers().items():
        for count in (_SMALLEST, USUAL, USUAL * TIMES):
            (folder / name / str(count)).mkdir(parents=True)
            write(folder / name / str(count), count)


def _private_megabytes() -> float:
    """Anonymous memory: neither the program's files nor the data's maps, which the system can drop."""
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) * 1024 / 1e6


def _loader(folder: Path, batch_size: int = BATCH) -> Any:
    import imfeed

    transforms = [imfeed.transforms.RandomCrop(SIDE, padding=2), imfeed.transforms.RandomHorizontalFlip()]
    return imfeed.Loader(imfeed.load(folder, "train"), batch_size, transforms=transforms, shuffle=True)


def one_epoch(folder: Path) -> dict[str, float]:
    """Seconds and private MB, with no index yet. A tiny set goes first, so that imports and kernels take no time."""
    shutil.rmtree(Path(os.environ["IMFEED_HOME"], "cache"), ignore_errors=True)
    sum(1 for _ in _loader(folder.with_name(str(_SMALLEST))))
    started, seen, most = time.perf_counter(), 0, 0.0
    for step, batch in enumerate(_loader(folder)):
        seen += len(batch.image)
        most = most if step % 16 else max(most, _private_megabytes())
    if seen != int(folder.name):
        raise RuntimeError(f"{folder} gave {seen} images.")
    return {"seconds": time.perf_counter() - started, "private MB": most}


def many_passes(folder: Path) -> dict[str, list[list[float]]]:
    """Threads, open files and private memory after 100 passes, and after a thousand more."""
    import imfeed

    data = _loader(folder).dataset.take(8)
    loader = imfeed.Loader(data, 2, transforms=[imfeed.transforms.RandomCrop(SIDE, padding=2)], shuffle=True)

    def after(passes: int, one_pass: Callable[[], object]) -> list[float]:
        for _ in range(passes):
            one_pass()
        gc.collect()
        return [len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")), _private_megabytes()]

    ways = {"epochs": lambda: list(loader), "abandoned iterators": lambda: next(iter(loader))}
    return {name: [after(100, way), after(PASSES, way)] for name, way in ways.items()}


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    """Each size runs once, whatever `rounds` is, since the larger ones take long."""
    table(
        (f"{USUAL:,} and {USUAL * TIMES:,} images", "Seconds", "Ratio", "Private MB", "Bytes for each further image"),
        [_growth(folder / name) for name in _writers()],
    )
    table(
        (f"Before and after {PASSES:,}", "Threads", "Open files", "Private MB"),
        [
            (f"{way}, {name}", *(f"{a:.4g}, {b:.4g}" for a, b in zip(*counts, strict=True)))
            for name in ("IDX", "Folder")
            for way, counts in in_a_process(many_passes, folder / name / str(_SMALLEST)).items()
        ],
    )


def _growth(folder: Path) -> tuple[str, ...]:
    sizes = USUAL, USUAL * TIMES
    seconds, megabytes = zip(*(in_a_process(one_epoch, folder / str(count)).values() for count in sizes), strict=True)
    return (
        folder.name,
        f"{seconds[0]:.3g}, {seconds[1]:.3g}",
        f"{seconds[1] / seconds[0]:.1f}",
        f"{megabytes[0]:.0f}, {megabytes[1]:.0f}",
        f"{(megabytes[1] - megabytes[0]) * 1e6 / (sizes[1] - sizes[0]):.0f}",
    )


def short_passes(folder: Path) -> dict[str, float]:
    """What `many_passes` takes in all, and what is left at its end."""
    next(iter(_loader(folder)))
    started = time.perf_counter()
    threads, files, megabytes = many_passes(folder)["abandoned iterators"][-1]
    return {"seconds": time.perf_counter() - started, "threads": threads, "open files": files, "private MB": megabytes}


def against(folder: Path, comparison: Comparison) -> None:
    for name in _writers():
        count = USUAL * TIMES if name in ("IDX", "TFRecord") else USUAL  # the others decode JPEGs, which takes long
        comparison.call(f"{name}, {count:,} images", one_epoch, folder / name / str(count))
    comparison.call("Short passes", short_passes, folder / "IDX" / str(_SMALLEST))
