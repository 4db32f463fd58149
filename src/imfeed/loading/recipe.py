"""A data set's transforms and output form, checked against each other before the first batch."""

import math
from typing import cast

import numpy as np

from imfeed.arrays import Array, Integers, Shape, shape_text
from imfeed.dataset import Dataset
from imfeed.draws import Keys
from imfeed.pixels import Pixels
from imfeed.plan import Numbers, Plan, PlanBuilder, SampleError, normalises
from imfeed.render.fused import FusedRenderer
from imfeed.render.output import STORAGE, Output
from imfeed.render.passes import kernel_for
from imfeed.sources.base import spread
from imfeed.transforms._base import Transform, plan_transforms

_NO_KEYS = np.empty(0, np.uint64)
_UNKNOWN_SIZES = np.empty(0, np.int64)
_EVEN_THEM = "Even them with a transform, such as Resize((224, 224)) or RandomResizedCrop(224)."


class Recipe:
    def __init__(self, dataset: Dataset, transforms: tuple[Transform, ...], output: Output) -> None:
        self.source, self.transforms, self.output = dataset._source, transforms, output
        self._some_ids = dataset._ids[spread(len(dataset), 16)]
        self.is_random = any(transform._is_random for transform in transforms)
        # Planning no samples finds the stages and the shape. Image sizes are looked at only if the shape needs them.
        shape = self.source.stored_shape
        builder = self._planned(shape[:2] if shape else (_UNKNOWN_SIZES, _UNKNOWN_SIZES), _NO_KEYS)
        if not (isinstance(builder.height, int) and isinstance(builder.width, int)):
            shape = self.source.expected_shape(dataset._ids)
            if shape is None:
                raise ValueError(f"The images differ in size, so they make no batch. {_EVEN_THEM}")
            builder = self._planned(shape[:2], _NO_KEYS)
        self.shape: Shape = (cast(int, builder.height), cast(int, builder.width), builder.channels)
        self.memory_shape = output.memory_shape(self.shape)
        self.sample_bytes = math.prod(self.shape) * np.dtype(STORAGE[output.dtype]).itemsize
        self.outline = self._finished(builder)
        if output.dtype == "uint8" and normalises(self.outline):
            raise ValueError(
                'dtype="uint8" cannot hold normalised pixels. Leave out Normalize, or choose a float dtype.'
            )

    @property
    def is_ready(self) -> bool:
        return self.source.is_ready(self._some_ids)

    @property
    def is_bound_by_memory(self) -> bool:
        return [kernel_for(stage) for stage in self.outline] == ["gather"] and self.is_ready

    def renderer(self, ids: Integers, keys: Keys, pixels: Pixels) -> FusedRenderer:
        """Plan these samples."""
        try:
            builder = self._planned(pixels.sizes(), keys)
        except SampleError as error:
            raise ValueError(f"{self.source.describe(int(ids[error.index]))}: {error}") from None
        odd: Array = np.flatnonzero((builder.height != self.shape[0]) | (builder.width != self.shape[1]))
        if odd.size:
            found = [int(np.broadcast_to(side, len(ids))[odd[0]]) for side in (builder.height, builder.width)]
            raise ValueError(
                f"The images differ in size: {self.source.describe(int(ids[odd[0]]))} comes to "
                f"{shape_text(tuple(found))}, and others to {shape_text(self.shape[:2])}. {_EVEN_THEM}"
            )
        return FusedRenderer(self._finished(builder), pixels, self.output)

    def _planned(self, sizes: tuple[Numbers, Numbers], keys: Keys) -> PlanBuilder:
        return plan_transforms(self.transforms, PlanBuilder(*sizes, self.source.channels), keys)

    def _finished(self, builder: PlanBuilder) -> Plan:
        return builder.finish(to_float=self.output.dtype != "uint8")
