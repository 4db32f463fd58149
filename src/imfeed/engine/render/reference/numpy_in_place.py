"""The operations of an InPlace stage in plain NumPy, on one H×W×C image.

Floats count on 0..1, and keep their precision. 8-bit pixels are worked on in float32, and rounded as torchvision does.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.engine.plan.stages import Step
from imfeed.engine.render.reference.numpy_spatial import blurred, smoothed, warped, warped_hard
from imfeed.runtime.kernels import operations as op


def with_steps_applied(image: Array, steps: Iterable[Step], colours: int) -> Array:
    """Each step has this image's operation and row of parameters."""
    original = total = image
    for step in steps:
        if step.operation not in (op.MIX_START, op.MIX_ADD, op.MIX_END):
            image = _with_step_applied(image, int(step.operation), step.parameters, step, colours)
            continue
        weighted = image * np.float32(step.parameters[0])
        original, total = (image, weighted) if step.operation == op.MIX_START else (original, total + weighted)
        image = _stored(total, image.dtype) if step.operation == op.MIX_END else original
    return image


def _stored(values: Array, dtype: Any) -> Array:
    return np.asarray(np.clip(values + 0.5, 0, 255) if dtype == np.uint8 else values, dtype)


def _with_step_applied(image: Array, operation: int, parameters: Array, step: Step, colours: int) -> Array:
    if operation == op.NOTHING or (
        operation in (op.GREY, op.SATURATION, op.HUE, op.SHUFFLE_COLOURS) and image.shape[2] == 1
    ):
        return image
    white = 255 if image.dtype == np.uint8 else 1
    values: Any = image.astype(np.float64 if image.dtype == np.float64 else np.float32)
    parameters = parameters.astype(values.dtype)
    if operation in _OF_COLOURS:
        values[..., :colours] = _OF_COLOURS[operation](values[..., :colours], parameters[0], white)
        return np.asarray(values, image.dtype)
    if operation == op.CLIP:
        values = np.clip(values, 0, 1)
    elif operation == op.STANDARDIZE:
        values = _standardized(values, (0, 1) if parameters[0] else None)
    elif operation == op.NOISE:
        values = values + _noise(values.shape, parameters, np.asarray(step.table))
    elif operation == op.BLUR:
        values = blurred(values, parameters, step.reach, "reflect")
    elif operation == op.BOX_BLUR:
        for _ in range(3):
            values = _stored(blurred(values, parameters, step.reach, "edge"), image.dtype).astype(values.dtype)
    elif operation == op.PERMUTE_COLOURS:
        for place, other in reversed(list(enumerate(map(int, parameters[:colours])))):
            values[..., [place, other]] = values[..., [other, place]]
    elif operation >= op.WARP_HARD_BILINEAR:
        values = warped_hard(values, parameters, step.fill, cubic=operation == op.WARP_BICUBIC)
    else:
        values = warped(values, parameters, step.fill, bilinear=operation == op.WARP_BILINEAR)
    return _stored(values, image.dtype)


def random_bits(seed: int, words: int) -> Array:
    """Words of the SplitMix64 sequence from the seed, each cut into four uint16."""
    values = np.arange(words, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ values >> np.uint64(shift)) * np.uint64(factor)
    return values.astype("<u8").view("<u2")


