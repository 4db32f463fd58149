"""The image as seen from another point of view."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.arguments import real_number
from imfeed.core.ndarrays import Array
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.moves import TO_CONTINUOUS, TO_INDICES, size_rows
from imfeed.runtime.draws import Draws
from imfeed.runtime.kernels.operations import NOTHING
from imfeed.transforms.bases import WithProbability
from imfeed.transforms.fills import Fill
from imfeed.transforms.warps import WARPS, check_warp, warp

_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_NEARLY_ZERO = 1e-6


@dataclass(frozen=True, repr=False)
class RandomPerspective(WithProbability):
    """With probability `p`, move each corner inwards, by up to `distortion_scale` times half of each side.

    From about 2/3 on, the corners can be drawn so that the image would fold over. It then stays as it is.
    `interpolation` and `fill` are as for `RandomAffine`.
    """

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Any = "bilinear"
    fill: Fill = 0

    def __post_init__(self) -> None:
        self._check("distortion_scale", real_number, 0, 1)
        super().__post_init__()
        check_warp(self)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        sides = size_rows((plan.width, plan.height), len(draws))
        choices = (self.distortion_scale * (sides // 2)).astype(np.int64) + 1
        inwards = np.floor(draws.uniforms(1, 8).reshape(4, 2, -1).swapaxes(1, 2) * choices)
        corners = np.where(_CORNERS[:, np.newaxis], sides - 1 - inwards, inwards)
        with np.errstate(all="ignore"):  # where corners lie on one line
            forward = _from_unit_square(corners)
            forward[..., :2] /= sides[:, np.newaxis] - 1
            nearest_to_horizon = 1 + np.minimum(forward[:, 2, :2] * sides, 0).sum(axis=1)
            applies = self._applies(draws) & (nearest_to_horizon > _NEARLY_ZERO)
            applies &= np.linalg.det(forward) > _NEARLY_ZERO
        forward[~applies] = np.eye(3)
        backward = (TO_INDICES @ np.linalg.inv(forward) @ TO_CONTINUOUS).reshape(-1, 9)
        backward /= np.where(np.abs(backward[:, 8:]) < _NEARLY_ZERO, _NEARLY_ZERO, backward[:, 8:])
        parameters = np.hstack([backward[:, :6], sides[:, ::-1], backward[:, 6:8]])
        warp(plan, np.where(applies, WARPS[self.interpolation], NOTHING), parameters, self.fill)


def _from_unit_square(corners: Array) -> Array:
    """The matrices that take the unit square to these corners, clockwise from the top left (Heckbert, 1989)."""

    def cross(one: Array, other: Array) -> Any:
        return one[:, :1] * other[:, 1:] - one[:, 1:] * other[:, :1]

    first, second, third, fourth = corners
    skew, right, bottom = first - second + third - fourth, second - third, fourth - third
    g, h = cross(skew, bottom) / cross(right, bottom), cross(right, skew) / cross(right, bottom)
    columns = (second - first + g * second, g), (fourth - first + h * fourth, h), (first, np.ones_like(g))
    return np.stack([np.hstack(column) for column in columns], axis=2)
