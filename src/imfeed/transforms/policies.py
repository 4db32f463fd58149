"""Transforms that draw their operations from a fixed menu: RandAugment, TrivialAugment and AutoAugment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.arguments import one_of, real_number, whole_number
from imfeed.core.ndarrays import Array, Flags, Integers
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.runtime.draws import Draws
from imfeed.runtime.kernels import operations as op
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.policy_tables import MENU, POLICIES
from imfeed.transforms.warps import WARPS, check_warp, warp, warp_parameters

_SHEAR_X, _SHEAR_Y, _SHIFT_X, _SHIFT_Y, _ROTATE = range(1, 6)
_POSTERIZE, _SOLARIZE = MENU.index("Posterize"), MENU.index("Solarize")
_DRAWN = len(MENU) - 1  # only AutoAugment inverts
_LEVELS = (op.BRIGHTNESS, op.SATURATION, op.CONTRAST, op.SHARPNESS, op.POSTERIZE, op.SOLARIZE)
_AFTER_WARPS = (*_LEVELS, op.AUTOCONTRAST, op.EQUALIZE, op.INVERT)
_MOST_BINS = 1 << 20


class _Strongest(NamedTuple):
    """What the operations do at the highest magnitude. Without a shift in pixels, it is 150/331 of the side."""

    shear: float
    shift: float | None
    degrees: float
    change: float
    lost_bits: int


_USUAL, _WIDE = _Strongest(0.3, None, 30, 0.9, 4), _Strongest(0.99, 32, 135, 0.99, 6)


def _between(start: float, end: Any, level: Integers, bins: int) -> Array:
    """Evenly spaced in float32, from the nearer end. Where a threshold or a shift falls on a whole number, this
    rounding decides for the same side as torchvision's."""
    step = ((np.float32(end) - np.float32(start)) / np.float32(bins - 1)).astype(np.float64)
    values = np.where(level < bins // 2, start + step * level, np.float32(end) - step * (bins - 1 - level))
    return values.astype(np.float32).astype(np.float64)


def _parameters(
    plan: PlanBuilder, item: Integers, level: Integers, sign: Integers, bins: int, most: _Strongest
) -> Array:
    height, width = plan.height, plan.width
    strength = sign * level / (bins - 1)
    angle = np.radians(most.degrees * strength * (item == _ROTATE))
    cos, sin = np.cos(angle), np.sin(angle)
    across, down = (most.shear * strength * (item == shear) for shear in (_SHEAR_X, _SHEAR_Y))
    shift = [
        np.trunc(_between(0, most.shift or 150 / 331 * side, level, bins)) * sign * (item == along)
        for along, side in ((_SHIFT_X, width), (_SHIFT_Y, height))
    ]
    centre = [side / 2 * (item == _ROTATE) for side in (width, height)]  # shears hold the corner
    rows = warp_parameters(plan, (cos, across - sin, down + sin, cos), centre, shift)
    rows[:, 0] = np.select(
        [item <= _ROTATE, item == _POSTERIZE, item == _SOLARIZE],
        [cos, np.rint(8 - level / ((bins - 1) / most.lost_bits)), plan.white() * _between(1, 0, level, bins)],
        1 + most.change * strength,
    )
    return rows


def _operate(
    transform: Any, plan: PlanBuilder, item: Integers, level: Integers, negated: Flags, bins: int, most: _Strongest
) -> None:
    """Give each sample one item of the menu, at a magnitude on 0..bins-1."""
    cases = (len(MENU), bins, 2)
    if isinstance(plan.height, int) and isinstance(plan.width, int) and len(item) > math.prod(cases):
        # Samples outnumber the cases, so each case is worked out only once.
        items, levels, negations = np.indices(cases).reshape(3, -1)
        table = _parameters(plan, items, levels, 1 - 2 * negations, bins, most)
        rows = table.take((item * bins + level) * 2 + negated, axis=0)
    else:
        rows = _parameters(plan, item, level, 1 - 2 * negated, bins, most)
    operation = np.array([op.NOTHING, *[WARPS[transform.interpolation]] * _ROTATE, *_AFTER_WARPS])[item]
    warp(plan, operation, rows, transform.fill)


def _bins(name: str, value: Any) -> int:
    return int(real_number(name, whole_number(name, value, 2), 2, _MOST_BINS))


@dataclass(frozen=True, repr=False)
class RandAugment(RandomTransform):
    """Apply `num_ops` operations, each drawn from fourteen, at one magnitude with a drawn sign (Cubuk et al., 2019).

    Args:
        magnitude: On 0..num_magnitude_bins - 1.
        interpolation: `nearest`, `bilinear` or `bicubic`, for the operations that move pixels.
        fill: The colour beyond the image, on 0..255. By default black.
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        self._check("num_ops", whole_number)
        self._check("magnitude", whole_number)
        self._check("num_magnitude_bins", _bins)
        check_warp(self)
        if self.magnitude >= self.num_magnitude_bins:
            raise ValueError(
                f"RandAugment's magnitude must be below num_magnitude_bins, {self.num_magnitude_bins}, "
                f"but is {self.magnitude}."
            )

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        for turn in range(self.num_ops):
            item, negated = draws.below(2 * turn, _DRAWN), draws.chance(2 * turn + 1, 0.5)
            _operate(self, plan, item, np.full_like(item, self.magnitude), negated, self.num_magnitude_bins, _USUAL)


@dataclass(frozen=True, repr=False)
class TrivialAugmentWide(RandomTransform):
    """Apply one of fourteen operations, with a drawn magnitude and sign (Müller and Hutter, 2021).

    `interpolation` and `fill` are as for `RandAugment`.
    """

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        self._check("num_magnitude_bins", _bins)
        check_warp(self)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        bins = self.num_magnitude_bins
        _operate(self, plan, draws.below(0, _DRAWN), draws.below(2, bins), draws.chance(1, 0.5), bins, _WIDE)


@dataclass(frozen=True, repr=False)
class AutoAugment(RandomTransform):
    """Apply one of the 25 learned pairs of operations in a policy (Cubuk et al., 2018).

    `policy` is `imagenet`, `cifar10` or `svhn`, or torchvision's constant. `interpolation` and `fill` are as for
    `RandAugment`.
    """

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        self._check("policy", _policy_name)
        check_warp(self)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        pairs = POLICIES[self.policy]
        for turn, (item, tenths, level) in enumerate(pairs[draws.below(0, len(pairs))].transpose(1, 2, 0)):
            applied, negated = draws.below(2 * turn + 1, 10) < tenths, draws.chance(2 * turn + 2, 0.5)
            _operate(self, plan, item * applied, level, negated, 10, _USUAL)


def _policy_name(name: str, value: Any) -> str:
    plain = getattr(value, "value", value)
    return one_of(name, plain.lower() if isinstance(plain, str) else value, tuple(POLICIES))
