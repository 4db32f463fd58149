"""What each of timm's operations does at a magnitude, as the steps of a plan."""

import math
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.runtime.kernels import operations as op
from imfeed.transforms.warps import warp_parameters

BLUR_REACH = 2  # of each of Pillow's three boxes, up to a radius of 2


class _Rule(NamedTuple):
    """The amount is `base + slope * magnitude / 10`, kept within `least` and `most`."""

    kernel: int
    base: float = 0
    slope: float = 0
    least: float = -math.inf
    most: float = math.inf
    is_signed: bool = False
    is_whole: bool = False


_ENHANCING = {"Color": op.SATURATION, "Contrast": op.CONTRAST, "Brightness": op.BRIGHTNESS, "Sharpness": op.SHARPNESS}
_RULES = {
    "AutoContrast": _Rule(op.AUTOCONTRAST),
    "Equalize": _Rule(op.EQUALIZE),
    "Invert": _Rule(op.INVERT),
    "Rotate": _Rule(op.WARP_NEAREST, slope=math.radians(30), is_signed=True),
    **dict.fromkeys(("ShearX", "ShearY"), _Rule(op.WARP_NEAREST, slope=0.3, is_signed=True)),
    **dict.fromkeys(("TranslateXRel", "TranslateYRel"), _Rule(op.WARP_NEAREST, slope=1, is_signed=True)),
    "Posterize": _Rule(op.POSTERIZE, 0, 4, most=8, is_whole=True),
    "PosterizeIncreasing": _Rule(op.POSTERIZE, 4, -4, least=0, is_whole=True),
    "PosterizeOriginal": _Rule(op.POSTERIZE, 4, 4, most=8, is_whole=True),
    "Solarize": _Rule(op.SOLARIZE, 0, 256, is_whole=True),
    "SolarizeIncreasing": _Rule(op.SOLARIZE, 256, -256, least=0, is_whole=True),
    "SolarizeAdd": _Rule(op.SOLARIZE_ADD, 0, 110, most=128, is_whole=True),
    **{name: _Rule(kernel, 0.1, 1.8) for name, kernel in _ENHANCING.items()},
    **{f"{name}Increasing": _Rule(kernel, 1, 0.9, least=0.1, is_signed=True) for name, kernel in _ENHANCING.items()},
    "Desaturate": _Rule(op.SATURATION, 0.5, -0.5, least=0),
    "GaussianBlur": _Rule(op.BOX_BLUR, 0.1, 1.9, most=2),
    "GaussianBlurRand": _Rule(op.BOX_BLUR, 0, 2, most=2),  # the far end of a range from 0.1
}
NUMBERS = {name: number for number, name in enumerate(_RULES)}
_TABLE = np.array(list(_RULES.values()), np.float64)


def step_of(
    plan: PlanBuilder, number: Integers, magnitude: Array, shift: Array, chance: Array
) -> tuple[Integers, Array]:
    """The kernels and the parameters. `chance` is uniform on 0..1, and picks the sign or the radius of a blur.

    A warp has WARP_NEAREST, whatever its interpolation is to be.
    """
    kernel, base, slope, least, most, is_signed, is_whole = _TABLE[number].T
    change = magnitude / 10 * slope * np.where(is_signed * chance >= 0.5, -1, 1)
    amount = np.clip(base + np.where(is_whole, np.trunc(change), change), least, most)
    amount = np.where(number == NUMBERS["GaussianBlurRand"], 0.1 + (amount - 0.1) * chance, amount)
    angle, across, down, right, lower = (
        amount * (number == NUMBERS[name]) for name in ("Rotate", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel")
    )
    cos, sin = np.cos(angle), np.sin(angle)
    centre = [side / 2 * (angle != 0) for side in (plan.width, plan.height)]  # shears are about the corner
    shifts = -right * shift * plan.width, -lower * shift * plan.height
    rows = warp_parameters(plan, (cos, across - sin, down + sin, cos), centre, shifts)
    # A warp reads the whole row, and a blur its weights. Any other operation reads its amount from the first column.
    in_levels, white = (kernel == op.SOLARIZE) | (kernel == op.SOLARIZE_ADD), plan.as_pixel_value(plan.white())
    rows[:, 0] = np.where(kernel == op.WARP_NEAREST, cos, np.where(in_levels, amount * white / 255, amount))
    blurs = kernel == op.BOX_BLUR
    rows[blurs, : 2 * BLUR_REACH + 2] = np.tile(_box_weights(amount[blurs, np.newaxis]), 2)
    return np.where((kernel == op.SOLARIZE) & (amount > 255), op.NOTHING, kernel).astype(np.int64), rows


def _box_weights(sigma: Array) -> Array:
    """A box with fractional ends, three of which have this deviation (Gwosdek et al., 2011), as in Pillow."""
    variance = sigma**2 / 3
    whole = np.floor((np.sqrt(12 * variance + 1) - 1) / 2)
    radius = whole + (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - (whole + 1) ** 2))
    weights: Array = np.clip(radius + 1 - np.arange(BLUR_REACH + 1), 0, 1) / (2 * radius + 1)
    return weights
