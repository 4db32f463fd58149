"""The photos, and what every contender is to make of them."""

import io
import os
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

PHOTOS = Path(os.environ.get("BENCHMARK_PHOTOS") or Path(__file__).resolve().parents[4] / "shared" / "data" / "photos")
COUNT, BATCH, SIDE = 2048, 64, 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SCALE, BIAS = np.float32([1 / (255 * std) for std in STD]), np.float32(-np.divide(MEAN, STD))
AREA, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)


def originals() -> list[Path]:
    return sorted(path for path in PHOTOS.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))


def encoded(image: Any, kind: str, **options: Any) -> bytes:
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def opened(path: Path) -> Any:
    from PIL import Image

    with Image.open(path) as image:
        return image.convert("RGB")


def prepare(folder: Path, count: int = COUNT, content: Callable[[Path], bytes] = Path.read_bytes) -> None:
    """Copies of real photos, in a folder for each class: how fast a JPEG decodes depends on what it shows."""
    contents = [(original, content(original)) for original in originals()[:count]]
    for number, (original, data) in enumerate(islice(cycle(contents), count)):
        copy = folder / "photos" / original.parent.name / f"{number:04}.jpg"
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data)


def is_prepared(folder: Path) -> bool:
    """Says why, if not."""
    if not (found := (folder / "photos").exists()):
        print(f"Left out, since it needs JPEG files in subfolders of {PHOTOS}, or of $BENCHMARK_PHOTOS.")
    return found


def labelled_files(folder: Path) -> list[tuple[str, int]]:
    classes = sorted((folder / "photos").iterdir())
    return [(str(file), label) for label, each in enumerate(classes) for file in sorted(each.iterdir())]
