"""From arrays as people hold them to 8-bit N×H×W×C pixels, losing nothing in silence."""

from collections.abc import Iterable, Iterator

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.errors import warn
from imfeed.core.ndarrays import CHANNEL_COUNTS, Array, Bytes, spread
from imfeed.data.pixel_options import PixelOptions

_CHUNK_VALUES = 1 << 21
_LEVEL_TOLERANCE = 1e-3
_HALF_LEVEL_TOLERANCE = 0.13  # float16 and bfloat16 cannot hold k/255 more closely
_FEWEST_LEVELS = 16
_PROBES = 16

KEEP_THEM = 'To keep them as they are, pass bit_depth="native".'


def batch_layout(
    shape: tuple[int, ...], layout: str | None, *, channels_first: bool = False, any_channels: bool = False
) -> str:
    """The given layout, checked against the shape, or else the one that the shape implies."""
    if len(shape) not in (3, 4):
        hint = " Reshape flat rows first, as in images.reshape(-1, 28, 28)." if len(shape) == 2 else ""
        raise ValueError(f"The images have shape {shape}, but must be N×H×W, N×H×W×C or N×C×H×W.{hint}")
    if layout is not None:
        one_of("layout", layout, ("NHW", "NHWC", "NCHW"))
    if any_channels:
        _check_settled(shape, layout)
    if len(shape) == 3:
        layout = "NHW"
    elif layout is None:
        first = shape[3] not in CHANNEL_COUNTS or (channels_first and shape[1] in CHANNEL_COUNTS)
        layout = "NCHW" if first else "NHWC"
    is_usual = any_channels or layout == "NHW" or shape[layout.index("C")] in CHANNEL_COUNTS
    if len(layout) != len(shape) or not is_usual:
        raise ValueError(
            f"The images have shape {shape}, which is not {layout} with 1, 3 or 4 channels. "
            'Volumes are not supported. For other channel counts, open them with bit_depth="native" and layout=.'
        )
    if 0 in shape[1:]:
        raise ValueError(f"The images have shape {shape}, so they hold no pixels.")
    return layout


def _check_settled(shape: tuple[int, ...], layout: str | None) -> None:
    if layout and len(layout) != len(shape):
        remedy = "For grey images, leave out layout=." if len(shape) == 3 else 'Pass layout="NHWC" or "NCHW".'
        raise ValueError(f"The images have shape {shape}, which is not {layout}. {remedy}")
    if not layout and len(shape) == 4 and shape[1] not in CHANNEL_COUNTS and shape[3] not in CHANNEL_COUNTS:
        raise ValueError(
            f"The images have shape {shape}, which does not tell where the channels are. "
            f'Pass layout="NHWC" for {shape[3]} channels, or layout="NCHW" for {shape[1]}.'
        )


def image_batch(images: Array, layout: str | None, options: PixelOptions, *, quantize: bool, name: object) -> Array:
    """N×H×W×C pixels: 8-bit ones, or with `bit_depth="native"` a view of the values as they lie."""
    images = as_nhwc(images, batch_layout(images.shape, layout, any_channels=options.is_native))
    if options.is_native:
        return images
    levels = to_eight_bit(images, quantize=quantize)
    if quantize:
        doubt_contrast(name, (images[at] for at in spread(len(images), _PROBES)))
    return levels


def doubt_contrast(name: object, probes: Iterable[Array]) -> None:
    """Warn where rounding these floats to 8 bits leaves few levels."""
    ends = [float(end) for probe in probes if probe.dtype.kind == "f" for end in (probe.min(), probe.max())]
    low, high = min(ends, default=0), max(ends, default=0)
    if 0 < (high - low) * (255 if high < 2 else 1) < _FEWEST_LEVELS:
        warn(
            f"The pixels of {name} seem to run only from {low:g} to {high:g}, so quantize=True leaves fewer than "
            f'{_FEWEST_LEVELS} levels of them. To keep their contrast, pass bit_depth="native" in its place.'
        )


def as_nhwc(images: Array, layout: str) -> Array:
    return images[..., np.newaxis] if layout == "NHW" else images.transpose(0, 2, 3, 1) if layout == "NCHW" else images


def white_level(parts: Iterable[Array]) -> int:
    """The value that means white in these pixels: 1 or 255."""
    high, floating = 0.0, False
    for part in parts:
        if part.dtype.kind not in "buif" and "float" not in part.dtype.name:
            raise TypeError(
                f"Pixels must be numbers, but are {part.dtype}. For images of different sizes, use from_sequence."
            )
        if part.dtype == np.bool_:
            return 1
        floating = part.dtype.kind not in "ui"
        if not np.isfinite(part).all():
            raise ValueError('The pixels hold NaN or infinity. To replace those, pass bit_depth="native" and nan=.')
        high = max(high, float(part.max()))
    # A value a little above 1 is overshoot on 0..1, not a very dark image on 0..255.
    return 1 if floating and high < 2 else 255


def to_eight_bit(images: Array, *, quantize: bool, white: int | None = None) -> Bytes:
    if images.dtype == np.uint8:
        return images
    white = white or white_level(chunk for _, chunk in row_chunks(images))
    result = np.empty_like(images, np.uint8, subok=False)
    tolerance = _HALF_LEVEL_TOLERANCE if images.dtype.itemsize == 2 else _LEVEL_TOLERANCE
    for part, chunk in row_chunks(images):
        with np.errstate(over="ignore", invalid="ignore"):  # such values are refused next
            scaled = chunk.astype(np.float64 if chunk.dtype.itemsize > 4 else np.float32) * (255 // white)
            levels = np.rint(scaled)
        if not (levels.min() >= 0 and levels.max() <= 255):
            raise ValueError(
                f"The pixels run from {images.min():g} to {images.max():g}, but must be on 0..1 or 0..255. "
                f"Give them as they were before any normalisation, or scale and clip them first. {KEEP_THEM}"
            )
        if not quantize and np.abs(scaled - levels).max() > tolerance:
            raise ValueError(
                f"The pixels are {images.dtype} values on 0..{white} that are not exact 8-bit levels. "
                f"Pass quantize=True to round them. {KEEP_THEM}"
            )
        result[part] = levels
    return result


def row_chunks(images: Array) -> Iterator[tuple[slice, Array]]:
    step = max(1, _CHUNK_VALUES * len(images) // max(images.size, 1))
    for start in range(0, len(images), step):
        yield slice(start, start + step), images[start : start + step]
