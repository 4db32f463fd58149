"""Objects that the user gives as a dict for each sample."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array, to_numpy


def checked_objects(given: Any, like: Mapping[str, Array]) -> dict[str, Array]:
    """One sample's dict, with the dtypes and the shapes of rows that `like` has. Raises ValueError with the fault."""
    if not isinstance(given, Mapping):
        raise ValueError(f"must be a dict with boxes and labels, but is a {type(given).__name__}")
    if given.keys() != like.keys():
        raise ValueError(f"must have the keys {', '.join(like)}, but has {', '.join(map(str, given)) or 'none'}")
    checked: dict[str, Array] = {}
    for name, example in like.items():
        values, row = to_numpy(given[name]), example.shape[1:]
        if name == "masks" and values.ndim == 3:
            row = values.shape[1:]
        values = values if values.size else np.empty((0, *row), example.dtype)
        if values.dtype.kind not in "buif" or not values.ndim or values.shape[1:] != row:
            wanted = "×".join(map(str, ("K", *(("H", "W") if name == "masks" else row))))
            raise ValueError(
                f"must have {wanted} numbers as its {name}, but has {values.dtype} of shape {values.shape}"
            )
        if name != "masks" and example.dtype.kind != "f" and not np.array_equal(values, np.rint(values * 1.0)):
            raise ValueError(f"must have whole numbers as its {name}, but has {values.tolist()!r:.80}")
        checked[name] = (values != 0 if name == "masks" else values).astype(example.dtype)
    if len(set(map(len, checked.values()))) > 1:
        counts = ", ".join(f"{len(values)} {name}" for name, values in checked.items())
        raise ValueError(f"must have one of each for every object, but has {counts}")
    return checked


def checked_pairs(pairs: Sequence[Sequence[int]], keypoints: int) -> tuple[tuple[int, int], ...]:
    indices = np.array(pairs if len(pairs) else np.empty((0, 2), int), object)
    are_whole = indices.shape[1:] == (2,) and all(isinstance(each, int | np.integer) for each in indices.flat)
    if not are_whole or len(set(indices.flat) & set(range(keypoints))) < indices.size:
        raise ValueError(
            f"flip_pairs must list pairs of indices among the {keypoints} keypoints, each index only once, as in "
            f"[(1, 2), (3, 4)]. It is {pairs!r:.200}."
        )
    return tuple((int(left), int(right)) for left, right in indices)
