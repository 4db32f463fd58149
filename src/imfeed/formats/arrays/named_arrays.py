"""Data sets in files of arrays. Names and shapes tell which arrays are the images and labels of which split."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from imfeed.core.arguments import as_tuple, suggestion, whole_number
from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, as_text
from imfeed.data.labels import LabelReader, RawLabels
from imfeed.data.sources.source import Source
from imfeed.data.split_names import split_in, words
from imfeed.formats.arrays.array_doubts import check_are_batches, doubt_columns, warn_of_unread
from imfeed.formats.arrays.class_files import classes_of
from imfeed.formats.arrays.flat_rows import square_advice
from imfeed.formats.arrays.npy_images import NpyImages, hold_one_image_each, is_one_image
from imfeed.formats.arrays.saved_array import (
    CLASS_KEYS,
    IMAGE_WORDS,
    LABEL_WORDS,
    Container,
    SavedArray,
    file_words,
    stem_of,
)
from imfeed.formats.arrays.saved_pixels import has_mnist_rows, read_pixels
from imfeed.formats.arrays.stored_arrays import Part, check_no_copies, source_of
from imfeed.formats.folder_tree import is_companion
from imfeed.formats.format import Openers, Selection, errors_from
from imfeed.formats.options import LabelKey, checked_keys, keys_in, label_type_for


@dataclass(frozen=True)
class _ArrayOptions:
    image_key: str | None
    label_key: LabelKey
    shape: tuple[int, ...] | None
    layout: str | None
    labels: LabelReader
    quantize: bool
    selection: Selection


def open_arrays(
    container: Container,
    selection: Selection,
    *,
    image_key: str | None = None,
    label_key: LabelKey = None,
    shape: Sequence[int] | None = None,
    layout: str | None = None,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    quantize: bool = False,
) -> Openers:
    """`shape=(H, W, C)` unfolds flat rows. `layout` is as in `from_arrays`."""
    label_key = checked_keys(image_key, label_key, "an array")
    sides = None if shape is None else tuple(whole_number("shape", side, 1) for side in as_tuple(shape))
    if sides is not None and len(sides) not in (2, 3):
        raise ValueError(f"shape must be (H, W) or (H, W, C), but is {shape!r}.")
    (pixel_options := selection.pixel_options).check_quantize(quantize)
    is_plain = not (image_key or label_key or sides or classes or (layout and not pixel_options.is_native))
    if is_plain and hold_one_image_each(selection.files, layout):
        images_in = partial(NpyImages, layout=layout, options=pixel_options, quantize=quantize)
        return {name: partial(images_in, files) for name, files in selection.by_split().items()}
    labels = LabelReader(classes, label_type_for(label_key, label_type), lambda: _all_labels(arrays, options))
    options: _ArrayOptions = _ArrayOptions(image_key, label_key, sides, layout, labels, quantize, selection)
    arrays: list[SavedArray] = []
    broken: dict[str, DataError] = {}
    for file in _with_partners(selection, container):
        try:
            arrays += [array.in_encoding(selection.text_encoding) for array in container.arrays_in(file)]
        except DataError as error:
            broken.setdefault(selection.split_of(file), error)
    found = _image_arrays(arrays, options)
    if not found:
        raise next(iter(broken.values()), None) or _no_images(arrays, selection, options)
    container.warn_of_unread(found[0].file)
    class_files = _class_files(found, arrays, options)
    splits: dict[str, list[SavedArray]] = {}
    for images in found:
        split = class_files[images.file][0] if class_files else selection.split_of(images.file, images.key)
        splits.setdefault(split, []).append(images)
    _account_for_files(found, arrays, options)
    names = {file: name for file, (_, name) in class_files.items()}
    opener = partial(_open_classes, names) if names else partial(_open_split, arrays)
    openers: Openers = {name: partial(opener, each, options) for name, each in splits.items()}
    return openers | {name: partial(_raise, error) for name, error in broken.items()}


def _raise(error: DataError) -> Source:
    raise error


def _family(file: Path) -> tuple[Path, tuple[str, ...]]:
    """What `x_train.npy` and `y_train.npy` have in common."""
    return file.parent, tuple(word for word in file_words(file) if word not in IMAGE_WORDS | LABEL_WORDS)


def _with_partners(selection: Selection, container: Container) -> list[Path]:
    """A file of images that was named alone brings the file of labels beside it."""
    files = list(selection.files)
    if selection.origin != "folder":
        named, families = set(files), set(map(_family, files))
        for folder in dict.fromkeys(file.parent for file in files):
            beside = (file for file in sorted(folder.iterdir()) if container.suffix.search(file.name))
            labels = (file for file in beside if file not in named and LABEL_WORDS & set(file_words(file)))
            files += [file for file in labels if _family(file) in families]
    return files


def _matches(array: SavedArray, key: str) -> bool:
    """`images` matches `train_images` too, so that one key serves all splits."""
    name = array.key or stem_of(array.file)
    return name == key or [word for word in words(name) if not split_in(word)] == words(key)


def _image_arrays(arrays: list[SavedArray], options: _ArrayOptions) -> list[SavedArray]:
    if options.image_key is not None:
        return [array for array in arrays if _matches(array, options.image_key)]
    candidates = [array for array in arrays if not array.role_words & LABEL_WORDS]
    shaped = [array for array in candidates if len(array.shape) >= (2 if options.shape else 3)]
    shaped = shaped or [array for array in candidates if has_mnist_rows(array)]
    named = [array for array in shaped if array.role_words & IMAGE_WORDS]
    return named or shaped


def _class_files(
    images: list[SavedArray], arrays: list[SavedArray], options: _ArrayOptions
) -> dict[Path, tuple[str, str]]:
    """A glob or a list joins files without labels, unless `label_type` asks for some."""
    is_asked = options.labels.label_type is not None
    if options.label_key or not (is_asked or options.selection.origin == "folder"):
        return {}
    files = [array.file for array in images]
    if len(set(files)) < len(files) or any(_holds_labels(array, None) for array in arrays):
        return {}
    if any(split_in(array.key) or is_one_image(array.shape) for array in images):
        return {}
    return classes_of(files, options.selection, is_asked=is_asked)


def _account_for_files(images: list[SavedArray], arrays: list[SavedArray], options: _ArrayOptions) -> None:
    selection, keys = options.selection, keys_in(options.label_key) or (None,)
    labels = {array.file for array in arrays if any(_holds_labels(array, key) for key in keys)}
    labels -= (holders := {array.file for array in images})
    selection.account.use(labels, "labels")
    read = holders | labels | {array.file for array in arrays if array.key in CLASS_KEYS}
    unread = [file for file in dict.fromkeys(array.file for array in arrays) if file not in read]
    selection.account.leave_out(unread, "arrays that are named neither as the images nor as their labels")
    counts = {array.shape[0] for array in images if array.shape}
    lost = [array for array in arrays if array.file not in read and array.shape and array.shape[0] in counts]
    if (lost := [array for array in lost if not is_companion(array.file.name)]) and not options.image_key:
        warn(
            f"{lost[0]} is not read, though it has a row for each image. If it holds the images or the labels, name "
            "it with image_key= or label_key=. Otherwise, list the files to read."
        )


def _no_images(arrays: list[SavedArray], selection: Selection, options: _ArrayOptions) -> Exception:
    where = selection.files[0] if len(selection.files) == 1 else selection.root
    held = ", ".join(f"{array.key or array.file.name} of shape {array.shape}" for array in arrays[:8]) or "no arrays"
    if options.image_key is not None:
        close = suggestion(options.image_key, (array.key for array in arrays))
        return ValueError(f"image_key is {options.image_key!r}, but {where} holds {held}.{close}")
    rows = [array for array in arrays if len(array.shape) == 2 and not array.role_words & LABEL_WORDS]
    for array in () if rows else arrays:
        if array.dtype.hasobject:
            array.read()
    widest = max((array.shape[1] for array in rows), default=0)
    advice = f" For flat rows, pass shape=(H, W, C).{square_advice(widest)}" if rows else ""
    return DataError(f"{where} holds no array of images, only {held}.{advice}")


def _open_classes(names: dict[Path, str], images: list[SavedArray], options: _ArrayOptions) -> Source:
    options.selection.require_all_splits()
    classes = options.labels.classes or tuple(sorted(set(names.values())))
    parts = [_part_of(each, [], [], options) for each in images]
    check_no_copies(parts)
    for at, each in enumerate(images):
        if (name := names[each.file]) not in classes:
            raise DataError(f"{each.file} holds the class {name!r}, which classes= lacks. Add it there.")
        parts[at] = replace(parts[at], labels=np.full(each.shape[0], classes.index(name)), classes=classes)
    options.selection.account.field_from("label", "the names of the files")
    return source_of(parts, options.labels, options.selection.pixel_options, options.quantize)


def _open_split(arrays: list[SavedArray], images: list[SavedArray], options: _ArrayOptions) -> Source:
    kinds = {tuple(word for word in (*file_words(a.file), *words(a.key)) if not word.isdigit()): a for a in images}
    if len({a.file for a in images}) < len(images) or (len(kinds) > 1 and options.selection.origin == "folder"):
        first, second, *_ = kinds.values() if len(kinds) > 1 else images
        if is_one_image(first.shape) and is_one_image(second.shape):
            raise DataError(f"{first} and {second} seem to be one image each. Stack them, or use imfeed.from_sequence.")
        remedy = "Choose with image_key="
        if first.file != second.file:
            remedy += ', list the files to join them, or pass label_type="class" if each file is a class'
        raise DataError(f"Both {first} and {second} could be the images. {remedy}.")
    families: dict[object, list[SavedArray]] = {}
    for array in arrays:
        families.setdefault(_family(array.file), []).append(array)
    strays = _strays(images[0], arrays) if len(images) == 1 else []
    parts = [_part_of(each, families[_family(each.file)], strays, options) for each in images]
    if options.selection.origin != "list":
        check_no_copies(parts)
    if options.labels.label_type and not any(_holds_labels(array, None) or options.label_key for array in arrays):
        held = ", ".join(array.key or array.file.name for array in arrays[:8])
        raise DataError(f"No array beside {images[0]} is named as labels are. Choose among {held} with label_key=.")
    bare = [part.origin for part in parts if part.labels is None]
    if len(bare) == len(parts) and not options.layout:
        check_are_batches(images, any_channels=options.selection.pixel_options.is_native)
    doubt_columns(parts[0])
    if not options.image_key and (unread := _unread_beside(images[0], arrays, options)):
        warn_of_unread(unread[0])
    if 0 < len(bare) < len(parts):
        warn(f"{bare[0]} has no labels, unlike other files of its split, so its samples get none.")
    classes = _listed_classes([array for array in arrays if array.file == images[0].file])
    has_text = any(part.labels is not None and part.labels.dtype.kind in "US" for part in parts)
    if has_text and not (classes or options.labels.classes):
        is_class = options.labels.label_type in (None, "class")
        classes = _listed_classes(arrays) or (options.labels.names if is_class else None)
    parts = [replace(part, classes=classes) for part in parts]
    return source_of(parts, options.labels, options.selection.pixel_options, options.quantize)


def _unread_beside(images: SavedArray, arrays: list[SavedArray], options: _ArrayOptions) -> list[SavedArray]:
    """Masks, depth maps and the like in the same file, which have too many axes for a column."""
    keys = keys_in(options.label_key) or (None,)
    return [
        array
        for array in arrays
        if array.file == images.file and array is not images and split_in(array.key) == split_in(images.key)
        if len(array.shape) > 2 and array.shape[0] == images.shape[0]
        if not any(_holds_labels(array, key) for key in keys)
    ]


def _listed_classes(arrays: list[SavedArray]) -> tuple[str, ...] | None:
    lists = (array for array in arrays if array.key in CLASS_KEYS and array.dtype.kind in "US")
    return next((tuple(as_text(array.read()[1]).ravel().tolist()) for array in lists), None)


def _all_labels(arrays: list[SavedArray], options: _ArrayOptions) -> list[Callable[[], RawLabels]]:
    def read(array: SavedArray) -> RawLabels:
        return RawLabels(np.atleast_1d(_label_values(array)), lambda row: f"sample {row} of {array}")

    options.selection.require_all_splits()
    key = next(iter(keys_in(options.label_key)), None)
    return [partial(read, array) for array in arrays if _holds_labels(array, key)]


def _strays(images: SavedArray, arrays: list[SavedArray]) -> list[SavedArray]:
    """Files of one array that may hold the labels of a split's only images, whatever else their names say."""
    place = images.file.parent, split_in(images.file.name)
    beside = (array for array in arrays if not (array.key or split_in(images.key)) and array is not images)
    return [array for array in beside if (array.file.parent, split_in(array.file.name)) == place]


