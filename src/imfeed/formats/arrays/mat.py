"""MATLAB files of 32×32 colour images: SVHN's cropped digits, and CIFAR's batches."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.errors import DataError, import_extra
from imfeed.core.native_values import as_dtype, native_dtype
from imfeed.core.ndarrays import Array, shape_text
from imfeed.data.conversion import to_eight_bit
from imfeed.formats.arrays.cifar import CIFAR10_CLASSES
from imfeed.formats.arrays.stored_arrays import Part, array_splits, check_no_copies
from imfeed.formats.arrays.upright import converted, write_rows
from imfeed.formats.format import Openers, Selection, errors_from, refusal
from imfeed.io.storage.compressed import head

_IMAGE = (3, 32, 32)
_PIXELS = 3 * 32 * 32
_KNOWN_NAME = re.compile(r"(?i)(.*(32x32|svhn).*|data_batch_\d+|test_batch)\.mat")
_VARIABLES = ("X", "y", "data", "labels", "fine_labels", "coarse_labels")


def claims(path: Path, start: bytes) -> bool:
    """Only by name, since other .mat files hold the annotations of folders of images."""
    is_cifar100 = path.name in ("train.mat", "test.mat") and (path.parent / "meta.mat").is_file()
    return is_cifar100 or _KNOWN_NAME.fullmatch(path.name) is not None


def open_splits(
    selection: Selection, *, classes: Iterable[str] | None = None, label_type: str | None = None
) -> Openers:
    readers = {name: partial(_parts_of, files, selection) for name, files in selection.by_split().items()}
    return array_splits(selection, readers, classes, label_type)


def _parts_of(files: list[Path], selection: Selection) -> list[Part]:
    parts = [_part_of(file, selection.pixel_options.is_native) for file in files]
    if len({part.classes for part in parts}) > 1:
        raise DataError(f"{', '.join(map(str, files))} are from different data sets, so a label would mean two things.")
    if selection.origin != "list":
        check_no_copies(parts)
    return parts


def _part_of(path: Path, is_native: bool) -> Part:
    store, data, metadata = converted(path, partial(_convert, path, is_native), "native pixels" * is_native)
    dtype = np.dtype(metadata.get("dtype", "uint8"))
    end = metadata["count"] * _PIXELS * dtype.itemsize
    columns = dict(zip(metadata["columns"], data[end:].view(np.int64).reshape(-1, metadata["count"]), strict=True))
    images, labels = data[:end].view(dtype).reshape(-1, *_IMAGE), columns.pop("label")
    classes = tuple("0123456789") if metadata["svhn"] else _cifar_classes(path, hundred=bool(columns))
    return Part(str(path), images, labels, store, "NCHW", columns, classes)


def _convert(path: Path, is_native: bool, target: BinaryIO) -> dict[str, Any]:
    found = variables_in(path, _VARIABLES)
    svhn = "X" in found and found["X"].shape[:3] == (32, 32, 3) and found["X"].ndim <= 4
    if svhn:  # MATLAB drops a last axis of length 1
        images = found["X"].reshape(32, 32, 3, found["X"].size // _PIXELS, order="F").transpose(3, 2, 0, 1)
        keys = {"label": "y"}
    elif "data" in found and found["data"].shape[1:] == (_PIXELS,):
        images = found["data"]
        keys = {"label": "fine_labels" if "fine_labels" in found else "labels", "coarse_label": "coarse_labels"}
    else:
        held = ", ".join(f"{name} of {shape_text(value.shape)}" for name, value in found.items()) or "neither"
        raise DataError(
            f"{path} is not SVHN, with X of 32×32×3×N, nor CIFAR, with data of N×3072: it has {held}. "
            "For other arrays, use scipy.io.loadmat and imfeed.from_arrays."
        )
    if not len(images):
        raise DataError(f"{path} holds no images.")
    if keys["label"] not in found:
        raise DataError(f"{path} has images but no {keys['label']}: it may be cut short. Download or copy it again.")
    with errors_from(path):
        columns = {name: _numbers(found[key], key, len(images)) for name, key in keys.items() if key in found}
        if svhn:
            columns["label"] = _digits(columns["label"])
        images = as_dtype(images, native_dtype(images.dtype)) if is_native else to_eight_bit(images, quantize=False)
        write_rows(images, target)
    target.writelines(column.tobytes() for column in columns.values())
    return {"count": len(images), "columns": list(columns), "svhn": svhn, "dtype": images.dtype.name}


def _numbers(values: Array, key: str, count: int) -> Array:
    if values.size != count:
        raise ValueError(f"It holds {count} images, but {key} has {values.size} labels.")
    return whole_numbers(values, key)


def whole_numbers(values: Array, key: str) -> Array:
    if values.dtype.kind not in "uif" or not ((np.abs(values) < 2.0**63).all() and (values % 1 == 0).all()):
        raise ValueError(f"The labels in {key} are not whole numbers.")
    return values.ravel().astype(np.int64)


def _digits(labels: Array) -> Array:
    """SVHN writes the digit 0 as 10. A copy in which that has been fixed is fine, and a mixture is not SVHN."""
    wrong = (labels > 10) | (labels < int(10 in labels))
    if wrong.any():
        record = int(wrong.argmax())
        raise ValueError(f"Record {record} has the label {labels[record]}, but SVHN's are 1 to 10, with 10 for 0.")
    return labels % 10


def _cifar_classes(path: Path, *, hundred: bool) -> tuple[str, ...] | None:
    name, key = ("meta.mat", "fine_label_names") if hundred else ("batches.meta.mat", "label_names")
    if (meta := path.with_name(name)).is_file() and key in (found := variables_in(meta, (key,))):
        return tuple("".join(map(str, np.ravel(cell))).strip() for cell in found[key].ravel())
    return CIFAR10_CLASSES if not hundred and "_batch" in path.name else None


def variables_in(path: Path, names: tuple[str, ...], *, squeezed: bool = False) -> dict[str, Array]:
    start = head(path)
    if path.name == "digitStruct.mat":
        raise DataError(
            f"{path} holds the boxes of SVHN's whole house numbers, which imfeed does not read. "
            "The cropped digits are in train_32x32.mat and test_32x32.mat, or load('svhn')."
        )
    if start.startswith((b"MATLAB 7.3", b"\x89HDF")):
        raise DataError(
            f"{path} is a MATLAB v7.3 file, which is HDF5. Save it with -v7, or use h5py and imfeed.from_arrays. "
            "h5py gives MATLAB's axes in reverse order, so transpose them."
        )
    if start[126:128] not in (b"IM", b"MI"):
        raise refusal(path, "a MATLAB file of version 5 to 7")
    scipy_io = import_extra("scipy.io", "Reading .mat files")
    try:
        found = scipy_io.loadmat(str(path), variable_names=names, appendmat=False, squeeze_me=squeezed)
    except MemoryError:
        raise
    except Exception as error:  # SciPy has no one class for a bad file
        raise DataError(f"{path} is truncated or damaged ({error}). Download or copy it again.") from None
    return {name: np.asarray(found[name]) for name in names if name in found}
