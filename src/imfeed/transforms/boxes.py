"""Rectangles of a drawn area and aspect ratio."""

import math

import numpy as np

from imfeed.core.ndarrays import Flags, Integers
from imfeed.engine.plan.stages import Numbers
from imfeed.runtime.draws import Draws

_TRIES = 10
_FEW_SAMPLES = 256


def random_boxes(
    draws: Draws,
    wanted: Integers,
    image: tuple[Numbers, Numbers],
    scale: tuple[float, float],
    ratio: tuple[float, float],
    shortest: int = 0,
    margin: int = 0,
    parts: Numbers = 1,
) -> tuple[Integers, Integers, Flags]:
    """Draw up to ten boxes for each sample whose index is in `wanted`, and keep the first that fits.

    Sides are in the order of `image`, and `ratio` bounds the second over the first. A side fits if it is between
    `shortest` and the image's side minus `margin`. Returns the two sides, which are 0 where no box was found,
    and whether one was. Areas are divided by `parts`. Uses slots 2 and 3.
    """
    sides, found = np.zeros((2, len(draws)), np.int64), np.zeros(len(draws), bool)
    # Most samples need only their first try. For a few samples, another round costs more than the tries it saves.
    for tries in (1, 3, _TRIES) if len(wanted) > _FEW_SAMPLES else (_TRIES,):
        some = draws.of_samples(wanted)
        whole = [side if isinstance(side, int) else side[wanted] for side in image]
        area = some.uniforms(2, tries, *scale) * (whole[0] * whole[1])
        area /= parts if isinstance(parts, int) else parts[wanted]
        aspect = np.exp(some.uniforms(3, tries, math.log(ratio[0]), math.log(ratio[1])))
        first, second = np.rint(np.sqrt(area / aspect)), np.rint(np.sqrt(area * aspect))
        fitting = (np.minimum(first, second) >= shortest) & (first <= whole[0] - margin) & (second <= whole[1] - margin)
        chosen = (fitting.argmax(axis=0), np.arange(len(wanted))) if tries > 1 else 0
        fitted = found[wanted] = fitting[chosen]
        sides[0, wanted], sides[1, wanted] = (np.where(fitted, side[chosen], 0) for side in (first, second))
        wanted = wanted[~fitted]
    return sides[0], sides[1], found
