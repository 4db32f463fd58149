"""Input data whose bytes owe nothing to a library's version, since a loader's state holds a hash of them."""

import hashlib
import json
import pickle
import struct
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from archives import write_archive
from support import extra, idx_bytes, write
from tfrecords import write_records

FILES = Path(__file__).parent / "files"
SIDEWAYS = b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)  # EXIF orientation 6


def pixels(*shape, seed=0):
    return np.frombuffer(hashlib.shake_256(b"%d" % seed).digest(int(np.prod(shape))), np.uint8).reshape(shape).copy()


def png(image):
    """Not compressed, since zlib's builds differ. Stored sideways, so that `exif_rotate` shows."""

    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    height, width, channels = image.shape
    rows = b"".join(b"\0" + row.tobytes() for row in np.rot90(image))
    deflated = b"x\1\1" + struct.pack("<HH", len(rows), len(rows) ^ 0xFFFF) + rows + zlib.adler32(rows).to_bytes(4)
    header = struct.pack(">IIBB3x", height, width, 8, {1: 0, 3: 2, 4: 6}[channels])
    chunks = [b"IHDR" + header, b"eXIf" + SIDEWAYS, b"IDAT" + deflated, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def _text(label):
    return label if isinstance(label, str) else json.dumps(label)


def _idx(folder, split, images, labels, prefix=""):
    write(folder / f"{prefix}{split}-images-idx3-ubyte", idx_bytes(images[..., 0]))
    labels = np.array(labels, np.int32)
    write(folder / f"{prefix}{split}-labels-idx{labels.ndim}-ubyte", idx_bytes(labels))


def _cifar(folder, split, images, labels):
    batch = {"data": images.transpose(0, 3, 1, 2).reshape(len(images), -1), "fine_labels": labels}
    write(folder / split, pickle.dumps(batch | {"coarse_labels": list(range(len(images)))}, 4))


def _cifar_rows(folder, split, images, labels):
    rows = np.column_stack([np.uint8(labels), images.transpose(0, 3, 1, 2).reshape(len(images), -1)])
    write(folder / ("data_batch_1.bin" if split == "train" else "test_batch.bin"), rows.tobytes())


def _mat(folder, split, images, labels):
    arrays = {"X": images.transpose(1, 2, 3, 0), "y": np.array([label or 10 for label in labels])[:, None]}
    extra("scipy.io").savemat(folder / f"{split}_32x32.mat", arrays)


def _stl10(folder, split, images, labels):
    write(folder / f"{split}_X.bin", images.transpose(0, 3, 2, 1).tobytes())
    write(folder / f"{split}_y.bin", bytes(label + 1 for label in labels))


def _npy(folder, split, images, labels):
    np.save(folder / f"x_{split}.npy", images)
    np.save(folder / f"y_{split}.npy", labels)


def _npz(folder, split, images, labels):
    ages = np.arange(len(images), dtype=np.int16)
    np.savez(folder / f"{split}.npz", images=images, labels=labels, age=ages, weight=ages / np.float32(4))


def _named(split, images, labels):
    return [(f"{split}/{_text(label)}/{at:02}.png", png(images[at])) for at, label in enumerate(labels)]


def _images(folder, split, images, labels):
    for name, content in _named(split, images, labels):
        write(folder / name, content)


def _archive(folder, split, images, labels, suffix):
    write_archive(folder / f"{split}{suffix}", _named(split, images, labels))


def _webdataset(folder, split, images, labels, field="cls"):
    notes = [_text(label) if field == "cls" else json.dumps({"label": label}) for label in labels]
    pairs = ([(f"{at}.png", png(images[at])), (f"{at}.{field}", note.encode())] for at, note in enumerate(notes))
    write_archive(folder / f"{split}-00000.tar", [member for pair in pairs for member in pair])


def _tfrecord(folder, split, images, labels, encode=np.ndarray.tobytes):
    examples = [
        {"image": encode(images[at]), "label": label.encode() if isinstance(label, str) else label}
        | {"shape": list(images[at].shape), "age": at, "box": [at / 4, 0.5]}
        for at, label in enumerate(labels)
    ]
    write_records(folder / f"{split}.tfrecords", examples)


def _table(folder, split, images, labels, suffix):
    ages = np.arange(len(images), dtype=np.int16)
    more = {"age": ages, "weight": ages / np.float32(4), "id": [f"n{age}" for age in ages]}
    table = extra("pyarrow").table({"image": list(map(png, images)), "label": labels} | more)
    path = folder / f"{split}{suffix}"
    if suffix == ".parquet":
        extra("pyarrow.parquet").write_table(table, path)
    else:
        with extra("pyarrow.ipc").new_file(path, table.schema) as writer:
            writer.write_table(table)


def _write_rows(path, rows):
    write(path, "".join(",".join(map(str, row)) + "\n" for row in rows).encode())


def _csv(folder, split, images, labels):
    rows = [[_text(label), *image[..., 0].ravel()] for image, label in zip(images, labels, strict=True)]
    _write_rows(folder / f"{split}.csv", [["label", *(f"pixel{at}" for at in range(len(rows[0]) - 1))], *rows])


def _csv_of_names(folder, split, images, labels):
    rows = [[f"pictures/{split}{at}.png", _text(label), at, at / 4, f"n{at}"] for at, label in enumerate(labels)]
    for row, image in zip(rows, images, strict=True):
        write(folder / row[0], png(image))
    _write_rows(folder / f"{split}.csv", [["file", "label", "age", "weight", "id"], *rows])


def _lsun(folder, split, images, labels):
    for at, label in enumerate(labels):
        with extra("lmdb").open(str(folder / f"{label}_{split}_lmdb"), sync=False) as db, db.begin(write=True) as entry:
            entry.put(b"%02d" % at, png(images[at]))


def _celeba(folder, split, images, labels):
    first, part = (1, 0) if split == "train" else (101, 2)
    for at, image in enumerate(images):
        write(folder / "img_align_celeba" / (name := f"{first + at:06}.jpg"), png(image))
        for file, value in [("list_eval_partition.txt", part), ("identity_CelebA.txt", labels[at])]:
            with (folder / file).open("a") as notes:
                notes.write(f"{name} {value}\n")


WRITERS = {  # the first word is the format
    "idx": _idx,
    "emnist": partial(_idx, prefix="emnist-digits-"),
    "cifar pickles": _cifar,
    "cifar rows": _cifar_rows,
    "mat": _mat,
    "stl10": _stl10,
    "numpy npy": _npy,
    "numpy npz": _npz,
    "images": _images,
    "archive zip": partial(_archive, suffix=".zip"),
    "archive tar": partial(_archive, suffix=".tar"),
    "webdataset cls": _webdataset,
    "webdataset json": partial(_webdataset, field="json"),
    "tfrecord raw": _tfrecord,
    "tfrecord png": partial(_tfrecord, encode=png),
    "parquet": partial(_table, suffix=".parquet"),
    "arrow": partial(_table, suffix=".arrow"),
    "csv pixels": _csv,
    "csv names": _csv_of_names,
    "lsun": _lsun,
    "celeba": _celeba,
}
SIDES = {"cifar pickles": 32, "cifar rows": 32, "mat": 32, "stl10": 96, "emnist": 28}


def store(kind, folder, mark=None, **splits):
    """Write each split's labels beside noise, or beside images all of the level `mark`."""
    folder, side = Path(folder), SIDES.get(kind, 8)
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (split, labels) in enumerate(splits.items()):
        images = pixels(len(labels), side, side, 3, seed=seed)
        WRITERS[kind](folder, split, images if mark is None else np.full_like(images, mark), labels)
    return folder
