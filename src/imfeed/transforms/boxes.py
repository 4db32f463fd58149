"""Rectangles of a drawn area and aspect ratio."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array, Flags, Integers
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.runtime.draws import Draws

_TRIES = 10
_FEW_SAMPLES = 256

Fits = Callable[[Array, Array, Any, Any], Flags]
"""Whether each attempt fits. It takes the attempts' two sides, and then the image's height and width."""


def random_boxes(
    plan: PlanBuilder,
    draws: Draws,
    wanted: Integers,
    scale: tuple[float, float],
    ratio: tuple[float, float],
    fits: Fits,
) -> tuple[Integers, Integers, Flags]:
    """Draw up to ten boxes for each sample whose index is in `wanted`, and keep the first that fits.

    Returns the two sides, which are 0 where no box was found, and whether one was. `ratio` bounds the second side
    over the first. Uses slots 2 and 3.
    """
    sides, found = np.zeros((2, len(draws)), np.int64), np.zeros(len(draws), bool)
    # Most samples need only their first try. For a few samples, another round costs more than the tries it saves.
    for tries in (1, 3, _TRIES) if len(wanted) > _FEW_SAMPLES else (_TRIES,):
        some = draws.of_samples(wanted)
        height, width = (side if isinstance(side, int) else side[wanted] for side in (plan.height, plan.width))
        area = some.uniforms(2, tries, *scale) * (height * width)
        aspect = np.exp(some.uniforms(3, tries, math.log(ratio[0]), math.log(ratio[1])))
        first, second = np.rint(np.sqrt(area / aspect)), np.rint(np.sqrt(area * aspect))
        fitting = fits(first, second, height, width)
        chosen = (fitting.argmax(axis=0), np.arange(len(wanted))) if tries > 1 else 0
        fitted = found[wanted] = fitting[chosen]
        sides[0, wanted], sides[1, wanted] = (np.where(fitted, side[chosen], 0) for side in (first, second))
        wanted = wanted[~fitted]
    return sides[0], sides[1], found
