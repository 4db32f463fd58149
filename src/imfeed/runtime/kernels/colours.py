"""Operations that mix the three colours of a planar image, in place."""

from typing import Any

import numpy as np

from imfeed.runtime.kernels.levels import clamped, level
from imfeed.runtime.kernels.memory import helper
from imfeed.runtime.kernels.working_type import IS_FLOAT, VALUE_BYTES, value_at


@helper
def _planes(image: int, area: int) -> tuple[Any, Any, Any]:
    return value_at(image), value_at(image + area * VALUE_BYTES), value_at(image + 2 * area * VALUE_BYTES)


@helper
def _truncated(value: Any) -> Any:
    return value if IS_FLOAT else np.int32(value)


@helper
def _luma(red: Any, green: Any, blue: Any) -> Any:
    """The grey that saturation and contrast blend with. For 8 bits it is rounded down, as in torchvision."""
    weighted = np.float32(red) * np.float32(0.2989) + np.float32(green) * np.float32(0.587)
    return _truncated(weighted + np.float32(blue) * np.float32(0.114))


@helper
def to_grey(image: int, area: int) -> None:
    red, green, blue = _planes(image, area)
    for at in range(area):
        weighted = red[at] * 19595 + green[at] * 38470 + blue[at] * 7471
        red[at] = green[at] = blue[at] = weighted / 0x10000 if IS_FLOAT else (weighted + 0x8000) >> 16


@helper
def exchange(image: int, area: int, first: int, second: int) -> None:
    one, other = value_at(image + first * area * VALUE_BYTES), value_at(image + second * area * VALUE_BYTES)
    for at in range(area * (first != second)):
        one[at], other[at] = other[at], one[at]


@helper
def mean_luma(image: int, area: int, colours: int) -> Any:
    red, green, blue = _planes(image, area)
    total = 0.0 if IS_FLOAT else 0
    if colours == 1:
        for at in range(area):
            total += red[at]
    else:
        for at in range(area):
            total += _luma(red[at], green[at], blue[at])
    return np.float32(total / area)


@helper
def saturate(image: int, area: int, factor: Any) -> None:
    red, green, blue = _planes(image, area)
    for at in range(area):
        r, g, b = np.float32(red[at]), np.float32(green[at]), np.float32(blue[at])
        grey = np.float32(_luma(r, g, b)) * (np.float32(1) - factor)
        red[at], green[at], blue[at] = level(r * factor + grey), level(g * factor + grey), level(b * factor + grey)


@helper
def _share(hue: Any, peak: Any) -> Any:
    """1 within a sixth of the circle from the peak, and falling to 0 over the next."""
    return clamped(np.float32(2) - abs(hue - peak), np.float32(1))


@helper
def turn_hue(image: int, area: int, turn: Any) -> None:
    """The hue is measured in sixths of the colour circle."""
    red, green, blue = _planes(image, area)
    two, three, four, six = np.float32(2), np.float32(3), np.float32(4), np.float32(6)
    widening = np.float32(1 if IS_FLOAT else 255.999 / 255)
    for at in range(area):
        r, g, b = np.float32(red[at]), np.float32(green[at]), np.float32(blue[at])
        high, low = np.float32(max(red[at], green[at], blue[at])), np.float32(min(red[at], green[at], blue[at]))
        chroma = high - low
        along = g - b if high == r else b - r + two * chroma if high == g else r - g + four * chroma
        hue = along / (chroma if chroma > np.float32(0) else np.float32(1)) + turn * six
        hue = hue + six if hue < np.float32(0) else hue - six if hue >= six else hue
        red[at] = _truncated((high - chroma * _share(hue, three)) * widening)
        green[at] = _truncated((low + chroma * _share(hue, two)) * widening)
        blue[at] = _truncated((low + chroma * _share(hue, four)) * widening)
