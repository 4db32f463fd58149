"""Ten times the images, a thousand epochs and a thousand abandoned iterators: what grows, and by how much."""

import gc
import io
import os
import resource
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
FILES = 1_281_000
"""As many as ImageNet has, in as many folders."""
FOLDERS, SHARDS, OPEN_FILES = 1000, 5000, 1024
_ARRAY_SHARDS = 300, 3000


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


def _write_tree(folder: Path) -> None:
    """One real folder, which the others link to. Listing them takes the same work, and writing them no time."""
    (first := folder / "train" / "n0000").mkdir(parents=True)
    (original := first / "n0000_0.JPEG").write_bytes(_jpeg())
    for number in range(1, FILES // FOLDERS):
        os.link(original, first / f"n0000_{number}.JPEG")
    for number in range(1, FOLDERS):
        first.with_name(f"n{number:04}").symlink_to(first.name)


def _write_small_shards(folder: Path, suffix: str, count: int) -> None:
    import imfeed

    folder.mkdir(parents=True)
    first = folder / f"train-00000.{suffix}"
    if suffix == "parquet":
        _write_parquet(folder, 2)
        (folder / "train.parquet").rename(first)
    elif suffix == "tfrecords":
        imfeed.pack(imfeed.from_arrays(_pixels(2), [0, 1]), first)
    elif suffix == "npz":
        np.savez(first, x=_pixels(2), y=[0, 1])
    else:
        np.save(first, _pixels(2))
    content = first.read_bytes()
    for number in range(1, count):
        (folder / f"train-{number:05}.{suffix}").write_bytes(content)


def _shard_counts() -> dict[str, tuple[int, ...]]:
    counts = {"npy": _ARRAY_SHARDS, "npz": _ARRAY_SHARDS, "tfrecords": (SHARDS,)}
    return counts | ({"parquet": (SHARDS,)} if find_spec("pyarrow") else {})


def prepare(folder: Path) -> None:
    _write_tree(folder / "Tree")
    for suffix, counts in _shard_counts().items():
        for count in (2, *counts):
            _write_small_shards(folder / suffix / str(count), suffix, count)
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


def _seconds_to_open(source: Path, expected: int) -> float:
    import imfeed

    started = time.perf_counter()
    data = imfeed.load(source, "train")
    if len(data) != expected:
        raise RuntimeError(f"{source} gave {len(data)} images.")
    return time.perf_counter() - started


def open_tree(folder: Path) -> dict[str, float]:
    _seconds_to_open(folder / "train" / "n0000", FILES // FOLDERS)  # so that imports take no time
    return {"seconds": _seconds_to_open(folder, FILES)}


def open_globs(folder: Path) -> dict[str, float]:
    """The seconds for the folder, and for globs that match the same files."""
    plain, count = open_tree(folder)["seconds"], FILES
    return {"the folder": plain} | {each: _seconds_to_open(folder / each, count) for each in ("*/*/*", "**/*.JPEG")}


def open_shards(folder: Path) -> dict[str, float]:
    """With the hard limit on open files lowered too, as `ulimit -n` does."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    _seconds_to_open(folder.with_name("2"), 4)
    return {"seconds": _seconds_to_open(folder, 2 * int(folder.name))}


def _opening_rows(folder: Path) -> list[tuple[str, ...]]:
    seconds = in_a_process(open_globs, folder / "Tree")
    rows = [
        (f"{FILES:,} files, as {name}", f"{each:.3g}", f"{each / seconds['the folder']:.1f} times the folder")
        for name, each in seconds.items()
    ]
    for suffix, counts in _shard_counts().items():
        for count in counts:
            each = in_a_process(open_shards, folder / suffix / str(count))["seconds"]
            name = f"{count:,} .{suffix} shards, with {OPEN_FILES:,} open files at most"
            rows.append((name, f"{each:.3g}", f"{each / count * 1e3:.2f} ms for each"))
    return rows


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    """Each size runs once, whatever `rounds` is, since the larger ones take long."""
    table(("Opening", "Seconds", "Which is"), _opening_rows(folder))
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
    comparison.call(f"Opening {FILES:,} files", open_tree, folder / "Tree")
    comparison.call("Short passes", short_passes, folder / "IDX" / str(_SMALLEST))
