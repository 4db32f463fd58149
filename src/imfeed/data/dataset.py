"""The Dataset class."""

import hashlib
import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from imfeed.core.arguments import flag, one_of, whole_number
from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers, Shape, read_only, shape_text, to_numpy
from imfeed.core.printing import counted
from imfeed.data.added_fields import with_added
from imfeed.data.field import Field, FieldInfo, Fields
from imfeed.data.grouping import group_numbers
from imfeed.data.pixels import Pixels
from imfeed.data.provenance import Provenance, explanation
from imfeed.data.sources.cached import cached_reader
from imfeed.data.sources.decoding_summary import decoding_rows
from imfeed.data.sources.scanning import scan
from imfeed.data.sources.shrinking import Shrinking
from imfeed.data.sources.source import Source
from imfeed.data.sources.source_reader import Reader
from imfeed.data.spatial.shared_rules import mask_rows
from imfeed.data.spatial.target_reader import TargetReader
from imfeed.data.splitting import Splitter, checked_seed, held_out_count
from imfeed.data.statistics import ChannelStatistics, channel_statistics


class Dataset:
    """An immutable, picklable sequence of samples: images with labels and other fields. It holds no transforms.

    Get one from `imfeed.load`, `from_arrays`, `from_table`, `from_sequence` or `concat`.
    """

    def __init__(self, source: Source) -> None:
        if not isinstance(source, Source):
            raise TypeError("A Dataset comes from imfeed.load, imfeed.from_arrays or imfeed.from_sequence.")
        self._reader, self._is_whole = Reader.of(source), True
        self._fields = replace(source.fields(), provenances=(source.provenance,))
        self._ids = np.arange(len(source), dtype=np.int64)

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, position: int) -> tuple[Array, Any]:
        """A copy of one H×W×C image of the stored `dtype`, and its label, or -1 where there is none."""
        position = self._position(position)
        self._reader.check_unchanged()
        return self._reader.read(self._ids[[position]]).image(0).copy(), self._fields.label.item(position)

    def __iter__(self) -> Iterator[tuple[Array, Any]]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        shape, classes = self._reader.stored_shape, self.classes
        unit = "tags" if self._fields.label.kind == "tags" else "classes"
        return (
            f"<imfeed.Dataset: {counted(len(self))}"
            f"{f' of {shape_text(shape)}' if shape else ''}"
            f"{f', {self.dtype}' if self._reader.bit_depth else ''}"
            f"{f', {len(classes)} {unit}' if classes else ''}>"
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("transform", "transforms", "target_transform") and type(self) is Dataset:
            raise AttributeError(
                f"A Dataset holds no transforms, so setting {name} would do nothing. Write Loader(dataset, "
                "transforms=[...]) or loader.replace(transforms=[...]), and for labels dataset.with_fields(label=...)."
            )
        if name in ("labels", "classes", "columns", "fields", "paths") and type(self) is Dataset:
            raise AttributeError(f"A Dataset's {name} cannot be set. To replace them, use dataset.with_fields(...).")
        if isinstance(getattr(type(self), name, None), cached_property):
            raise AttributeError(f"A Dataset's {name} cannot be set.")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return assembled, (self._reader, self._fields, None if self._is_whole else self._ids)

    @cached_property
    def shape(self) -> Shape | None:
        """(H, W, C), or None where sizes vary."""
        self._reader.check_unchanged()
        return self._reader.common_shape(self._ids)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The type of the stored pixels: uint8, or for deep ones also uint16, int16 or float32."""
        return self._reader.dtype

    @property
    def classes(self) -> list[str] | None:
        """The class names, by label, or None where the data has none."""
        return None if self._fields.label.classes is None else list(self._fields.label.classes)

    @property
    def num_classes(self) -> int | None:
        """The number of class names. Without names, one more than the highest label in the data that was opened."""
        if self._fields.label.classes is not None:
            return len(self._fields.label.classes)
        label = self._fields.label
        if label.kind == "class":
            return label.highest_label() + 1 or None
        return int(label.empty.shape[1]) if label.kind == "tags" else None

    @cached_property
    def labels(self) -> Array | None:
        """Read-only: int64 class numbers, or float32 tags or values. None where there are no labels."""
        label = self._fields.label
        return read_only(label.take(np.arange(len(self)))) if label.has_labels() else None

    @cached_property
    def columns(self) -> Mapping[str, Array]:
        """Further arrays with a row for each sample, by name."""
        every = np.arange(len(self))
        return MappingProxyType({name: read_only(field.take(every)) for name, field in self._fields.columns.items()})

    @property
    def fields(self) -> Mapping[str, FieldInfo]:
        """What each sample has, by name. A description has the field's `kind` and its `classes`, or None."""
        described = {name: FieldInfo.of(field) for name, field in self._sample_fields.items()}
        spatial = {name: FieldInfo.of(field) for name, field in self._fields.spatial.items()}
        return MappingProxyType({"image": FieldInfo("image"), **described, **spatial})

    @cached_property
    def paths(self) -> Array | None:
        """Where each sample is stored, ending in its file or member name, as a read-only array. None for arrays."""
        return None if self._fields.paths is None else read_only(self._fields.paths.take(np.arange(len(self))))

    def sample(self, position: int) -> dict[str, Any]:
        """All fields of one sample, by name and untransformed."""
        position = self._position(position)
        image = self[position][0]
        sample = {"image": image} | {name: each.item(position) for name, each in self._sample_fields.items()}
        if self._fields.spatial:
            self._targets.check_unchanged()
            sample |= self._targets.sample(position, image.shape[:2])
        return sample

    def explain(self) -> str:
        """Text: the format and why, where the splits and each field came from, and which files were not used."""
        kinds = {name: each.kind for name, each in self.fields.items()}
        closing = [*mask_rows(self._fields.spatial), *decoding_rows(self._reader, self._ids)]
        if depth := self._reader.bit_depth:
            bands = counted(self._reader.channels, "band")
            closing.append(("pixels", f"{bands} of {depth.dtype}, with white at {depth.white:g}"))
        return explanation(self._fields.provenances, kinds, closing)

    def with_fields(self, /, **fields: Any) -> "Dataset":
        """The same samples with fields added or replaced. Nothing is decoded, and order and draws stay the same.

        Args:
            fields: For each name, a value for each position. Numbers give a `value` and strings a `text`, and the
                members of `imfeed.fields` state a kind. `label` is read as in `from_arrays`. None removes a field.

        >>> import imfeed
        >>> data = imfeed.load("shapes", "test").take(2).with_fields(age=[31, 47], caption=["one", "two"])
        >>> data.fields["age"].kind, data.sample(1)["caption"]
        ('value', 'two')
        """
        added = with_added(self._fields, fields, len(self), self._reader)
        if self._reader.is_shrunk and added.object_columns() - self._fields.object_columns():
            raise ValueError(
                "After cache(max_side=), coordinates could refer to the original images or to the shrunk ones. "
                "Add the objects first, and then call cache."
            )
        return self._with(self._reader, added)

    def split(
        self, held_out: float, *, seed: int | None = 0, shuffle: bool = True, stratify: bool = False, groups: Any = None
    ) -> tuple["Dataset", "Dataset"]:
        """Cut into two disjoint parts, `(rest, held)`.

        Args:
            held_out: An int is a count, a float a fraction.
            seed: Decides the parts. Both stay in shuffled order, so `take` samples them fairly. None draws one.
            shuffle: If false, the tail is held out and the order is kept.
            stratify: Keep the share of each class, tag or range of values the same in both parts.
            groups: A value for each position, or the name of a column. Samples with equal values stay on one side, so
                the count is met only as closely as whole groups allow.

        >>> import imfeed
        >>> rest, held = imfeed.load("shapes", "train").split(0.1)
        >>> len(rest), len(held)
        (9000, 1000)
        """
        count = held_out_count(held_out, len(self))
        seed = checked_seed(seed) if flag("shuffle", shuffle) else None
        rest, held = self._splitter(stratify, groups).split(count, seed)
        return self._view(rest), self._view(held)

    def folds(
        self, k: int, *, seed: int | None = 0, stratify: bool = False, groups: Any = None
    ) -> list[tuple["Dataset", "Dataset"]]:
        """`k` pairs `(train, valid)` for cross-validation. Each sample is in exactly one `valid`.

        The other arguments are those of `split`.

        >>> import imfeed
        >>> [(len(train), len(valid)) for train, valid in imfeed.load("shapes", "test").folds(3)]
        [(1333, 667), (1333, 667), (1334, 666)]
        """
        pairs = self._splitter(stratify, groups).folds(k, checked_seed(seed))
        return [(self._view(train), self._view(valid)) for train, valid in pairs]

    def subset(self, indices: Any) -> "Dataset":
        """The samples at these positions, in this order. A boolean mask or a slice also serves."""
        return self._view(self._positions(indices))

    def drop(self, indices: Any) -> "Dataset":
        """All samples but those at these positions."""
        return self._view(np.delete(np.arange(len(self)), self._positions(indices)))

    def take(self, n: int) -> "Dataset":
        """The first `n` samples, or all if there are fewer."""
        return self._view(np.arange(min(whole_number("n", n), len(self))))

    def stats(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """`(mean, std)` of each channel over all pixels, on the scale of `Normalize`: stored ÷ white."""
        return self._statistics.mean, self._statistics.std

    def arrays(self) -> tuple[Array, Array | None]:
        """Copies of all images, as one N×H×W×C array of the stored `dtype`, and of the labels."""
        if self.shape is None:
            raise ValueError("The images differ in size, so they make no single array. Use a Loader that crops them.")
        images = np.empty((len(self), *self.shape), self.dtype)

        def copy(places: Integers, pixels: Pixels) -> int:
            for place, image in zip(places.tolist(), pixels.images(), strict=True):
                if image.shape != images.shape[1:]:  # NumPy would spread one pixel, row or column over the image
                    raise DataError(
                        f"{self._reader.describe(int(self._ids[place]))} has the shape {shape_text(image.shape)}, and "
                        f"not {shape_text(images.shape[1:])}. If it was changed, open the data again with imfeed.load."
                    )
                images[place] = image
            return len(places)

        if sum(scan(self._reader, self._ids, copy, "Reading images")) < len(self):
            bad = np.flatnonzero(np.isin(self._ids, list(self._reader.skipped)))
            raise DataError(f"The images at positions {bad.tolist()} cannot be read. Leave them out with drop().")
        return images, None if self.labels is None else self.labels.copy()

    def cache(self, max_side: int | None = None) -> "Dataset":
        """The same data set, decoded once and kept on disk under IMFEED_HOME. Changed files are decoded anew.

        Masks, depth maps and second images are cached too.

        Args:
            max_side: Shrink larger images, keeping their proportions, until their longer side has this many pixels.
        """
        side = None if max_side is None else whole_number("max_side", max_side, minimum=1)
        reader = cached_reader(self._reader, self._ids, Shrinking(side))
        return self._with(reader, replace(self._fields, spatial=self._targets.cached(side)))

    @cached_property
    def _targets(self) -> TargetReader:
        return TargetReader(self._reader, self._ids, self._fields.spatial)

    @cached_property
    def _sample_fields(self) -> dict[str, Field]:
        fields = self._fields.by_name()
        return {name: field for name, field in fields.items() if name != "label" or field.has_labels()}

    @cached_property
    def _statistics(self) -> ChannelStatistics:
        if not len(self):
            raise ValueError("An empty data set has no statistics.")
        return channel_statistics([(self._reader, np.sort(self._ids))])

    @cached_property
    def _repeats(self) -> Integers | None:
        """For each position, how often its sample stands at earlier ones. None if no sample stands twice."""
        if self._is_whole or np.bincount(self._ids).max(initial=0) <= 1:
            return None
        order = np.argsort(self._ids, kind="stable")
        ordered = self._ids[order]
        repeats = np.empty_like(self._ids)
        repeats[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        return repeats

    @cached_property
    def _stored_order(self) -> Integers | None:
        """The positions in the order in which their samples lie in the files. None if they stand so already."""
        if self._is_whole or (self._ids[:-1] <= self._ids[1:]).all():
            return None
        return np.argsort(self._ids, kind="stable")

    @cached_property
    def _fingerprint(self) -> str:
        return self._with_ids(self._reader.fingerprint())

    def _shard_counts(self) -> Integers:
        """How many of its samples each shard holds, for those that hold any."""
        counts = np.diff(self._ids.searchsorted(self._reader.shard_starts(), sorter=self._stored_order))
        return counts[counts > 0]

    def _with_ids(self, fingerprint: bytes) -> str:
        return hashlib.sha256(fingerprint + self._ids.astype("<i8").tobytes()).hexdigest()[:16]

    def _ids_at(self, positions: Integers) -> Integers:
        return positions if self._is_whole else self._ids.take(positions)

    def _with_provenance(self, provenance: Provenance) -> "Dataset":
        return self._with(self._reader, replace(self._fields, provenances=(provenance,)))

    def _with(self, reader: Reader, fields: Fields) -> "Dataset":
        return assembled(reader, fields, None if self._is_whole else self._ids)

    def _view(self, positions: Integers) -> "Dataset":
        positions = np.where(positions < 0, positions + len(self), positions)
        return assembled(self._reader, self._fields.at(positions), self._ids_at(positions))

    def _splitter(self, stratify: bool, groups: Any) -> Splitter:
        if flag("stratify", stratify) and self.labels is None:
            raise ValueError("stratify=True needs labels, and this data set has none.")
        if isinstance(groups, str):
            if not (columns := self._fields.columns):
                raise ValueError(f"groups names the column {groups!r}, but the data set has no columns. Give an array.")
            groups = columns[one_of("groups, as a column's name,", groups, columns)].take(np.arange(len(self)))
        numbers = None if groups is None else group_numbers(groups, len(self))
        return Splitter(len(self), self._fields.label, self.labels if stratify else None, numbers)

    def _position(self, position: int) -> int:
        if not hasattr(position, "__index__") or np.ndim(position):
            raise TypeError(f"A data set takes one position, not {position!r}. For several, use subset or take.")
        if not -len(self) <= operator.index(position) < len(self):
            raise IndexError(f"There is no position {position} in a data set of {len(self)} samples.")
        return operator.index(position) % len(self)

    def _positions(self, indices: Any) -> Integers:
        if isinstance(indices, slice):
            return np.arange(len(self))[indices]
        if isinstance(indices, set | frozenset):
            indices = sorted(indices)
        given = to_numpy(list(indices) if isinstance(indices, Iterator) else indices)
        if given.dtype == np.bool_:
            if given.shape != (len(self),):
                raise ValueError(f"A mask of shape {given.shape} does not fit a data set of {len(self)} samples.")
            return np.flatnonzero(given)
        if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
            raise TypeError(f"indices must be a list of whole numbers, but are {given.dtype} of shape {given.shape}.")
        outside = given[(given < -len(self)) | (given >= len(self))]
        if outside.size:
            raise IndexError(f"There is no position {outside[0]} in a data set of {len(self)} samples.")
        return given.astype(np.int64)


def assembled(reader: Reader, fields: Fields, ids: Integers | None) -> Dataset:
    """A data set from its parts. Without `ids` it has all of the reader's samples, in order."""
    dataset = Dataset.__new__(Dataset)
    dataset._reader, dataset._fields, dataset._is_whole = reader, fields, ids is None
    dataset._ids = np.arange(len(reader), dtype=np.int64) if ids is None else ids
    return dataset
