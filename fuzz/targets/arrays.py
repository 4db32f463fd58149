"""IDX, CIFAR, NumPy's files, pickles, torch's files and HDF5."""

import bz2
import gzip
import io
import lzma
import pickle
import zipfile
from functools import partial

import numpy as np

from fuzz.targets.packing import as_tar, as_zip, members, with_tar_checksums
from fuzz.trials import Case, load_and_read, read_folder

from archives import torch_members, torch_series, torch_zip
from support import idx_bytes, noise

_IMAGES, _LABELS = noise(3, 5, 6), np.arange(3, dtype=np.uint8)
_BLANK_ROWS = b"<rows>"  # stands for CIFAR's pixels, so that mutations hit what is around them


def idx_cases(_):
    images, labels = {"train-images-idx3-ubyte": idx_bytes(_IMAGES)}, {"train-labels-idx1-ubyte": idx_bytes(_LABELS)}
    yield Case(images | labels)
    yield Case(labels | images)
    yield Case({"train-labels-idx1-ubyte": idx_bytes(_LABELS.astype("f4"))} | images)
    yield Case({"a.idx4-float": idx_bytes(noise(2, 2, 2, 3) / np.float32(255))})
    yield Case({"a.idx3-double": idx_bytes(_IMAGES[:1, :2].astype("f8"))})
    yield Case({"a.idx3-ubyte.gz": idx_bytes(_IMAGES)})
    for compress in (partial(gzip.compress, mtime=0), bz2.compress, partial(lzma.compress, preset=0)):
        yield Case({"a.idx3-ubyte": compress(idx_bytes(_IMAGES))})
    rows = idx_bytes(np.tile(_LABELS.astype("i4"), (8, 1)).T)
    yield Case({"qmnist-train-labels-idx2-int": rows, "qmnist-train-images-idx3-ubyte": idx_bytes(_IMAGES)})


def cifar_cases(_):
    rows = np.full((2, 3072), 7, np.uint8)

    def short(content):
        return content.replace(rows.tobytes(), _BLANK_ROWS)

    def whole(content):
        return content.replace(_BLANK_ROWS, rows.tobytes())

    ten = {"batch_label": "a", "data": rows, "labels": [3, 9]}
    hundred = {b"data": rows, b"fine_labels": np.array([3, 99]), b"coarse_labels": [np.int64(0), 19], b"filenames": []}
    batch, meta = pickle.dumps(ten, 4), pickle.dumps({"label_names": list("abcdefghij")}, 2)
    for protocol in (2, 4, 5):
        yield Case({"data_batch_1": short(pickle.dumps(ten, protocol))}, pack=whole)
    yield Case({"train": short(pickle.dumps(hundred, 3)), "meta": meta}, pack=whole)
    yield Case({"batches.meta": meta, "data_batch_1": batch}, read_folder)
    binary = b"\3" + bytes(3072)
    yield Case({"data_batch_1.bin": binary})
    yield Case({"train.bin": b"\3" + binary, "fine_label_names.txt": b"a\nb\nc\nd\n"})
    yield Case({"batches.meta.txt": b"a\nb\nc\nd\n", "test_batch.bin": binary}, read_folder)
    archive = as_tar(members({"cifar-10-batches-bin/batches.meta.txt": b"a\nb\nc\nd\n", "é/test_batch.bin": binary}))
    yield Case({"cifar-10-binary.tar": archive.rstrip(b"\0")}, pack=lambda tar: with_tar_checksums(tar + bytes(4096)))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def with_header_lengths(content):
    """A changed `.npy` header gets its new length."""
    first, *rest = content.split(b"\x93NUMPY\1\0")
    fixed = (min(part[2:].find(b"\n") + 1, 65535).to_bytes(2, "little") + part[2:] for part in rest)
    return b"\x93NUMPY\1\0".join([first, *fixed])


def numpy_cases(_):
    images, labels = {"x_train.npy": npy(_IMAGES)}, {"y_train.npy": npy(_LABELS)}
    yield Case(images | labels)
    yield Case({"a.npy": npy(np.asfortranarray(noise(2, 3, 2, 2) / 255))}, pack=with_header_lengths)
    yield Case({"a.npy": npy(noise(2, 6))}, partial(load_and_read, shape=(2, 3)), with_header_lengths)
    for values in (np.eye(3), np.array(["a", "b", "a"]), np.array([b"a", b"b", b"a"])):
        yield Case({"y_train.npy": npy(values)} | images, read_folder, with_header_lengths)
    yield Case({f"img{number}.npy": npy(noise(5, 5, 3)) for number in range(3)}, read_folder, with_header_lengths)
    content = members(
        images | labels | {"classes.npy": npy(np.array([b"a", b"b", b"c"])), "age_train.npy": npy(_LABELS)}
    )
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        yield Case({"a.npz": as_zip(content, method)})
        yield Case({"a.npz": content}, pack=lambda parts, method=method: as_zip(with_header_lengths(parts), method))


def pickle_cases(_):
    pair, labels = (_IMAGES, _LABELS), _LABELS.astype(np.int64)
    for protocol in (2, 4, 5):
        yield Case({"data.pkl": pickle.dumps((pair, pair), protocol)})
    named = {"train": {"images": _IMAGES / np.float32(256), "labels": ["a", "b", "a"], "age": [1, 2.5, 3]}, 7: None}
    yield Case({"data.pkl.gz": pickle.dumps(named, 3)}, read_folder)
    yield Case({"training.pt": torch_series(_IMAGES, labels)})
    yield Case({"training.pt": torch_zip(_IMAGES, labels)})
    content = members(torch_members(_IMAGES, labels))
    yield Case({"training.pt": content}, pack=partial(as_zip, method=zipfile.ZIP_STORED))


def hdf5_cases(folder):
    import h5py

    for storage in ({}, {"chunks": (2, 5, 3), "compression": "gzip"}):
        for version in ("earliest", "latest"):
            with h5py.File(folder / "seed.h5", "w", libver=version) as file:
                file.create_dataset("train/x", data=_IMAGES, **storage)
                file["train/y"], file["classes"] = _LABELS, np.array([b"a", b"b", b"c"])
            yield Case({"a.h5": (folder / "seed.h5").read_bytes()})
