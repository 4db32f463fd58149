"""From numbers of any type to one that deep pixels are kept in.

The stored type alone decides which, so that the splits of a data set agree.
"""

from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array

_KEPT_AS = {"bool": "uint8", "uint8": "uint8", "uint16": "uint16", "int8": "int16", "int16": "int16"}
_LARGEST_MEASUREMENT = 3e38  # GDAL, ArcGIS and R mark missing data with about -3.4e38, which overflows in any sum


def is_measured(values: Array) -> Array:
    """False for NaN, infinity and the largest values of float32."""
    measured: Array = np.abs(values) < _LARGEST_MEASUREMENT
    return measured


def native_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    """The type decides and never the values, so that all splits agree. Raises TypeError."""
    if stored.kind not in "buif" and "float" not in stored.name:
        raise TypeError(f"Pixels must be real numbers, but are {stored}.")
    return np.dtype(_KEPT_AS.get(stored.name, "float32"))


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