def _part_of(images: SavedArray, family: list[SavedArray], strays: list[SavedArray], options: _ArrayOptions) -> Part:
    split = split_in(images.key)
    others = [array for array in family if array is not images and split_in(array.key) == split]
    relatives = [array for array in others if array.file == images.file]
    related_files = [array for array in others if array.file != images.file]
    chosen: list[SavedArray] = []
    for key in keys_in(options.label_key) or (None,):
        if found := _labels_among(relatives, images, key) or _labels_among(related_files or strays, images, key):
            chosen.append(found)
        elif key is not None:
            raise ValueError(f"label_key is {key!r}, but beside {images} are only {[a.key for a in relatives]}.")
    columns = {
        _column_name(array.key): array.read()[1].copy()
        for array in relatives
        if all(array is not each for each in chosen) and array.shape[:1] == images.shape[:1] and len(array.shape) < 3
        if not array.dtype.hasobject and array.key not in CLASS_KEYS
    }
    native = options.selection.pixel_options.is_native
    store, pixels, layout = read_pixels(
        images, options.shape, options.layout, quantize=options.quantize, is_native=native
    )
    origin = f"{images} with {', '.join(map(str, chosen))}" if chosen else str(images)
    keys = () if isinstance(options.label_key, str) else keys_in(options.label_key)
    with errors_from(origin):
        labels = list(map(_label_values, chosen))
        if keys and (labels := [np.column_stack(labels)])[0].shape[1:] != (len(keys),):
            raise ValueError("Each array in a list for label_key must have one number for each image.")
    if chosen:
        split = options.selection.split_of(images.file, images.key)
        options.selection.account.field_from("label", ", ".join(map(str, chosen)), split=split)
    options.selection.account.field_from("*", "the other arrays beside the images")
    return Part(origin, pixels, next(iter(labels), None), store, layout, columns, label_keys=keys)


def _column_name(key: str) -> str:
    groups = ("_".join(word for word in group.split("_") if not split_in(word)) for group in key.split("/"))
    return "/".join(filter(None, groups))


def _label_values(array: SavedArray) -> Array:
    """PatchCamelyon's labels are N×1×1×1."""
    values = array.read()[1]
    return values.reshape(-1) if values.shape[1:] == (1, 1, 1) else values


def _holds_labels(array: SavedArray, key: str | None) -> bool:
    if key is not None:
        return _matches(array, key)
    return bool(array.role_words & LABEL_WORDS or array.key == "arr_1") and array.key not in CLASS_KEYS


def _labels_among(arrays: list[SavedArray], images: SavedArray, key: str | None) -> SavedArray | None:
    named = [array for array in arrays if _holds_labels(array, key)]
    if len(named) > 1 and key is None:
        raise DataError(f"Both {named[0]} and {named[1]} could be the labels of {images}. Pass label_key=.")
    return named[0] if named else None
