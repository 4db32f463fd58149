"""`imfeed.pack`: from a data set to files of records."""

import json
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from imfeed.core.arguments import flag, one_of, whole_number
from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers
from imfeed.data import Dataset
from imfeed.data.pixels import Pixels
from imfeed.data.sources.scanning import scan
from imfeed.engine.chains import Chain
from imfeed.engine.left_behind import is_left_behind
from imfeed.engine.planning import planned
from imfeed.engine.transform import Transforms, checked_transforms, seen_by
from imfeed.formats.tfrecord import schema
from imfeed.formats.tfrecord.example import Feature, serialize
from imfeed.formats.tfrecord.framing import framed
from imfeed.formats.tfrecord.layouts import shape_in_name
from imfeed.runtime.draws import sample_keys
from imfeed.tools.packing.destination import shard_paths, staged
from imfeed.tools.packing.encoding import ENCODINGS, encoded, prepare
from imfeed.tools.packing.presets import preset_size, preset_transforms
from imfeed.transforms import Resize, Transform
from imfeed.transforms.parameters import size_pair


def pack(
    dataset: Dataset,
    path: str | os.PathLike[str],
    *,
    transforms: Transforms = (),
    encoding: str = "raw",
    quality: int = 95,
    preset: str | None = None,
    size: int | Sequence[int] | None = None,
    shards: int = 1,
    seed: int = 0,
    overwrite: bool = False,
) -> list[Path]:
    """Write a data set as TFRecords, in order, and return the files. They appear whole or not at all.

    Args:
        dataset: The samples. Labels of any kind, class names and numeric columns are kept, but no masks,
            objects, depth maps or second images. Deep pixels are kept exactly, raw and without transforms.
        path: The file. Shards get suffixes such as `-00000-of-00004`.
        transforms: Applied once to each image, after `preset` and `size`, with the draws of a Loader's first epoch.
        encoding: `raw`, `png` or `jpeg`.
        quality: For `jpeg`, on 1..100. Colour is not subsampled.
        preset: The geometry of `celeba`, `celeba-hq`, `lsun`, `mp3d`, `celeba-syn-inward` or `celeba-syn-outward`.
        size: (height, width) to scale to. A preset otherwise takes it from a name like `celeba_64x64`, or has its own.
        shards: The number of files.
        seed: Decides the draws of random transforms and presets.
        overwrite: Whether to replace the file, or its shards, if they exist.

    >>> import imfeed
    >>> (file,) = imfeed.pack(imfeed.load("shapes", "test"), "shapes.tfrecords")
    >>> imfeed.load(file, "train")
    <imfeed.Dataset: 2,000 images of 32×32×3, 10 classes>
    """
    if not isinstance(dataset, Dataset):
        raise TypeError(
            f"pack takes an imfeed Dataset, but got a {type(dataset).__name__}. Choose one split, as in data['train'], "
            "or wrap your own data with imfeed.from_arrays or imfeed.from_sequence."
        )
    if not len(dataset):
        raise ValueError("The data set is empty, so there is nothing to pack.")
    if whole_number("shards", shards, 1) > len(dataset):
        raise ValueError(f"{len(dataset)} samples cannot fill {shards} shards. Choose fewer.")
    if whole_number("quality", quality, 1) > 100:
        raise ValueError(f"quality must be on 1..100, but is {quality}.")
    path = Path(path).expanduser()
    if not path.name or path.suffix in (".gz", ".zlib"):
        raise ValueError(f"pack writes a plain file, so {path} is no name for it. Give one like train.tfrecords.")
    one_of("encoding", encoding, ENCODINGS)
    steps = (*_geometry(preset, size, path), *checked_transforms(transforms))
    if dataset._reader.bit_depth:
        _check_lossless(encoding, steps)
    _check_targets(dataset, steps)
    if steps:
        prepare(dataset._reader, steps)
        _warn_of_masks(dataset, Chain(steps))
    columns, files = _packable_columns(dataset), shard_paths(path, int(shards))
    examples = _examples(dataset, steps, whole_number("seed", seed), encoding, int(quality), columns)
    with staged(path, files, flag("overwrite", overwrite)) as folder, closing(examples):
        for file in files:
            (folder / file.name).touch()  # skipping can leave a shard empty
        metadata = _metadata(dataset, columns)
        for shard, members in groupby(examples, lambda example: example[0] * len(files) // len(dataset)):
            _write(folder / files[shard].name, (features for _, features in members), metadata)
        if not any((folder / file.name).stat().st_size for file in files):
            raise DataError(f"None of the {len(dataset)} samples can be read, so {path} was not written.")
    return files


def _geometry(preset: str | None, size: int | Sequence[int] | None, path: Path) -> list[Transform]:
    if preset is None:
        return [] if size is None else [Resize(size_pair("size", size))]
    named = shape_in_name(path)
    sides = preset_size(preset, named[:2] if named and size is None else size)
    if named and named[:2] != sides:
        raise ValueError(f"The size is {sides[0]}x{sides[1]}, but {path.name} says otherwise. Make the two agree.")
    return preset_transforms(preset, sides)


def _check_lossless(encoding: str, transforms: Sequence[Transform]) -> None:
    if encoding != "raw":
        raise ValueError(f"Deep pixels are packed raw, and not as {encoding}. Leave out encoding.")
    if transforms:
        raise ValueError(
            "Deep pixels are packed as they are stored. Leave out transforms, preset and size, and give the transforms "
            "to the Loader. To shrink the images first, pack dataset.cache(max_side=...)."
        )


def _check_targets(dataset: Dataset, transforms: Sequence[Transform]) -> None:
    """Targets that were only found beside the images give a warning, since earlier releases packed those images."""
    if needy := next((each for each in transforms if seen_by([each])), None):
        remedy = "Use Map, which takes the image alone" if "samples" in seen_by([needy]) else "Leave it out"
        raise ValueError(f"{needy!r} works on a sample's targets, and pack writes none. {remedy}.")
    if not (names := list(dataset._fields.spatial)):
        return
    removed = ", ".join(f"{name}=None" if name.isidentifier() else f"**{{{name!r}: None}}" for name in names)
    lost = f"Records hold no masks, objects, depth maps or second images, such as {' and '.join(map(repr, names))}"
    remedy = f"pack dataset.with_fields({removed}). For fast reading with targets, use dataset.cache()."
    if any(each.fields.get(name) == "with_fields" for each in dataset._fields.provenances for name in names):
        raise ValueError(f"{lost}. To write the images without them, {remedy}")
    moved = " After the transforms, they may no longer fit the images either." * bool(transforms)
    warn(f"{lost}, so those are left out.{moved} If that is meant, {remedy}")


def _warn_of_masks(dataset: Dataset, chain: Chain) -> None:
    for name, field in dataset._fields.by_name().items():
        if field.given_by != "kind" and is_left_behind(field, dataset, [chain]):
            warn(
                f"The field {name!r} has the images' shape, as masks do, but only the images are cropped, flipped or "
                "resized, so the two no longer match in the records. Leave out transforms, preset and size."
            )


def _packable_columns(dataset: Dataset) -> dict[str, Array]:
    columns = {}
    for name, column in dataset.columns.items():
        if column.dtype.kind not in "buif" or not column.size:
            warn(f"The column {name!r} holds no numbers, and is left out of the records.")
        elif name in ("img", "shape", "label") or name.startswith("imfeed/"):
            warn(f"The column {name!r} is left out, since records need its name.")
        else:
            if column.dtype.kind == "f" and not np.array_equal(column, column.astype(np.float32), equal_nan=True):
                warn(f"The column {name!r} is rounded to float32, as records hold it.")
            if dataset._fields.columns[name].kind == "tags":
                warn(
                    f"The column {name!r} is kept as rows of 0 and 1. Records hold the names only of the label's tags."
                )
            columns[name] = column
    return columns


def _metadata(dataset: Dataset, columns: dict[str, Array]) -> dict[str, Feature]:
    """What the first record of each file says about all."""
    forms = {name: {"dtype": column.dtype.name, "shape": column.shape[1:]} for name, column in columns.items()}
    metadata: dict[str, Feature] = {schema.COLUMNS_KEY: [json.dumps(forms).encode()]}
    if dataset.classes:
        metadata[schema.CLASSES_KEY] = [name.encode(errors="backslashreplace") for name in dataset.classes]
    return metadata


def _examples(
    dataset: Dataset,
    transforms: tuple[Transform, ...],
    seed: int,
    encoding: str,
    quality: int,
    columns: dict[str, Array],
) -> Generator[tuple[int, dict[str, Feature]], None, None]:
    """Each sample's position and features. Images are read, transformed and encoded on all cores."""
    reader, labels, repeats = dataset._reader, dataset.labels, dataset._repeats
    marks: dict[str, Feature] = {schema.VERSION_KEY: np.array([1]), schema.ENCODING_KEY: [encoding.encode()]}
    if labels is not None and (kind := dataset.fields["label"].kind) != "class":
        # In every record, so that they are not read as classes if the first is damaged.
        marks[schema.VERSION_KEY] = np.array([2])
        marks[schema.LABEL_TYPE_KEY] = [kind.encode()]
        marks[schema.LABEL_SHAPE_KEY] = np.array(labels.shape[1:], np.int64)
        labels = labels.astype(np.uint8) if kind == "tags" else labels
    if depth := reader.bit_depth:
        marks[schema.VERSION_KEY] = np.array([3])
        marks[schema.DTYPE_KEY] = [depth.dtype.encode()]
        marks[schema.WHITE_KEY] = [repr(float(depth.white)).encode()]  # as text, since a float list would round it
    numbers = columns if labels is None else {"label": labels, **columns}

    def examples(positions: Integers, pixels: Pixels) -> list[tuple[int, dict[str, Feature]]]:
        ids = dataset._ids[positions]
        if transforms:
            keys = sample_keys(seed, 0, ids, None if repeats is None else repeats[positions])
            images = planned(Chain(transforms), pixels, keys, lambda at: reader.describe(int(ids[at]))).as_images()
        else:
            images = pixels.images()
        return list(map(example, positions.tolist(), images))

    def example(position: int, image: Array) -> tuple[int, dict[str, Feature]]:
        own = {name: np.asarray(values[position]) for name, values in numbers.items()}
        return position, {"img": [encoded(image, encoding, quality)], "shape": np.array(image.shape), **own, **marks}

    for part in scan(reader, dataset._ids, examples, "Packing"):
        yield from part


def _write(path: Path, examples: Iterator[dict[str, Feature]], metadata: dict[str, Feature]) -> None:
    with path.open("wb") as file:
        for features in chain([next(examples) | metadata], examples):
            file.write(framed(serialize(features)))
        file.flush()
        os.fsync(file.fileno())
