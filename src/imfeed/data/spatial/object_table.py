"""The objects of several samples, as flat arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from imfeed.core.ndarrays import Array, Bytes, Integers


@dataclass(frozen=True)
class ObjectTable:
    starts: Integers
    """Sample i has the rows from `starts[i]` up to `starts[i + 1]`."""
    arrays: Mapping[str, Array]
    """A row for each object: `boxes` (float32 x1 y1 x2 y2 on 0..W and 0..H) and `labels` (int64), and where the data
    has them `iscrowd` (int64), `keypoints` (float32 J×3) and any further numbers, which transforms leave as they are.
    """
    masks: Sequence[Bytes] | None = None
    """For each sample, K×H×W of 0 and 1."""

    @classmethod
    def of_counts(cls, counts: Sequence[int] | Integers, arrays: Mapping[str, Array]) -> "ObjectTable":
        return cls(np.append(0, np.cumsum(counts)).astype(np.int64), arrays)

    @classmethod
    def of_dicts(cls, rows: Sequence[Mapping[str, Array]]) -> "ObjectTable":
        """From at least one dict as `dicts` gives them. All have the same keys."""
        arrays = {name: np.concatenate([row[name] for row in rows]) for name in rows[0] if name != "masks"}
        table = cls.of_counts([len(row["boxes"]) for row in rows], arrays)
        return replace(table, masks=[row["masks"] for row in rows]) if "masks" in rows[0] else table

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def owners(self) -> Integers:
        """The sample of each object."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def take(self, samples: Integers) -> "ObjectTable":
        firsts, counts = self.starts[samples], self.starts[samples + 1] - self.starts[samples]
        starts = np.append(0, np.cumsum(counts))
        rows = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], counts)
        masks = None if self.masks is None else [self.masks[sample] for sample in samples.tolist()]
        return ObjectTable(starts, {name: np.asarray(values[rows]) for name, values in self.arrays.items()}, masks)

    def scaled(self, factors: Array) -> "ObjectTable":
        """With each sample's coordinates multiplied by its row of factors, which are for the height and the width."""
        across_and_down, arrays = factors[self.owners, ::-1], dict(self.arrays)
        arrays["boxes"] = (arrays["boxes"] * np.tile(across_and_down, 2)).astype(np.float32)
        if "keypoints" in arrays:
            arrays["keypoints"] = arrays["keypoints"].copy()
            arrays["keypoints"][..., :2] *= across_and_down[:, np.newaxis]
        return replace(self, arrays=arrays)

    def dicts(self) -> list[dict[str, Array]]:
        """One for each sample. All arrays but the masks are copies."""
        spans = pairwise(self.starts.tolist())
        rows = [{name: values[start:end].copy() for name, values in self.arrays.items()} for start, end in spans]
        for row, masks in zip(rows, self.masks or (), strict=False):
            row["masks"] = masks
        return rows
