"""Finds fields that look like masks, which transforms would leave behind."""

from collections.abc import Iterable

from imfeed.data import Dataset
from imfeed.data.field import Field
from imfeed.engine.chains import Chain
from imfeed.engine.plan.units import Units
from imfeed.engine.planning import ImageForm, moves_pixels

_SMALLEST_SCALED_MASK = 16  # a smaller matrix has the images' proportions by chance


def is_left_behind(field: Field, dataset: Dataset, chains: Iterable[Chain]) -> bool:
    """Whether a field's rows have the images' size or proportions, and the transforms move the images."""
    if field.kind != "value" or len(shape := field.empty.shape[1:]) not in (2, 3):
        return False
    height, width = dataset._reader.sizes(dataset._ids[:1])[0].tolist()
    form = ImageForm(height, width, dataset._reader.channels)
    units = Units.of(dataset._reader.bit_depth)
    return lies_on_image(shape, height, width) and any(moves_pixels(chain, form, units) for chain in chains)


def lies_on_image(shape: tuple[int, ...], height: int, width: int) -> bool:
    """Whether an array has an image's size or proportions, with or without channels."""

    def fits(rows: int, columns: int) -> bool:
        in_proportion = abs(rows * width - columns * height) < max(height, width, rows, columns)
        return (rows, columns) == (height, width) or (in_proportion and min(rows, columns) >= _SMALLEST_SCALED_MASK)

    return len(shape) in (2, 3) and (fits(*shape[:2]) or fits(*shape[-2:]))
