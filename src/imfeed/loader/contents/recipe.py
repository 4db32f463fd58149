"""One view's transforms, checked against the data before the first batch."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers, Shape, shape_text, spread
from imfeed.data import Dataset
from imfeed.data.pixels import Pixels
from imfeed.data.sources.skipping import read_with_stand_ins
from imfeed.data.spatial.batch_targets import Targets
from imfeed.engine.chains import Chain
from imfeed.engine.plan.geometry import Geometry
from imfeed.engine.plan.stages import normalises
from imfeed.engine.plan.units import Units
from imfeed.engine.planning import ImageForm, Planned, outlined, planned
from imfeed.engine.user_code import Call
from imfeed.loader.contents.carrying import Cargo
from imfeed.loader.contents.stand_ins import Candidates
from imfeed.runtime.draws import Keys, sample_keys

_EVEN_THEM = "Even them with a transform, such as Resize((224, 224)) or RandomResizedCrop(224), or pass ragged=."
_SLACK = 0.02  # reflectances and the like overshoot a little, and in a few pixels


class Recipe:
    """With `is_ragged`, the results may differ in size, and `shape` has 0 for the height and the width."""

    def __init__(
        self, dataset: Dataset, chain: Chain, *, to_float: bool, cargo: Cargo | None = None, is_ragged: bool = False
    ) -> None:
        self.chain, self._reader, self._ids, self._to_float = chain, dataset._reader, dataset._ids, to_float
        self.cargo, self._is_ragged, self.units = cargo, is_ragged, Units.of(dataset._reader.bit_depth)
        self.is_random = any(transform._is_random for transform in chain.transforms)
        outline = self._outlined()
        self.runs_user_code = outline is None
        outline = outline or self._tried(1)
        height, width = (0 if is_ragged else int(np.ravel(side)[0]) for side in (outline.height, outline.width))
        self.shape: Shape = (height, width, outline.channels)
        self.outline = outline.plan
        """The stages, after the user's last function if there is one."""
        self.outline_geometry = outline.geometry
        self.source_dtype = outline.pixels.dtype.name if outline.pixels else self._reader.dtype.name
        """What those stages read."""
        if not to_float and self.units.is_deep:
            raise ValueError(
                'dtype="uint8" cannot hold deep pixels. Choose a float dtype, and white=1 for stored units.'
            )
        if not to_float and normalises(self.outline):
            raise ValueError(
                'dtype="uint8" cannot hold normalised pixels. Leave out Normalize and whatever else gives floats, '
                "or choose a float dtype."
            )
        if self.units.is_deep and outline.clipping:
            self._warn_of_levels_beyond_white(outline.clipping)
        self._channels: dict[str, int] = {}
        if cargo and outline.geometry is not None:
            cargo.check(outline.geometry, to_float=to_float)
            self._channels = {name: pixels.channels for name, pixels in outline.geometry.targets.maps.items()}

    def shape_of(self, name: str) -> Shape:
        """The H×W×C that the image or one of the maps comes to."""
        scale = self.cargo.reader.scales.get(name, 1) if self.cargo else 1
        return self.shape[0] * scale, self.shape[1] * scale, self._channels.get(name, self.shape[2])

    def fill_of(self, name: str) -> int:
        return self.cargo.fields[name].fill if self.cargo and name != "image" else 0

    def geometry(self, targets: Targets | None, positions: Integers, keys: Keys) -> Geometry | None:
        return self.cargo.geometry(targets, positions, keys) if self.cargo and targets else None

    def read_valid(self, positions: Integers, candidates: Candidates) -> tuple[Integers, Pixels, Targets | None]:
        """The samples, and their positions once each bad one has a stand-in from the candidates, or else from all."""
        if self.cargo:
            return self.cargo.with_stand_ins(positions, candidates)
        ids = self._ids[positions]
        with suppress(DataError):
            return positions, self._reader.read(ids), None
        pixels, replaced = read_with_stand_ins(
            self._reader, ids, lambda slot: self._ids[candidates(positions[slot])] if candidates else self._ids
        )
        valid = positions.copy()
        for slot, index in replaced.items():
            valid[slot] = candidates(positions[slot])[index] if candidates else index
        return valid, pixels, None

    def planned(
        self, ids: Integers, keys: Keys, images: Pixels | ImageForm, geometry: Geometry | None = None
    ) -> Planned:
        """Plan these samples, which must all come to the recipe's shape."""
        result = self._planned(ids, keys, images, geometry)
        height, width, channels = (result.height, result.width, self.shape[2]) if self._is_ragged else self.shape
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

    def _warn_of_levels_beyond_white(self, name: str) -> None:
        white, images = self.units.divisor, self.read_valid(spread(len(self._ids), 4), None)[1].images()
        if any(np.mean((image < -_SLACK * white) | (image > (1 + _SLACK) * white)) > _SLACK for image in images):
            low, high = min(image.min() for image in images), max(image.max() for image in images)
            warn(
                f"{name} works on levels from 0 to {white:g}, but the images run from {low:g} to {high:g}, so it would "
                "clip or distort them. Put IntensityWindow(low, high) before it, or pass white= when you open the data."
            )

    def _outlined(self) -> Planned | None:
        """The images' sizes are looked at only if the result's size depends on them."""
        shape = self._reader.stored_shape
        form = ImageForm(*shape) if shape else ImageForm.of_unknown_size(self._reader.channels)
        outline = self._outlined_for(form)
        if self._is_ragged:
            return outline
        if _size_is_open(outline) and (shape := self._reader.common_shape(self._ids, guess=True)):
            outline = self._outlined_for(ImageForm(*shape))
        if _size_is_open(outline):
            cause = "The transforms' draws decide each image's size" if shape else "The images differ in size"
            raise ValueError(f"{cause}, so they make no batch. {_EVEN_THEM}")
        return outline

    def _outlined_for(self, form: ImageForm) -> Planned | None:
        return outlined(
            self.chain,
            form,
            to_float=self._to_float,
            geometry=self.cargo.outline() if self.cargo else None,
            units=self.units,
        )

    def _tried(self, count: int) -> Planned:
        self._reader.check_unchanged()
        positions, pixels, targets = self.read_valid(np.arange(min(count, len(self._ids))), None)
        keys = sample_keys(0, 0, ids := self._ids[positions])
        return self._planned(ids, keys, pixels, self.geometry(targets, positions, keys))

    def _planned(self, ids: Integers, keys: Keys, images: Pixels | ImageForm, geometry: Geometry | None) -> Planned:
        def describe(index: int) -> str:
            return self._describe(int(ids[index]))

        return planned(self.chain, images, keys, describe, to_float=self._to_float, geometry=geometry, units=self.units)

    def _describe(self, sample: int) -> str:
        described = self._reader.describe(sample)
        return f"the sample with id {sample}" if described == f"sample {sample}" else f"{described} (id {sample})"


def _size_is_open(outline: Planned | None) -> bool:
    return outline is not None and not (isinstance(outline.height, int) and isinstance(outline.width, int))
