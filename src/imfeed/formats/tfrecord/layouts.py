"""The shape of the pixels in each raw record: from the record, from the user, or from the file's name.

Channels follow from the byte count. Read natively, raw bytes without `dtype=` are uint8, which is refused where nothing
gives the channel count and a pixel has an even number of bytes. Lists of floats are float32, and so are lists of
integers without `dtype=`.
"""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.ndarrays import CHANNEL_COUNTS, Array, Flags, Integers, shape_text
from imfeed.formats.arrays.flat_rows import MOST_PROBED_VALUES, check_interleaved, square_advice
from imfeed.formats.format import errors_from
from imfeed.formats.options import MOST_CHANNELS, MOST_SIDE
from imfeed.formats.tfrecord.records import REMEDY, Records
from imfeed.runtime.kernels import codes

_NATIVE_BYTES = 'bit_depth="native" and dtype='
_NAMED_SHAPE = re.compile(r"(?<![\dx])(\d{1,6})x(\d{1,6})(?:x([134]))?(?![\dx])")


class Layouts(NamedTuple):
    rows: Integers
    """Height, width and the strides of row, column and channel, in values: a row for each record, or one for all."""
    channels: int
    fitting: Flags
    """Whether a record holds exactly the values that its row needs. The others must never be rendered."""


class Native(NamedTuple):
    """What is known of the pixels beforehand, for `bit_depth="native"`."""

    dtype: np.dtype[Any] | None
    """Of the values, where the user or a description says it."""
    shape: tuple[int, ...] | None
    """From a description, in the stored order of axes."""


def shape_in_name(path: Path) -> tuple[int, ...] | None:
    matches = _NAMED_SHAPE.findall(path.name)
    return tuple(int(side) for side in matches[-1] if side) if matches else None


def value_counts(records: Records) -> Integers:
    return records.image.counts if records.schema.holds_numbers else records.image.sizes


