"""One view's transforms and output form, checked against the data before the first batch."""

import math
from typing import Any, cast

import numpy as np

from imfeed.core.ndarrays import Array, Integers, Shape, shape_text
from imfeed.data import Dataset
from imfeed.data.pixels import Pixels
from imfeed.data.sources.skipping import read_with_stand_ins
from imfeed.engine.chains import Chain
from imfeed.engine.plan import NeedsPixels, Numbers, Plan, PlanBuilder, SampleError, normalises
from imfeed.engine.render.cpu.fused import FusedRenderer
from imfeed.engine.render.output import STORAGE, Output
from imfeed.engine.user_code import Call, PlanningContext
from imfeed.runtime.draws import Keys, sample_keys

NO_KEYS = np.empty(0, np.uint64)
_UNKNOWN_SIZES = np.empty(0, np.int64)
_EVEN_THEM = "Even them with a transform, such as Resize((224, 224)) or RandomResizedCrop(224)."


class Recipe:
    def __init__(self, dataset: Dataset, chain: Chain, output: Output) -> None:
        self.source, self.chain, self.output = dataset._source, chain, output
        self._ids = dataset._ids
        self.is_random = any(transform._is_random for transform in chain.transforms)
        self.runs_user_code = False
        try:
            builder = self._outlined()
        except NeedsPixels:
            self.runs_user_code = True
            builder = self._tried(1)[0]
        self.shape: Shape = (_first(builder.height), _first(builder.width), builder.channels)
        self.memory_shape = output.memory_shape(self.shape)
        self.sample_bytes = math.prod(self.shape) * np.dtype(STORAGE[output.dtype]).itemsize
        self.outline = self._finished(builder)
        """The stages, after the user's last function if there is one."""
        if output.dtype == "uint8" and normalises(self.outline):
            raise ValueError(
                'dtype="uint8" cannot hold normalised pixels. Leave out Normalize, or choose a float dtype.'
            )

    def renderer(self, ids: Integers, keys: Keys, pixels: Pixels) -> FusedRenderer:
        """Plan these samples. The user's functions, if there are any, run now."""
        builder, context = self._planned(ids, keys, pixels)
        differs = (
            (builder.height != self.shape[0]) | (builder.width != self.shape[1]) | (builder.channels != self.shape[2])
        )
        odd: Array = np.flatnonzero(differs)
        if odd.size:
            found = [int(np.broadcast_to(side, len(ids))[odd[0]]) for side in (builder.height, builder.width)]
            raise ValueError(
                f"The images differ in size: {self._describe(int(ids[odd[0]]))} comes to shape "
                f"{shape_text((*found, builder.channels))}, and others to {shape_text(self.shape)}. {_EVEN_THEM}"
            )
        return FusedRenderer(self._finished(builder), context.pixels, self.output)

    def timed_calls(self) -> list[Call]:
        """The user's functions, as they run on a few samples."""
        return self._tried(8)[1].calls if self.runs_user_code else []

    def _outlined(self) -> PlanBuilder:
        """Planning no samples finds the stages and the shape. Sizes are looked at only if the shape needs them."""
        shape = self.source.stored_shape
        height, width = shape[:2] if shape else (_UNKNOWN_SIZES, _UNKNOWN_SIZES)
        builder = self.chain.plan(PlanBuilder(height, width, self.source.channels), NO_KEYS)
        if isinstance(builder.height, int) and isinstance(builder.width, int):
            return builder
        shape = self.source.expected_shape(self._ids)
        builder = self.chain.plan(PlanBuilder(*shape), NO_KEYS) if shape else builder
        if not (isinstance(builder.height, int) and isinstance(builder.width, int)):
            cause = "The transforms' draws decide each image's size" if shape else "The images differ in size"
            raise ValueError(f"{cause}, so they make no batch. {_EVEN_THEM}")
        return builder

    def _tried(self, count: int) -> tuple[PlanBuilder, PlanningContext]:
        self.source.check_unchanged()
        pixels, ids, _ = read_with_stand_ins(self.source, self._ids[:count], self._ids)
        return self._planned(ids, sample_keys(0, 0, ids), pixels)

    def _planned(self, ids: Integers, keys: Keys, pixels: Pixels) -> tuple[PlanBuilder, PlanningContext]:
        context = PlanningContext(pixels, lambda index: self._describe(int(ids[index])))
        try:
            return self.chain.plan(context.builder(), keys), context
        except SampleError as error:
            raise ValueError(f"{self._describe(int(ids[error.index]))}: {error}") from None

    def _describe(self, sample: int) -> str:
        described = self.source.describe(sample)
        return f"the sample with id {sample}" if described == f"sample {sample}" else f"{described} (id {sample})"

    def _finished(self, builder: PlanBuilder) -> Plan:
        return builder.finish(to_float=self.output.dtype != "uint8")


def _first(sizes: Numbers) -> int:
    return int(np.ravel(cast(Any, sizes))[0])
