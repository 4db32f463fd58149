"""Transforms that blend each sample with a partner: the one before it in the global batch, cyclically."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from imfeed.core.arguments import real_number, whole_number
from imfeed.core.ndarrays import Array
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Blend
from imfeed.runtime.draws import Draws, Keys
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.containers import RandomApply
from imfeed.transforms.parameters import divisor, optional


@dataclass(frozen=True, repr=False)
class Mixing(RandomTransform):
    alpha: float = 1.0
    num_classes: int | None = None
    label_smoothing: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        self._check("alpha", divisor)
        self._check("num_classes", optional(whole_number), 1)
        self._check("label_smoothing", real_number, 0, 1)

    @abstractmethod
    def _blend(self, share: Array, draws: Draws, height: int, width: int) -> Blend: ...

    def _mixings(self) -> list[Any]:
        return [self]

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        raise ValueError(
            f"{type(self).__name__} needs labels and a whole batch. Put it at the end of a Loader's transforms, alone "
            "or in a RandomChoice or RandomApply that holds only MixUp and CutMix."
        )


@dataclass(frozen=True, repr=False)
class MixUp(Mixing):
    """Average each image with its partner, keeping a share of its own that is drawn from Beta(alpha, alpha).

    Labels become float32 rows of `num_classes` shares. By default that is the data set's number of classes.
    `label_smoothing` spreads that share of each row evenly over the classes, also where a container leaves it unmixed.
    It draws tags towards a half.
    """

    def _blend(self, share: Array, draws: Draws, height: int, width: int) -> Blend:
        return Blend(share, np.zeros((len(share), 4), np.int64), share)


@dataclass(frozen=True, repr=False)
class CutMix(Mixing):
    """Paste a rectangle of the partner into each image. Labels are as in `MixUp`, in proportion to the areas."""

    def _blend(self, share: Array, draws: Draws, height: int, width: int) -> Blend:
        sides = np.array([height, width])
        centres = np.stack([draws.below(0, height), draws.below(1, width)], axis=1)
        halves = (0.5 * np.sqrt(1 - share)[:, np.newaxis] * sides).astype(np.int64)
        starts, ends = np.maximum(centres - halves, 0), np.minimum(centres + halves, sides)
        return Blend(
            np.ones(len(share)), np.hstack([starts, ends]), 1 - (ends - starts).prod(axis=1) / (height * width)
        )


def blend_of(transform: Any, keys: Keys, height: int, width: int, place: str = "mix") -> Blend:
    """Draw the blend of each sample. `place` tells apart the members of a container."""
    draws = Draws(keys, f"{place}/{type(transform).__name__}", 0)
    if isinstance(transform, Mixing):
        return transform._blend(draws.symmetric_beta(2, transform.alpha), draws, height, width)
    blends = [blend_of(member, keys, height, width, f"{place}/{i}") for i, member in enumerate(transform.transforms)]
    if isinstance(transform, RandomApply):
        blends.insert(0, Blend(np.ones(len(keys)), np.zeros((len(keys), 4), np.int64), np.ones(len(keys))))
    chosen = transform._branches_taken(draws)
    return Blend(*(np.stack(parts)[chosen, np.arange(len(keys))] for parts in zip(*blends, strict=True)))
