"""What a loader was told about its batches. Streamed data gets a new `BatchMaker` whenever its shards change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from imfeed.data import Dataset
from imfeed.engine.chains import taken_apart
from imfeed.engine.transform import Transforms, seen_by
from imfeed.loader.batches import BatchMaker
from imfeed.loader.contents.field_choice import FieldChoice, listed_fields, warn_if_segmentation_is_meant
from imfeed.loader.contents.stand_ins import Candidates
from imfeed.loader.frameworks.adapter import FrameworkAdapter


@dataclass(frozen=True)
class BatchSettings:
    transforms: Transforms
    fields: Sequence[str] | Mapping[Any, str]
    ragged: str | None
    pad_last: bool
    adapter: FrameworkAdapter
    dtype: str
    layout: str
    batch_size: int

    @property
    def mixes(self) -> bool:
        return taken_apart(self.transforms)[1] is not None

    @property
    def is_random(self) -> bool:
        return self.mixes or any(
            each._is_random for chain in taken_apart(self.transforms)[0] for each in chain.transforms
        )

    @property
    def fields_read(self) -> tuple[str, ...] | None:
        """None where the transforms may look at any."""
        return None if self._seen else listed_fields(self.fields)

    def making(self, dataset: Dataset, stand_ins: Candidates) -> "partial[BatchMaker]":
        """What makes the maker, for a bucket if it is given one."""
        choice = FieldChoice.checked(self.fields, dataset, self.ragged, is_open="samples" in self._seen)
        if not (self.pad_last or dataset._reader.skips_errors):
            warn_if_segmentation_is_meant(choice, dataset)
        if self.pad_last and "mask" not in choice.names:
            raise ValueError(
                f"pad_last=True needs a way to tell padding from samples. Pass fields={choice.with_mask()}."
            )
        output = self.adapter, self.dtype, self.layout, self.batch_size
        return partial(BatchMaker, dataset, self.transforms, choice, *output, stand_ins, self.ragged)

    @property
    def _seen(self) -> set[str]:
        return seen_by(transform for chain in taken_apart(self.transforms)[0] for transform in chain.transforms)