def layouts_of(
    records: Records, shape: tuple[int, ...] | None, channels: int | None, layout: str | None, native: Native | None
) -> Layouts:
    """Raises DataError for a valid record that does not fit, unless errors are skipped and others do."""
    counts, probes = value_counts(records), records.probes()
    allowed = np.arange(1, MOST_CHANNELS + 1) if native else np.array(CHANNEL_COUNTS)
    dtype = None if records.schema.holds_numbers or not native else native.dtype
    if dtype:
        counts = np.where(counts % dtype.itemsize, 0, counts // dtype.itemsize)
    stated, planar = _stated(records, int(probes[0]), native, layout, shape)
    planar = planar if layout is None else layout == "NCHW"
    assumed = [(*(shape or shape_in_name(path) or (0, 0)), channels or 0)[:3] for path in records.paths]
    has_own = (stated[:, :2] > 0).all(axis=1, keepdims=True)
    sides = np.where(has_own, stated, np.repeat(np.array(assumed, np.int64), records.counts, axis=0))
    heights, widths = sides[:, 0], sides[:, 1]
    inferred = sides[:, 2] == 0
    sides[:, 2] = np.where(inferred, counts // np.maximum(heights * widths, 1), sides[:, 2])
    fitting = records.has_image & (counts > 0) & (sides.prod(axis=1) == counts) & np.isin(sides[:, 2], allowed)
    first = int(probes[fitting[probes].argmax()])
    depth = int(sides[first, 2])

    def misfit(record: int) -> str:
        if native:
            return _native_misfit(int(value_counts(records)[record]), sides[record], dtype, records)
        cause = _misfit(int(counts[record]), sides[record], bool(inferred[record]), records.schema.holds_numbers)
        if records.has_image[record] and not counts[record] % 4 and _holds_floats(records, record):
            return f"{cause} But its bytes look like values wider than 8 bits, which need {_NATIVE_BYTES}."
        deep = 'bit_depth="native"' if records.schema.holds_numbers else _NATIVE_BYTES
        return f"{cause}{square_advice(int(counts[record]))} Deep pixels and other channel counts need {deep}."

    if not fitting[first]:
        raise records.error(first, misfit(first))
    own = tuple(sides[first].tolist())
    if (shape and shape != own[: len(shape)]) or (channels and channels != depth):
        asked = f"shape={shape}" if shape and shape != own[: len(shape)] else f"channels={channels}"
        raise records.error(first, f"its raw pixels are {shape_text(own)}, which is not {asked}. Leave that out.")
    if native and not (dtype or records.schema.holds_numbers) and inferred[first] and depth % 2 == 0:
        cause = f"it has {depth} bytes for each pixel, and nothing says what they are."
        raise records.error(first, f'{cause} Pass their type, as in dtype="uint16".')
    if not native and depth == 4 and inferred[first] and not shape and _holds_floats(records, first):
        cause = f"its bytes look like float32 values, which need {_NATIVE_BYTES}."
        raise records.error(first, f"{cause} If they are RGBA pixels, pass shape={own}.")
    if not (planar or layout or records.schema.encoding):
        _check_not_planar(records, probes[fitting[probes] & (sides[probes] == own).all(axis=1)], own, dtype)
    fitting &= sides[:, 2] == depth
    for record in () if records.skip_errors else map(int, np.flatnonzero(~fitting & ~records.damaged)):
        if records.are_valid(np.array([record]))[0]:
            cause = misfit(record)
            if sides[record].prod() == counts[record] and sides[record, 2] in allowed:
                cause = f"it has {sides[record, 2]} channels, and other records have {depth}. {REMEDY}"
            raise records.error(record, cause)
    sizes = np.where(fitting[:, np.newaxis], sides[:, :2], sides[first, :2])
    heights, widths = (sizes[:1] if (sizes == sizes[0]).all() else sizes).T
    ones = np.ones_like(widths)
    strides = (widths, ones, heights * widths) if planar else (widths * depth, ones * depth, ones)
    return Layouts(np.stack([heights, widths, *strides], axis=1), depth, fitting)


def _check_not_planar(records: Records, probes: Integers, shape: tuple[int, ...], dtype: np.dtype[Any] | None) -> None:
    rows: list[Array] = []
    for record in probes.tolist():
        with suppress(ValueError):  # a malformed record is reported when it is read
            if records.schema.holds_numbers:
                rows.append(records.numbers(record))
            else:
                rows.append(records.bytes_of(record, records.image).view(dtype or np.uint8))
        if len(rows) * math.prod(shape) > MOST_PROBED_VALUES:
            break
    with errors_from(records.paths[0]):
        check_interleaved(np.array(rows), shape)


def _stated(
    records: Records, first: int, native: Native | None, layout: str | None, shape: tuple[int, ...] | None
) -> tuple[Integers, bool]:
    """Each record's own height, width and channels, with 0 for what it does not say, and whether pixels are planar."""
    schema, sides, planar = records.schema, np.zeros((len(records), 3), np.int64), False
    described = native.shape if native else None
    if schema.shape or described:
        values = _integers(records, schema.shape) if schema.shape else np.tile(described or (), (len(records), 1))
        if values.shape[1] == 3 and not schema.encoding:
            own = tuple(values[first].tolist())
            if native and layout:
                planar = layout == "NCHW"
            elif own[0] in CHANNEL_COUNTS:
                planar = schema.image == "data" or own[2] not in CHANNEL_COUNTS  # `data` is ProGAN's key
            elif native and own[2] not in CHANNEL_COUNTS and own != shape:
                raise records.error(
                    first,
                    f"its shape is {own}, which does not tell where the channels are. "
                    f'Pass layout="NHWC" for {own[2]} channels, or layout="NCHW" for {own[0]}.',
                )
        sides[:, : values.shape[1]] = values[:, [1, 2, 0]] if planar else values
    else:
        for axis, key in enumerate(schema.sides):
            if key:
                sides[:, axis] = _integers(records, key)[:, 0]
    return sides.clip(0, (MOST_SIDE, MOST_SIDE, MOST_CHANNELS + 1)), planar


def _integers(records: Records, key: str) -> Integers:
    found = records.found(key)
    whole = (found.kinds == codes.INT64_LIST) & (found.counts == found.values.shape[1])
    return np.where(whole[:, np.newaxis], found.values, 0)


def _holds_floats(records: Records, record: int) -> bool:
    """Grey float32 pixels take as many bytes as RGBA."""
    if records.schema.holds_numbers:
        return False
    values = np.frombuffer(records.bytes_of(record, records.image).tobytes(), "<f4")
    with np.errstate(invalid="ignore"):
        return bool(values.any() and (abs(values) <= 255).all())


def _native_misfit(count: int, sides: Integers, dtype: np.dtype[Any] | None, records: Records) -> str:
    numbers = records.schema.holds_numbers
    if not sides[:2].all():
        return _misfit(count, sides, True, numbers)
    held = f"{count:,} {'numbers' if numbers else 'raw bytes'}"
    wanted = shape_text(tuple(sides[sides > 0])) + ("" if numbers else f" values of {dtype or 'uint8'}")
    options = "shape=(height, width, channels)" + ("" if numbers else ' and type, as in dtype="uint16"')
    return f"it holds {held}, and these do not fit {wanted}. Pass the right {options}."


def _misfit(count: int, sides: Integers, inferred: bool, numbers: bool) -> str:
    held = f"{count:,} {'numbers' if numbers else 'raw bytes'}"
    if not sides[:2].all():
        return (
            f"it holds {held}, and neither the record nor the file's name gives their shape. Pass shape=(height, "
            f"width, channels), or name the file like faces_64x64.tfrecords."
        )
    wanted = (
        f"{shape_text(tuple(sides[:2]))} with 1, 3 or 4 channels"
        if inferred
        else f"{shape_text(tuple(sides))}, which takes {int(sides.prod()):,}"
    )
    return f"it holds {held}, and these do not fit {wanted}. Pass the right shape=(height, width, channels)."
