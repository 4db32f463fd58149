"""A Parquet or Arrow file as a table: its column of images or its columns of pixels, and the rest."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers, address_of
from imfeed.core.progress import progress
from imfeed.data.labels import object_array
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.formats.arrays.stored_arrays import Part
from imfeed.formats.tables.arrow_files import ArrowFile
from imfeed.formats.tables.extracting import extracted, write_native_pixels, write_pixels
from imfeed.formats.tables.locating import Locator
from imfeed.formats.tables.object_cells import BOX_KEYS, LABEL_KEYS, ObjectRows, kept_objects, key_among
from imfeed.formats.tables.pixel_columns import pixel_part, pixels_name
from imfeed.formats.tables.pixel_strings import parsed_pixels
from imfeed.formats.tables.table import IMAGE_NAMES, Options, column_named
from imfeed.formats.tables.table_blobs import ABSENT, IN_CACHE, IN_TABLE, NAMED, EmbeddedFiles
from imfeed.formats.tables.table_targets import path_in
from imfeed.formats.tables.typed_table import TypedTable, check_distinct
from imfeed.io.file_names import has_image_suffix
from imfeed.io.storage.cache import Origin, file_version
from imfeed.io.storage.derived import Metadata

_VALUES_IN_A_CHUNK = 1 << 21


class ArrowTable(TypedTable):
    def __init__(self, path: Path, options: Options) -> None:
        self._version = file_version(path)
        self._file = ArrowFile(path)
        check_distinct(path, self._file.schema.names)
        super().__init__(path, {field.name: _kind(field.type) for field in self._file.schema}, options)
        self.classes = described_classes(self._file.schema, [*self.names, *self.lists])

    def column(self, name: str) -> Array:
        arrays = [_unwrapped(batch.column(0)) for batch in self._file.batches([name])]
        if name in self.lists:
            return object_array(cell for array in arrays for cell in array.to_pylist())
        if self._kinds[name] == "text":
            return np.array([text or "" for array in arrays for text in array.to_pylist()], object)
        return np.concatenate([_numbers(array) for array in arrays]) if arrays else np.zeros(0, np.int64)

    def images(self, split: str, rows: Integers | None) -> Blobs | Part:
        key = self._keys[0]
        if self._kinds[key] in ("number", "list") or self._values_in_a_string:
            settings = self._keys, self._options.quantize
            pixels = extracted(self.path, self._version, pixels_name(self._options), settings, self._write_pixels)
            return pixel_part(self.path, self._version, pixels, self._sides, self._options, split, rows)
        skip_errors = self._options.selection.skip_errors
        locate = partial(Locator(self.path.parent).paths, split=split, skip_errors=skip_errors)
        return self._embedded(key, rows, f"{key}{f', {split}' * (rows is not None)}", locate)[0]

    def files_in(self, name: str, rows: Integers | None) -> tuple[Blobs, dict[int, str]]:
        part = name if rows is None else f"{name}, {zlib.crc32(rows.tobytes()):08x}"
        blobs, absent = self._embedded(name, rows, part, lambda names, **_: [path_in(self.home, at) for at in names])
        return blobs, {at: f"There is no image in {blobs.describe(at)}." for at in absent.tolist()}

    def cells(self, name: str) -> Iterator[Any]:
        return (cell for batch in self._file.batches([name]) for cell in batch.column(0).to_pylist())

    def objects(self, name: str) -> ObjectRows:
        return kept_objects(Origin(f"{self.path.resolve()} ({name})", self._version), partial(self.cells, name))

    def object_classes(self, name: str) -> tuple[str, ...]:
        return described_object_classes(self._file.schema, name)

    def _embedded(
        self, key: str, rows: Integers | None, part: str, locate: Callable[..., list[str]]
    ) -> tuple[Blobs, Integers]:
        """A column's files, and the places of the rows that have none."""
        store, content, metadata = extracted(self.path, self._version, key, None, partial(self._write_files, key))
        spans = content[metadata["spans"] :].view(np.int64).reshape(-1, 5)
        chosen = np.arange(len(spans)) if rows is None else rows
        spans = np.column_stack([chosen, spans[chosen]])
        named = np.flatnonzero(spans[:, 1] == NAMED)
        names = [content[start : start + size].tobytes().decode() for start, size in spans[named, 2:4].tolist()]
        paths = locate(names, where=lambda at: self.where(spans[named[at], 0]))
        spans[named, 2] = np.arange(len(named))
        subject, stores = f"{self.path.resolve()} ({part})", (self._file.store, store)
        origin, column = Origin(subject, self._version), None if key in self._keys else key
        blobs = EmbeddedFiles(self.path, origin, stores, spans, ListedFiles(paths, subject), column)
        return blobs, np.flatnonzero(spans[:, 1] == ABSENT)

    def _first_bytes(self, name: str) -> bytes:
        cells = (cell for batch in self._file.batches([name]) for cell in batch.column(0).drop_null()[:1].to_pylist())
        return bytes(next(cells, b""))

    def _column_of_paths(self, names: list[str]) -> str | None:
        batch = next((each for each in self._file.batches(names) if each.num_rows), None) if names else None
        paths = [name for name in names if batch and has_image_suffix(batch.column(name)[0].as_py() or "")]
        return column_named(IMAGE_NAMES, paths) or next(iter(paths), None)

    def _first_text(self, name: str) -> str:
        batch = next((each for each in self._file.batches([name]) if each.num_rows), None)
        return (batch and batch.column(0)[0].as_py()) or ""

    def _batches(self, keys: list[str]) -> Iterator[Any]:
        with progress(f"Reading {self.path.name}", None) as advance:
            for batch in self._file.batches(keys):
                yield batch
                advance(batch.num_rows)

    def _write_pixels(self, file: BinaryIO) -> Metadata:
        def chunks() -> Iterator[Array]:
            done = 0
            for batch in self._batches(self._keys):
                step = max(_VALUES_IN_A_CHUNK * batch.num_rows // max(batch.nbytes, 1), 256)
                for start in range(0, batch.num_rows, step):
                    arrays = [_unwrapped(array) for array in batch.slice(start, step).columns]
                    if self._values_in_a_string:
                        yield self._parsed(arrays[0], done)
                    elif len(arrays) == 1:
                        rows, tensor = self._unnested(arrays[0], done), batch.column(0).type
                        yield as_tensors(rows, tensor) if self._options.is_native else rows
                    else:
                        yield np.stack([_numbers(array) for array in arrays]).T
                    done += len(arrays[0])

        if self._options.is_native:
            types = [number_dtype(self._file.schema.field(key).type) or np.dtype(float) for key in self._keys]
            return write_native_pixels(file, chunks(), self.where, np.result_type(*types))
        return write_pixels(file, chunks, self.where, self._options.quantize)

    def _parsed(self, array: Any, first_row: int) -> Array:
        cells = [cell or "" for cell in array.to_pylist()]
        return parsed_pixels(cells, self._values_in_a_string, lambda row: self.where(first_row + row))

    def _unnested(self, array: Any, first_row: int) -> Array:
        shape = [len(array)]
        while _kind(array.type) == "list":
            lengths = array.value_lengths().fill_null(-1).to_numpy()
            if (odd := (lengths != lengths[0]) | (lengths < 1)).any():
                row = first_row + int(odd.argmax()) * shape[0] // len(lengths)
                raise DataError(f"The pixels in {self.where(row)} are missing, or differ in shape from the others.")
            shape.append(int(lengths[0]))
            array = array.flatten()
        return _numbers(array).reshape(shape)

    def _write_files(self, key: str, file: BinaryIO) -> Metadata:
        """The bytes that cannot be read where they lie, and then each row's place, start and size, and its name's."""
        every = [np.zeros((0, 5), np.int64)]
        for batch in self._batches([key]):
            array, kind = _unwrapped(batch.column(0)), self._kinds[key]
            fields = {"bytes" if kind == "bytes" else "path": array}
            if kind == "image":
                fields = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
            spans = np.tile(np.array([ABSENT, 0, 0, 0, 0], np.int64), (len(array), 1))
            for name in ("bytes", "path"):
                if name in fields and fields[name].null_count < len(array):
                    own = self._spans(_unwrapped(fields[name]), file, is_path=name == "path")
                    np.copyto(spans[:, :3], own, where=((spans[:, 0] == ABSENT) & (own[:, 2] > 0))[:, np.newaxis])
                    if name == "path":
                        spans[:, 3:] = own[:, 1:]
            every.append(spans)
        file.write(bytes(-file.tell() % 8))
        start = file.tell()
        file.write(np.concatenate(every).tobytes())
        return {"spans": start}

    def _spans(self, array: Any, file: BinaryIO, *, is_path: bool) -> Integers:
        array = array.cast("large_binary")
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        sizes = np.diff(bounds) * array.is_valid().to_numpy(zero_copy_only=False)
        place, shift = IN_TABLE, (data.address if data else 0) - address_of(self._file.data)
        if sizes.any() and (is_path or not 0 <= shift <= len(self._file.data) - bounds[-1]):
            place, shift = NAMED if is_path else IN_CACHE, file.tell() - bounds[0]
            file.write(memoryview(data)[bounds[0] : bounds[-1]])
        return np.column_stack([np.full(len(array), place), bounds[:-1] + shift, sizes])


def _kind(type: Any) -> str:
    import pyarrow as arrow

    type = getattr(type, "storage_type", type)
    if arrow.types.is_dictionary(type):
        return _kind(type.value_type)
    if arrow.types.is_struct(type):
        keys = {field.name for field in type}
        is_image = keys in ({"bytes", "path"}, {"bytes"}, {"path"})
        return "image" if is_image else "objects" if key_among(BOX_KEYS, keys) else "other"
    if arrow.types.is_list(type) or arrow.types.is_large_list(type) or arrow.types.is_fixed_size_list(type):
        return {"number": "list", "list": "list", "text": "names", "objects": "objects"}.get(
            _kind(type.value_type), "other"
        )
    if arrow.types.is_integer(type) or arrow.types.is_floating(type) or arrow.types.is_boolean(type):
        return "number"
    name = str(type).removeprefix("large_").removesuffix("_view")
    return {"string": "text", "binary": "bytes"}.get(name, "other")


def number_dtype(type: Any) -> np.dtype[Any] | None:
    """That of a column's numbers, however deep in lists they lie."""
    type = getattr(type, "storage_type", type)
    if hasattr(type, "value_type"):
        return number_dtype(type.value_type)
    return np.dtype(type.to_pandas_dtype()) if _kind(type) == "number" else None


def as_tensors(rows: Array, type: Any) -> Array:
    """Arrow's tensors of a fixed shape are stored as flat lists. Other columns stay as they are."""
    if getattr(type, "extension_name", None) != "arrow.fixed_shape_tensor":
        return rows
    order = type.permutation or range(len(type.shape))
    return rows.reshape(len(rows), *type.shape).transpose(0, *(axis + 1 for axis in order))


def _unwrapped(array: Any) -> Any:
    array = getattr(array, "storage", array)
    return array.dictionary_decode() if hasattr(array, "dictionary_decode") else array


def _numbers(array: Any) -> Array:
    values: Array = (array.cast("float64", safe=False) if array.null_count else array).to_numpy(zero_copy_only=False)
    return values


def described_classes(schema: Any, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The class names of columns, from the description that Hugging Face's datasets library puts into a schema."""
    classes = {}
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for name in names:
            with suppress(LookupError, TypeError, AttributeError):
                own = features[name]  # a list of class labels has been written in two ways
                classes[name] = tuple(map(str, (own[0] if isinstance(own, list) else own.get("feature", own))["names"]))
    return {name: found for name, found in classes.items() if found}


def described_object_classes(schema: Any, name: str) -> tuple[str, ...]:
    """Those of the class labels within a column of objects."""

    def item(feature: Any) -> Any:
        return feature[0] if isinstance(feature, list) else feature.get("feature", feature)

    with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
        inner = item(json.loads(schema.metadata[b"huggingface"])["info"]["features"][name])
        return tuple(map(str, item(inner[key_among(LABEL_KEYS, inner)])["names"]))
    return ()
