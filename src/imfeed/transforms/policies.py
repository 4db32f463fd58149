"""Transforms that draw their operations from a fixed set: RandAugment, TrivialAugment and AutoAugment."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.arguments import one_of, real_number, whole_number
from imfeed.core.ndarrays import Array, Flags, Integers
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.fills import Fill
from imfeed.transforms.policy_tables import INDEX, OPERATIONS, POLICIES
from imfeed.transforms.warps import WARPS, check_warp, warp, warp_parameters

_DRAWN = len(OPERATIONS) - 1  # only AutoAugment inverts
_MOST_BINS = 1 << 20


class _Limits(NamedTuple):
    """What the operations do at the highest magnitude. Without a shift in pixels, it is 150/331 of the side."""

    shear: float
    shift: float | None
    degrees: float
    change: float
    lost_bits: int


_STANDARD, _WIDE = _Limits(0.3, None, 30, 0.9, 4), _Limits(0.99, 32, 135, 0.99, 6)


def _linspace_at(start: float, end: Any, level: Integers, bins: int) -> Array:
    """`torch.linspace(start, end, bins)[level]` with its float32 rounding, so that a threshold or a shift that is
    nearly a whole number falls on the same side as in torchvision."""
    step = ((np.float32(end) - np.float32(start)) / np.float32(bins - 1)).astype(np.float64)
    values = np.where(level < bins // 2, start + step * level, np.float32(end) - step * (bins - 1 - level))
    return values.astype(np.float32).astype(np.float64)


def _parameters(
    plan: PlanBuilder, index: Integers, level: Integers, sign: Integers, bins: int, limits: _Limits
) -> Array:
    height, width = plan.height, plan.width
    strength = sign * level / (bins - 1)
    angle = np.radians(limits.degrees * strength * (index == INDEX["Rotate"]))
    cos, sin = np.cos(angle), np.sin(angle)
    across, down = (limits.shear * strength * (index == INDEX[name]) for name in ("ShearX", "ShearY"))
    shift = [
        np.trunc(_linspace_at(0, limits.shift or 150 / 331 * side, level, bins)) * sign * (index == INDEX[name])
        for name, side in (("TranslateX", width), ("TranslateY", height))
    ]
    centre = [side / 2 * (index == INDEX["Rotate"]) for side in (width, height)]  # shears are about the corner
    rows = warp_parameters(plan, (cos, across - sin, down + sin, cos), centre, shift)
    # A warp reads the whole row. Any other operation reads its amount from the first column.
    rows[:, 0] = np.select(
        [index <= INDEX["Rotate"], index == INDEX["Posterize"], index == INDEX["Solarize"]],
        [
            cos,
            np.rint(8 - level / ((bins - 1) / limits.lost_bits)),
            plan.as_pixel_value(plan.white()) * _linspace_at(1, 0, level, bins),
        ],
        1 + limits.change * strength,
    )
    return rows


def _apply_operations(
    transform: Any, plan: PlanBuilder, index: Integers, level: Integers, negated: Flags, bins: int, limits: _Limits
) -> None:
    """Apply to each sample the operation with its index, at a magnitude on 0..bins-1."""
    plan.require_few_levels()
    cases = (len(OPERATIONS), bins, 2)
    if isinstance(plan.height, int) and isinstance(plan.width, int) and len(index) > math.prod(cases):
        # There are more samples than cases, so compute a table of all cases.
        indices, levels, negations = np.indices(cases).reshape(3, -1)
        table = _parameters(plan, indices, levels, 1 - 2 * negations, bins, limits)
        rows = table.take((index * bins + level) * 2 + negated, axis=0)
    else:
        rows = _parameters(plan, index, level, 1 - 2 * negated, bins, limits)
    kernels = np.array([WARPS[transform.interpolation] if kernel is None else kernel for kernel in OPERATIONS.values()])
    warp(plan, kernels[index], rows, transform.fill)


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
    fill: Fill = None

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
        for number in range(self.num_ops):
            index, negated = draws.below(2 * number, _DRAWN), draws.chance(2 * number + 1, 0.5)
            _apply_operations(
                self, plan, index, np.full_like(index, self.magnitude), negated, self.num_magnitude_bins, _STANDARD
            )


@dataclass(frozen=True, repr=False)
class TrivialAugmentWide(RandomTransform):
    """Apply one of fourteen operations, with a drawn magnitude and sign (Müller and Hutter, 2021).

    `interpolation` and `fill` are as for `RandAugment`.
    """

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Fill = None

    def __post_init__(self) -> None:
        self._check("num_magnitude_bins", _bins)
        check_warp(self)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        bins = self.num_magnitude_bins
        _apply_operations(self, plan, draws.below(0, _DRAWN), draws.below(2, bins), draws.chance(1, 0.5), bins, _WIDE)


@dataclass(frozen=True, repr=False)
class AutoAugment(RandomTransform):
    """Apply one of the 25 learned pairs of operations in a policy (Cubuk et al., 2018).

    `policy` is `imagenet`, `cifar10` or `svhn`, or torchvision's constant. `interpolation` and `fill` are as for
    `RandAugment`.
    """

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: Fill = None

    def __post_init__(self) -> None:
        self._check("policy", _policy_name)
        check_warp(self)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        pairs = POLICIES[self.policy]
        for number, (index, tenths, level) in enumerate(pairs[draws.below(0, len(pairs))].transpose(1, 2, 0)):
            applied, negated = draws.below(2 * number + 1, 10) < tenths, draws.chance(2 * number + 2, 0.5)
            _apply_operations(self, plan, index * applied, level, negated, 10, _STANDARD)


def _policy_name(name: str, value: Any) -> str:
    plain = getattr(value, "value", value)
    return one_of(name, plain.lower() if isinstance(plain, str) else value, tuple(POLICIES))
