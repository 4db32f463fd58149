"""Transforms of pixel values."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from imfeed.core.arguments import as_tuple, flag, real_number, whole_number
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Step
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.runtime.kernels import operations
from imfeed.transforms.bases import RandomTransform, WithProbability
from imfeed.transforms.parameters import channel_values, divisor, optional, span


@dataclass(frozen=True, repr=False)
class Normalize(Transform):
    """Map each channel to `(pixel * scale - mean) / std`, with pixels on 0..1: stored ÷ white.

    `mean` and `std` are one number, or one for each channel. Pass `scale=255` for values on 0..255.
    `Normalize(0.5, 0.5)` gives -1..1. `inplace` has no effect: the source is never written to.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    scale: float = 1
    inplace: bool = field(default=False, kw_only=True, repr=False, compare=False)

    _normalises = True

    def __post_init__(self) -> None:
        if isinstance(self.scale, bool):
            raise TypeError("Normalize's third argument is scale, not torchvision's inplace. Leave it out.")
        self._check("mean", channel_values)
        self._check("std", channel_values)
        self._check("scale", divisor)
        self._check("inplace", flag)
        mean, std = as_tuple(self.mean), as_tuple(self.std)
        if len(mean) != len(std) and 1 not in (len(mean), len(std)):
            raise ValueError(f"Normalize has {len(mean)} means but {len(std)} stds. Give one of each for each channel.")
        if min(std) <= 0:
            raise ValueError(
                f"Normalize's std must be above 0, but is {std}. A channel that never changes has std 0: give it 1."
            )
        divisor("Normalize's std", min(std))
        if self.scale == 255 and max(map(abs, mean)) < 1 and max(std) < 1:
            raise ValueError(f"Normalize has scale=255, but mean {mean} and std {std} are on 0..1. Leave out scale.")

    def _check_fits_8_bits(self) -> None:
        mean, std = as_tuple(self.mean), as_tuple(self.std)
        # A std somewhat above the scale is a real choice (2 gives -0.25..0.25); a mean beyond white is not.
        if max(map(abs, mean)) > self.scale or max(std) > 8 * self.scale:
            raise ValueError(
                f"Normalize has mean {mean} and std {std}, but pixels are on 0..{self.scale:g}. "
                "For values on 0..255, pass scale=255."
            )

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        if not plan.units.is_deep and plan.units.dtype:
            self._check_fits_8_bits()
        mean, std = np.broadcast_arrays(self.mean, self.std)
        plan.normalize(as_tuple(self.scale / std), as_tuple(-mean / std))


def fitted_normalize(mean: Sequence[float], std: Sequence[float]) -> Normalize:
    """From a data set's statistics. A channel that never changes is only shifted."""
    return Normalize(mean, [each or 1.0 for each in std])


@dataclass(frozen=True, repr=False)
class Grayscale(Transform):
    """Keep the luma, 0.299 R + 0.587 G + 0.114 B, in 1 or 3 equal channels. A fourth channel is dropped."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        self._check("num_output_channels", whole_number)
        if self.num_output_channels not in (1, 3):
            raise ValueError(f"Grayscale's num_output_channels must be 1 or 3, but is {self.num_output_channels}.")

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.require_colours()
        if plan.channels > 1:
            plan.in_place(Step(operations.GREY))
        plan.keep_channels(self.num_output_channels)


@dataclass(frozen=True, repr=False)
class RandomGrayscale(WithProbability):
    """Replace the colours by their luma, with probability `p`. The number of channels stays."""

    p: float = 0.1

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.require_colours()
        if plan.channels > 1:
            plan.in_place(Step(operations.GREY * self._applies(draws).astype(np.int64)))


@dataclass(frozen=True, repr=False)
class RandomChannelPermutation(RandomTransform):
    """Put the colours, or all the bands of deep pixels, in a uniformly drawn order."""

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        partners = np.floor(draws.uniforms(0, plan.channels).T * np.arange(1, plan.channels + 1))
        plan.in_place(Step(operations.PERMUTE_COLOURS, partners))


@dataclass(frozen=True, repr=False)
class ColorJitter(RandomTransform):
    """Change brightness, contrast, saturation and hue, each by a uniformly drawn amount, in a drawn order.

    Args:
        brightness: A range of factors, or one number `x` for (max(0, 1 - x), 1 + x).
        contrast: Likewise.
        saturation: Likewise.
        hue: A range of turns of the colour circle within -0.5..0.5, or one number `x` for (-x, x).
    """

    brightness: float | Sequence[float] | None = None
    contrast: float | Sequence[float] | None = None
    saturation: float | Sequence[float] | None = None
    hue: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            self._check(name, optional(span), 1, 0)
        self._check("hue", optional(span), 0, -0.5, 0.5)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.white()  # raises after Normalize
        spans = self.brightness, self.contrast, self.saturation, self.hue
        used = [slot for slot, neutral in enumerate((1, 1, 1, 0)) if spans[slot] not in (None, (neutral, neutral))]
        if max(used, default=0) > 1:
            plan.require_colours()
        codes = np.array([operations.BRIGHTNESS, operations.CONTRAST, operations.SATURATION, operations.HUE])[used]
        amounts = np.array([draws.uniform(slot, *as_tuple(spans[slot])) for slot in used])
        for chosen in np.argsort(draws.uniforms(4, 4)[used], axis=0, kind="stable"):
            plan.in_place(Step(codes[chosen], amounts[chosen, np.arange(len(draws)), np.newaxis]))


@dataclass(frozen=True, repr=False)
class RandomPhotometricDistort(RandomTransform):
    """SSD's colour changes: brightness, saturation, hue and a shuffle of the colours, each with probability `p`.

    Contrast, with the same probability, changes either before the saturation or after the hue. The ranges are as in
    `ColorJitter`.
    """

    brightness: float | Sequence[float] = (0.875, 1.125)
    contrast: float | Sequence[float] = (0.5, 1.5)
    saturation: float | Sequence[float] = (0.5, 1.5)
    hue: float | Sequence[float] = (-0.05, 0.05)
    p: float = 0.5

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation"):
            self._check(name, span, 1, 0)
        self._check("hue", span, 0, -0.5, 0.5)
        self._check("p", real_number, 0, 1)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.white()  # raises after Normalize
        plan.require_colours()
        spans = self.brightness, self.contrast, self.saturation, self.hue
        amounts = [*(draws.uniform(slot, *as_tuple(ends)) for slot, ends in enumerate(spans)), draws.below(4, 6) * 1.0]
        applies, is_early = draws.uniforms(5, 5) < self.p, draws.chance(6, 0.5)
        for operation, slot, where in (
            (operations.BRIGHTNESS, 0, True),
            (operations.CONTRAST, 1, is_early),
            (operations.SATURATION, 2, True),
            (operations.HUE, 3, True),
            (operations.CONTRAST, 1, ~is_early),
            (operations.SHUFFLE_COLOURS, 4, True),
        ):
            codes = np.where(applies[slot] & where, operation, operations.NOTHING)
            plan.in_place(Step(codes, amounts[slot][:, np.newaxis]))
