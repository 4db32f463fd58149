"""From numbers of any type to one that deep pixels are kept in."""

from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.data.bit_depth import DEFAULT_WHITES
from imfeed.data.pixel_options import PixelOptions

_WIDENED = {"bool": "uint8", "int8": "int16"}


def native_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    """The type decides and never the values, so that all splits agree. Raises TypeError."""
    if stored.kind not in "buif" and "float" not in stored.name:
        raise TypeError(f"Pixels must be real numbers, but are {stored}.")
    return np.dtype(stored.name if stored.name in DEFAULT_WHITES else _WIDENED.get(stored.name, "float32"))


def as_dtype(values: Array, dtype: np.dtype[Any]) -> Array:
    """Floats are rounded to float32, and are infinite beyond its range. Any other change raises ValueError."""
    if values.dtype.kind == "b" and dtype == np.uint8:
        return np.where(values, np.uint8(255), np.uint8(0))
    with np.errstate(over="ignore", invalid="ignore"):
        result = values.astype(dtype, copy=False)
        if np.can_cast(values.dtype, dtype) or (values.dtype.kind not in "ui" and dtype.kind == "f"):
            return result
        changed = (result.astype(values.dtype) != values) | ((result < 0) != (values < 0))
    if changed.any():
        value = values[changed][0]
        fault = "missing" if np.isnan(value) else f"{value}, which {dtype} cannot hold exactly"
        raise ValueError(f"A pixel is {fault}. Save the pixels as floats, which are rounded to float32.")
    return result


def native_image(values: Array, options: PixelOptions) -> Array:
    """H×W×C values with the options applied. Raises ValueError or TypeError with the fault."""
    chosen = values if options.bands is None else values[..., list(options.bands_among(values.shape[-1]))]
    return PixelOptions(nan=options.nan).applied(as_dtype(chosen, native_dtype(values.dtype)))