def _noise(shape: tuple[int, ...], parameters: Array, quantiles: Array) -> Any:
    (height, width, channels), (mean, sigma, high, low) = shape, parameters
    picks = random_bits(int(high) << 24 | int(low), -(-height * width * channels // 4))[: height * width * channels]
    return quantiles[picks].reshape(channels, height, width).transpose(1, 2, 0) * sigma + mean


def _standardized(values: Array, axes: tuple[int, int] | None) -> Any:
    centred = values - values.mean(axes, np.float64)
    deviation = np.where(np.ptp(values, axes) > 0, centred.std(axes), np.inf)
    return centred / deviation


def _grey(values: Array, _: Any, white: int) -> Any:
    grey = values @ (np.array([[19595], [38470], [7471]]) / 65536)
    return np.floor(grey + 0.5) if white == 255 else grey


def _luma(values: Array, white: int) -> Any:
    if values.shape[2] == 1:
        return values
    luma = values[..., :1] * 0.2989 + values[..., 1:2] * 0.587 + values[..., 2:] * 0.114
    return np.floor(luma) if white == 255 else luma


def _blend(values: Array, other: Any, factor: Any, white: int) -> Any:
    return np.clip(values * factor + other * (factor.dtype.type(1) - factor), 0, white)


def _contrast(values: Array, factor: Any, white: int) -> Any:
    greys = _luma(values, white) if values.shape[2] == 3 else values  # bands have no luma, so each has its own mean
    return _blend(values, greys.mean((0, 1), np.float64).astype(values.dtype), factor, white)


def _sharpness(values: Array, factor: Any, white: int) -> Any:
    if min(values.shape[:2]) > 2:
        smooth, inner = smoothed(values), values[1:-1, 1:-1]
        inner += ((np.rint(smooth) if white == 255 else smooth) - inner) * (factor.dtype.type(1) - factor)
    return np.clip(values, 0, white)


def _hue(values: Array, turn: Any, white: int) -> Any:
    (red, green, blue), high, low = values.transpose(2, 0, 1), values.max(axis=2), values.min(axis=2)
    chroma = high - low
    along = np.select([high == red, high == green], [green - blue, blue - red + 2 * chroma], red - green + 4 * chroma)
    sixths = (along / np.where(chroma > 0, chroma, 1) + turn * turn.dtype.type(6)) % 6
    cyan, green, blue = (chroma * np.clip(2 - np.abs(sixths - peak), 0, 1) for peak in (3, 2, 4))
    return np.stack([high - cyan, low + green, low + blue], axis=2) * (255.999 / 255 if white == 255 else 1)


def _shuffled(values: Array, number: Any, white: int) -> Any:
    order = [0, 1, 2]
    for place, other in zip((2, 1), divmod(int(number), 2), strict=True):
        order[place], order[other] = order[other], order[place]
    return values[..., order]


def _posterize(values: Array, bits: Any, white: int) -> Any:
    step = (256 if white == 255 else 1) / 2 ** int(bits)
    return np.clip(values // step, 0, 2 ** int(bits) - 1) * step


def _autocontrast(values: Array, _: Any, white: int) -> Any:
    low, spread = values.min(axis=(0, 1)), np.ptp(values, axis=(0, 1))
    return np.clip(np.where(spread > 0, (values - low) * white / np.where(spread > 0, spread, 1), values), 0, white)


def _equalize(values: Array, _: Any, white: int) -> Any:
    levels = np.clip(values if white == 255 else values * 255.999, 0, 255).astype(np.uint8)
    for plane in levels.transpose(2, 0, 1):
        counts = np.bincount(plane.ravel())
        if step := counts[:-1].sum() // 255:
            plane[:] = np.minimum((np.cumsum(counts) - counts + step // 2) // step, 255)[plane]
    return levels / (255 / white)


_OF_COLOURS: dict[int, Callable[[Array, Any, int], Any]] = {
    op.GREY: _grey,
    op.INVERT: lambda values, _, white: white - values,
    op.AUTOCONTRAST: _autocontrast,
    op.EQUALIZE: _equalize,
    op.BRIGHTNESS: lambda values, factor, white: np.clip(values * factor, 0, white),
    op.CONTRAST: _contrast,
    op.SATURATION: lambda values, factor, white: _blend(values, _luma(values, white), factor, white),
    op.SHARPNESS: _sharpness,
    op.HUE: _hue,
    op.SOLARIZE: lambda values, threshold, white: np.where(values >= threshold, white - values, values),
    op.SOLARIZE_ADD: lambda values, amount, white: np.clip(values + amount * (values < white / 2), 0, white),
    op.POSTERIZE: _posterize,
    op.SHUFFLE_COLOURS: _shuffled,
}
