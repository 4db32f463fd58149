"""timm's RandAugment, AutoAugment, 3-Augment and AugMix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array, Flags, Integers
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Step
from imfeed.runtime.draws import Draws
from imfeed.runtime.kernels import operations as op
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.fills import Fill, checked_fill
from imfeed.transforms.parameters import interpolation_name
from imfeed.transforms.timm_configs import TimmPolicy, policy_of
from imfeed.transforms.timm_operations import BLUR_REACH, NUMBERS, step_of
from imfeed.transforms.warps import warp

_PILLOWS_WARPS = {"nearest": op.WARP_NEAREST, "bilinear": op.WARP_HARD_BILINEAR, "bicubic": op.WARP_BICUBIC}
_DEEPEST_CHAIN = 3


@dataclass(frozen=True, repr=False)
class TimmAugment(RandomTransform):
    """Apply a policy that is written as for timm's `auto_augment`, with timm's operations.

    Args:
        config: Such as `rand-m9-mstd0.5-inc1`, `original-mstd0.5`, `v0`, `3a` or `augmix-m5-w4-d2`. In `rand`, an
            `mstd` above 100 makes the magnitude uniform up to `m`, and `t3a`, `t3aw` and `tweights` choose other sets
            of operations. In `augmix`, `a` is the alpha of the shares. Without `d` a version has 1 to 3 operations,
            and without `mstd` its magnitudes are uniform up to `m`.
        interpolation: `nearest`, `bilinear`, `bicubic`, or `random` to draw one of the last two at each use.
        fill: The colour beyond the image, on 0..255. timm's `create_transform` takes the mean colour.
    """

    config: str | TimmPolicy
    interpolation: Any = "random"
    fill: Fill = 128

    def __post_init__(self) -> None:
        policy_of("TimmAugment's config", self.config)
        self._check("interpolation", interpolation_name, (*_PILLOWS_WARPS, "random"))
        self._check("fill", checked_fill)

    @cached_property
    def _policy(self) -> TimmPolicy:
        return policy_of("", self.config)

    @cached_property
    def _table(self) -> Array:
        """Groups × their operations × the numbers of a PolicyOperation."""
        return np.array([[(NUMBERS[each.name], *each[1:]) for each in group] for group in self._policy.groups])

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.require_few_levels()
        if self._policy.mixture is None:
            self._plan_chain(plan, draws)
            return
        if plan.geometry is not None:
            plan.geometry.without_matrix = plan.name
            for name in plan.geometry.targets.fields:
                raise ValueError(
                    f"{self!r} mixes images that were moved apart, which the field {name!r} cannot follow."
                )
        width, alpha = self._policy.mixture
        share = draws.symmetric_beta(0, alpha)
        plan.in_place(Step(op.MIX_START, 1 - share[:, np.newaxis]))
        for number, weights in enumerate(draws.symmetric_dirichlet(1, alpha, width) * share, 1):
            self._plan_chain(plan, draws.of_part(number))
            plan.in_place(Step(op.MIX_END if number == width else op.MIX_ADD, weights[:, np.newaxis]))

    def _plan_chain(self, plan: PlanBuilder, draws: Draws) -> None:
        policy = self._policy
        depth = 1 + draws.below(0, _DEEPEST_CHAIN) if policy.layers is None else np.full(len(draws), policy.layers)
        for layer, groups in enumerate(self._groups(draws, _DEEPEST_CHAIN if policy.layers is None else policy.layers)):
            for place, operations in enumerate(self._table[groups].transpose(1, 2, 0)):
                self._plan_operation(plan, draws.of_part(layer).of_part(place), operations, layer < depth)

    def _groups(self, draws: Draws, layers: int) -> Integers:
        """A row for each layer."""
        count, weights = len(self._table), self._policy.weights
        if weights is None:
            return (draws.uniforms(1, layers) * count).astype(np.int64)
        # The first to finish of exponential clocks are a weighted draw without replacement.
        with np.errstate(divide="ignore"):
            times = -np.log1p(-draws.uniforms(1, count)) / np.array(weights)[:, np.newaxis]
        return np.argsort(times, axis=0, kind="stable")[:layers]

    def _plan_operation(self, plan: PlanBuilder, draws: Draws, operations: Array, where: Flags) -> None:
        number, probability, magnitude, noise, highest, shift = operations
        applied, chance, evenly, cubic = draws.uniforms(0, 4)
        noisy = np.where(np.isinf(noise), magnitude * evenly, magnitude + np.minimum(noise, 1e9) * draws.normal(1))
        kernels, rows = step_of(plan, number.astype(np.int64), np.clip(noisy, 0, highest), shift, chance)
        warps = _PILLOWS_WARPS.get(self.interpolation) or np.where(cubic < 0.5, op.WARP_BICUBIC, op.WARP_HARD_BILINEAR)
        kernels = np.where(kernels == op.WARP_NEAREST, warps, kernels)
        warp(plan, np.where(where & (applied < probability), kernels, op.NOTHING), rows, self.fill, BLUR_REACH)
