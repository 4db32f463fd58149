"""Opening a COCO file of 118,000 images and 860,000 objects, for the first time and again."""

import contextlib
import io
import json
import os
import shutil
import statistics
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.contender import peak_megabytes
from benchmarks.harness import compare, in_a_process, table, temporary_home

IMAGES, OBJECTS, CLASSES, HEIGHT, WIDTH = 118_000, 860_000, 80, 480, 640
FILE = "annotations/instances_train2017.json"
_LINKS_TO_A_FILE, _OUTLINES, _MOST_ROUNDS = 10_000, 2000, 3


def _outline(rng: np.random.Generator) -> str:
    """The keys of an annotation that give its shape. As in COCO, polygons have about 30 points, and 1% are crowds."""
    count, radius = 4 + int(rng.exponential(27)), rng.uniform(5, 100)
    angles = np.sort(rng.uniform(0, 2 * np.pi, count))
    points = radius * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.uniform(100, (WIDTH - 100, HEIGHT - 100))
    box = np.append(points.min(axis=0), np.ptp(points, axis=0)).round(2).tolist()
    shape: object = [points.round(2).ravel().tolist()]
    if is_crowd := rng.random() < 0.01:
        ends = np.sort(rng.choice(HEIGHT * WIDTH, 600, replace=False))
        shape = {"counts": np.diff(ends, prepend=0, append=HEIGHT * WIDTH).tolist(), "size": [HEIGHT, WIDTH]}
    entry = {"segmentation": shape, "area": np.pi * radius**2, "iscrowd": int(is_crowd), "bbox": box}
    return json.dumps(entry, separators=(",", ": "))[1:-1]


def prepare(folder: Path) -> None:
    from PIL import Image

    rng = np.random.default_rng(0)
    (folder / "train2017").mkdir()
    (folder / "annotations").mkdir()
    ids, images = rng.choice(5 * IMAGES, IMAGES, replace=False), []
    for number, id in enumerate(ids.tolist()):
        path = folder / "train2017" / f"{id:012}.jpg"
        if number % _LINKS_TO_A_FILE == 0:
            Image.new("RGB", (WIDTH, HEIGHT), "teal").save(original := path)
        else:
            os.link(original, path)
        url = f"http://images.cocodataset.org/train2017/{path.name}"
        about = {"license": 1, "coco_url": url, "date_captured": "2013-11-14 11:18:45", "flickr_url": url}
        images.append({"id": id, "file_name": path.name, "height": HEIGHT, "width": WIDTH, **about})
    categories = [{"id": id + id // 8, "name": f"class {id}"} for id in range(1, CLASSES + 1)]
    outlines = [_outline(rng) for _ in range(_OUTLINES)]
    owners, classes = rng.choice(ids, OBJECTS), np.sort(rng.choice([each["id"] for each in categories], OBJECTS))
    with (folder / FILE).open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "annotations": [')
        for id, (owner, category) in enumerate(zip(owners.tolist(), classes.tolist(), strict=True)):
            rest = f'"image_id": {owner},"category_id": {category},"id": {id + 1}'
            file.write(f"{',' * bool(id)}{{{outlines[id % _OUTLINES]},{rest}}}")
        file.write(f'], "categories": {json.dumps(categories)}}}')


def by_pycocotools(folder: Path) -> tuple[float, float]:
    """Seconds and peak MB. Neither side's time includes importing its library."""
    from pycocotools.coco import COCO

    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(folder / FILE)
    seconds = time.perf_counter() - started
    if len(coco.anns) != OBJECTS:
        raise RuntimeError(f"pycocotools found {len(coco.anns)} objects.")
    return seconds, peak_megabytes()


def by_imfeed(source: Path) -> tuple[float, float]:
    """This includes listing the images, and matching them with the file's."""
    import imfeed

    load, started = imfeed.load, time.perf_counter()
    data = load(source, "train")
    classes, seconds = data.fields["objects"].classes, time.perf_counter() - started
    megabytes = peak_megabytes()
    if (len(data), len(classes)) != (IMAGES, CLASSES) or not sum(
        len(data.sample(at)["objects"]["boxes"]) for at in (0, 1)
    ):
        raise RuntimeError(f"{source} gave {len(data)} images of {len(classes)} classes, or no boxes.")
    return seconds, megabytes


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    runs: dict[str, list[list[float]]] = {}
    for _ in range(min(rounds, _MOST_ROUNDS)):
        shutil.rmtree(Path(os.environ["IMFEED_HOME"], "cache"), ignore_errors=True)
        turns = [("pycocotools", by_pycocotools, folder)] * bool(find_spec("pycocotools"))
        turns += [("imfeed, first", by_imfeed, folder), ("imfeed, again", by_imfeed, folder)]
        for name, function, source in [*turns, ("imfeed, again by the file's name", by_imfeed, folder / FILE)]:
            runs.setdefault(name, []).append(in_a_process(function, source))
    seconds, megabytes = (
        {name: statistics.median(run[at] for run in own) for name, own in runs.items()} for at in (0, 1)
    )
    table(
        (f"Opening {(folder / FILE).stat().st_size / 1e6:,.0f} MB of JSON", "Seconds", "Peak MB"),
        [(name, f"{seconds[name]:.2f}", f"{megabytes[name]:,.0f}") for name in runs],
    )
    times, peaks = (
        {f"{name} ({unit})": each for name, each in own.items()} for unit, own in (("s", seconds), ("MB", megabytes))
    )
    compare(times, "pycocotools (s)", "imfeed, first (s)", at_least=1)
    for name in list(runs)[-2:]:
        compare(times, "pycocotools (s)", f"{name} (s)", at_least=10)
        compare(peaks, "pycocotools (MB)", f"{name} (MB)", at_least=10)
