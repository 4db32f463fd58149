"""Operations that mix the three colours of a planar 8-bit image, in place."""

from typing import Any

import numpy as np

from imfeed.runtime.kernels.levels import clamped, level
from imfeed.runtime.kernels.memory import helper, uint8_at


@helper
def _luma(red: Any, green: Any, blue: Any) -> Any:
    """The grey that saturation and contrast blend with. It is rounded down, as in torchvision."""
    weighted = np.float32(red) * np.float32(0.2989) + np.float32(green) * np.float32(0.587)
    return np.int32(weighted + np.float32(blue) * np.float32(0.114))


@helper
def to_grey(image: int, area: int) -> None:
    red, green, blue = uint8_at(image), uint8_at(image + area), uint8_at(image + 2 * area)
    for at in range(area):
        red[at] = green[at] = blue[at] = (red[at] * 19595 + green[at] * 38470 + blue[at] * 7471 + 0x8000) >> 16


@helper
def exchange(image: int, area: int, first: int, second: int) -> None:
    one, other = uint8_at(image + first * area), uint8_at(image + second * area)
    for at in range(area * (first != second)):
        one[at], other[at] = other[at], one[at]


@helper
def mean_luma(image: int, area: int, colours: int) -> Any:
    red, green, blue = uint8_at(image), uint8_at(image + area), uint8_at(image + 2 * area)
    total = 0
    if colours == 1:
        for at in range(area):
            total += red[at]
    else:
        for at in range(area):
            total += _luma(red[at], green[at], blue[at])
    return np.float32(total / area)


@helper
def saturate(image: int, area: int, factor: Any) -> None:
    red, green, blue = uint8_at(image), uint8_at(image + area), uint8_at(image + 2 * area)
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
    red, green, blue = uint8_at(image), uint8_at(image + area), uint8_at(image + 2 * area)
    two, three, four, six = np.float32(2), np.float32(3), np.float32(4), np.float32(6)
    widening = np.float32(255.999 / 255)
    for at in range(area):
        r, g, b = np.float32(red[at]), np.float32(green[at]), np.float32(blue[at])
        high, low = np.float32(max(red[at], green[at], blue[at])), np.float32(min(red[at], green[at], blue[at]))
        chroma = high - low
        along = g - b if high == r else b - r + two * chroma if high == g else r - g + four * chroma
        hue = along / (chroma if chroma > np.float32(1) else np.float32(1)) + turn * six
        hue = hue + six if hue < np.float32(0) else hue - six if hue >= six else hue
        red[at] = np.int32((high - chroma * _share(hue, three)) * widening)
        green[at] = np.int32((low + chroma * _share(hue, two)) * widening)
        blue[at] = np.int32((low + chroma * _share(hue, four)) * widening)
