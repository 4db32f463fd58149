"""The forms that torchvision accepts for sizes, padding and per-channel values."""

import math
from collections.abc import Callable
from typing import Any

from imfeed.core.arguments import as_tuple, one_of, real_number, whole_number
from imfeed.engine.plan.builder import MAX_SIDE
from imfeed.engine.transform import Unabridged

PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
_LARGEST = 1e9  # pixels are worked on in float32, which must hold the product of a few parameters


def pixel_count(name: str, value: Any, minimum: int = 0) -> int:
    count = whole_number(name, value, minimum)
    if count > MAX_SIDE:
        raise ValueError(f"{name} must be at most {MAX_SIDE}, but is {count}.")
    return count


def size_pair(name: str, value: Any) -> tuple[int, int]:
    sides = [pixel_count(name, side, 1) for side in as_tuple(value)]
    if len(sides) not in (1, 2):
        raise ValueError(f"{name} must be one number or (height, width), but is {value!r}.")
    return sides[0], sides[-1]


def four_sides(name: str, value: Any) -> tuple[int, ...]:
    sides = tuple(pixel_count(name, side, -MAX_SIDE) for side in as_tuple(value))
    if len(sides) not in (1, 2, 4):
        raise ValueError(
            f"{name} must be one number, (left and right, top and bottom) or (left, top, right, bottom), "
            f"but is {value!r}."
        )
    return sides * (4 // len(sides))


def bounded_number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    number = real_number(name, value, least, most)
    if abs(number) > _LARGEST:
        raise ValueError(f"{name} must be no farther than {_LARGEST:g} from 0, but is {number:g}.")
    return number


def divisor(name: str, value: Any) -> float:
    number = bounded_number(name, value)
    if number < 1 / _LARGEST:
        raise ValueError(f"{name} must be above 0, by at least {1 / _LARGEST:g}, but is {number:g}.")
    return number


def channel_values(name: str, value: Any) -> tuple[float, ...]:
    values = tuple(bounded_number(name, item) for item in as_tuple(value))
    if not values:
        raise ValueError(f"{name} is empty. Give one number, or one for each channel.")
    return values


def positive_range(name: str, value: Any) -> Unabridged:
    ends = channel_values(name, value)
    if len(ends) != 2 or not 0 < ends[0] <= ends[1]:
        raise ValueError(f"{name} must be (low, high) with 0 < low <= high, but is {value!r}.")
    return Unabridged(divisor(name, end) for end in ends)


def span(name: str, value: Any, centre: float, least: float = -math.inf, most: float = math.inf) -> Unabridged:
    """A range to draw from: (low, high), or one number for that much to either side of the centre."""
    ends = channel_values(name, value)
    if len(ends) == 1:
        ends = max(centre - real_number(name, ends[0], 0, most - centre), least), centre + ends[0]
    if len(ends) != 2 or not least <= ends[0] <= ends[1] <= most:
        limits = f"{least:g} <= " * (least > -math.inf) + "low <= high" + f" <= {most:g}" * (most < math.inf)
        raise ValueError(f"{name} must be one number, or (low, high) with {limits}, but is {value!r}.")
    return Unabridged(ends)


def pair(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> Unabridged:
    both = Unabridged(bounded_number(name, item, least, most) for item in as_tuple(value))
    if len(both) != 2:
        raise ValueError(f"{name} must be two numbers, but is {value!r}.")
    return both


def optional(check: Callable[..., Any]) -> Callable[..., Any]:
    return lambda name, value, *limits: None if value is None else check(name, value, *limits)


def interpolation_name(name: str, value: Any, choices: tuple[str, ...]) -> str:
    """Takes torchvision's InterpolationMode and Pillow's constants as well as names."""
    plain = getattr(value, "value", value)
    text = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}.get(plain, plain) if type(plain) is int else plain
    return one_of(name, text.lower().removesuffix("-exact") if isinstance(text, str) else value, choices)
