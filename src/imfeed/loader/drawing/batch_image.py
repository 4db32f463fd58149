"""The image of `Loader.show`."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from PIL import Image

from imfeed.core.ndarrays import shape_text
from imfeed.engine.transform import Transforms
from imfeed.loader.batches import BatchMaker
from imfeed.loader.drawing.captions import caption_of
from imfeed.loader.drawing.grid import Tile, draw_grid
from imfeed.loader.drawing.overlays import Painter
from imfeed.loader.drawing.tiles import band_note, unformatted, viewable

_MOST_SAMPLES = 64


def arguments_for_drawing(maker: BatchMaker, transforms: Transforms) -> dict[str, Any]:
    """Changes that keep a loader's samples and pixels, and deliver them to NumPy with the fields for the captions."""
    chosen, available = maker.collator.names, maker.dataset._sample_fields
    names = [name for name in chosen if name != "label" or name in available]
    if not available.keys() & names:
        names += [name for name in ("caption", "path") if name in available][:1]
    return {
        "fields": {name: name for name in ("image", *names)},
        "transforms": unformatted(transforms),
        "to": "numpy",
        "dtype": "uint8" if maker.dtype == "uint8" else "float32",
        "layout": "NHWC",
        "device": None,
        "pin_memory": False,
    }


def draw_batch(maker: BatchMaker, batch: Mapping[str, Any], title: str, bands: Any) -> Image.Image:
    """`maker` made the batch, with `arguments_for_drawing`."""
    views = batch["image"] if maker.collator.has_views else [batch["image"]]
    count = len(views[0])
    painter = Painter({name: field for name, field in maker.dataset._fields.spatial.items() if name in batch})
    rows = viewable(maker, [batch], min(count, _MOST_SAMPLES), painter, bands)
    tiles = [Tile(_caption(maker, batch, index), row) for index, row in enumerate(rows)]
    shapes = dict.fromkeys(shape_text(image.shape) for view in views for image in view[: len(tiles)])
    sizes = " and ".join(shapes) if len(shapes) <= len(views) else f"{len(shapes)} sizes"
    subtitle = f"{band_note(maker, bands)}{len(tiles)} of the batch's {count:,} samples, at {sizes}"
    return draw_grid(title, subtitle, tiles, painter.legend.drawn())


def _caption(maker: BatchMaker, batch: Mapping[str, Any], index: int) -> str:
    """The label comes first. Other fields are named, unless they are text."""
    fields, parts = maker.dataset._sample_fields, []
    for name in sorted(filter(fields.__contains__, batch), key=lambda name: name != "label"):
        field = fields[name]
        text = caption_of(field.kind, batch[name][index], field.classes)
        text = PurePath(text).name if name == "path" else text
        parts.append(text if name == "label" or field.kind == "text" else f"{name}: {text}")
    if "id" in batch:
        parts.append(f"#{batch['id'][index]}")
    if "mask" in batch and not batch["mask"][index]:
        parts.insert(0, "(masked)")
    return "; ".join(filter(None, parts))
