"""Many convex polygons at once, as K×V×2 arrays of x and y. A polygon with fewer corners repeats its last."""

import numpy as np

from imfeed.core.ndarrays import Array


def of_boxes(boxes: Array) -> Array:
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(np.float64)


def hulls(polygons: Array) -> Array:
    return np.hstack([polygons.min(axis=1), polygons.max(axis=1)])


def areas(polygons: Array) -> Array:
    x, y = (polygons[:, 1:] - polygons[:, :1]).transpose(2, 0, 1)
    doubled: Array = np.abs((x[:, :-1] * y[:, 1:] - x[:, 1:] * y[:, :-1]).sum(axis=1))
    return doubled / 2


def clipped(polygons: Array, ends: Array) -> Array:
    """The part of each between (0, 0) and its row of `ends` (Sutherland and Hodgman, 1974)."""
    for axis in range(2):
        polygons = _on_one_side(polygons, polygons[..., axis])
        polygons = _on_one_side(polygons, ends[:, axis, np.newaxis] - polygons[..., axis])
    inside: Array = np.clip(polygons, 0, ends[:, np.newaxis])  # rounding may leave a corner just outside
    return inside


def _on_one_side(polygons: Array, distances: Array) -> Array:
    """The part where the corners' signed distances from a line are not negative."""
    if (distances >= 0).all():
        return polygons
    following, next_distances = np.roll(polygons, -1, axis=1), np.roll(distances, -1, axis=1)
    crosses = distances * next_distances < 0
    share = distances / np.where(crosses, distances - next_distances, 1)
    crossings = polygons + (following - polygons) * share[..., np.newaxis]
    candidates = np.stack([polygons, crossings], axis=2).reshape(len(polygons), -1, 2)
    are_corners = np.stack([distances >= 0, crosses], axis=2).reshape(len(polygons), -1)
    counts = are_corners.sum(axis=1, keepdims=True)
    places = np.minimum(np.arange(max(int(counts.max()), 1)), np.maximum(counts - 1, 0))
    chosen = np.take_along_axis(np.argsort(~are_corners, axis=1, kind="stable"), places, axis=1)
    return np.take_along_axis(candidates, chosen[..., np.newaxis], axis=1)
