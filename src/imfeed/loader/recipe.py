"""One view's transforms, checked against the data before the first batch."""

from collections.abc import Sequence

import numpy as np

from imfeed.core.ndarrays import Array, Integers, Shape, shape_text
from imfeed.data import Dataset
from imfeed.data.pixels import Pixels
from imfeed.data.sources.skipping import read_with_stand_ins
from imfeed.engine.chains import Chain
from imfeed.engine.plan.stages import normalises
from imfeed.engine.planning import ImageForm, Planned, outlined, planned
from imfeed.engine.user_code import Call
from imfeed.runtime.draws import Keys, sample_keys

_EVEN_THEM = "Even them with a transform, such as Resize((224, 224)) or RandomResizedCrop(224)."


class Recipe:
    def __init__(self, dataset: Dataset, chain: Chain, *, to_float: bool) -> None:
        self.chain, self._reader, self._ids, self._to_float = chain, dataset._reader, dataset._ids, to_float
        self.is_random = any(transform._is_random for transform in chain.transforms)
        outline = self._outlined()
        self.runs_user_code = outline is None
        outline = outline or self._tried(1)
        self.shape: Shape = (int(np.ravel(outline.height)[0]), int(np.ravel(outline.width)[0]), outline.channels)
        self.outline = outline.plan
        """The stages, after the user's last function if there is one."""
        if not to_float and normalises(self.outline):
            raise ValueError(
                'dtype="uint8" cannot hold normalised pixels. Leave out Normalize, or choose a float dtype.'
            )

    def planned(self, ids: Integers, keys: Keys, images: Pixels | ImageForm) -> Planned:
        """Plan these samples, which must all come to the recipe's shape."""
        result = self._planned(ids, keys, images)
        height, width, channels = self.shape
        odd: Array = np.flatnonzero((result.height != height) | (result.width != width) | (result.channels != channels))
        if odd.size:
            found = [int(np.broadcast_to(side, len(ids))[odd[0]]) for side in (result.height, result.width)]
            raise ValueError(
                f"The images differ in size: {self._describe(int(ids[odd[0]]))} comes to shape "
                f"{shape_text((*found, result.channels))}, and others to {shape_text(self.shape)}. {_EVEN_THEM}"
            )
        return result

    def timed_calls(self) -> Sequence[Call]:
        """The user's functions, as they run on a few samples."""
        return self._tried(8).calls if self.runs_user_code else []

    def _outlined(self) -> Planned | None:
        """The images' sizes are looked at only if the result's size depends on them."""
        shape = self._reader.stored_shape
        form = ImageForm(*shape) if shape else ImageForm.of_unknown_size(self._reader.channels)
        outline = outlined(self.chain, form, to_float=self._to_float)
        if _size_is_open(outline) and (shape := self._reader.common_shape(self._ids, guess=True)):
            outline = outlined(self.chain, ImageForm(*shape), to_float=self._to_float)
        if _size_is_open(outline):
            cause = "The transforms' draws decide each image's size" if shape else "The images differ in size"
            raise ValueError(f"{cause}, so they make no batch. {_EVEN_THEM}")
        return outline

    def _tried(self, count: int) -> Planned:
        self._reader.check_unchanged()
        ids = self._ids[:count].copy()
        pixels, replaced = read_with_stand_ins(self._reader, ids, self._ids)
        ids[list(replaced)] = self._ids[list(replaced.values())]
        return self._planned(ids, sample_keys(0, 0, ids), pixels)

    def _planned(self, ids: Integers, keys: Keys, images: Pixels | ImageForm) -> Planned:
        return planned(self.chain, images, keys, lambda index: self._describe(int(ids[index])), to_float=self._to_float)

    def _describe(self, sample: int) -> str:
        described = self._reader.describe(sample)
        return f"the sample with id {sample}" if described == f"sample {sample}" else f"{described} (id {sample})"


def _size_is_open(outline: Planned | None) -> bool:
    return outline is not None and not (isinstance(outline.height, int) and isinstance(outline.width, int))
