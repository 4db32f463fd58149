"""The same labelled images, stored in each way that imfeed reads differently."""

import io
import pickle
from functools import partial

import numpy as np

import imfeed

from archives import torch_zip, write_archive
from image_files import encoded
from support import extra, idx_bytes, noise, write
from tfrecords import write_records

SIDE = 32


def samples(seed=0, count=24):
    """Several pages of pixels, and labels in the order in which a folder lists them."""
    return noise(count, SIDE, SIDE, 3, seed=seed), (np.arange(count) >= count // 2 - seed).astype(np.int64)


def _idx(folder, images, labels, suffix=""):
    write(folder / f"train-images-idx4-ubyte{suffix}", idx_bytes(images))
    write(folder / f"train-labels-idx1-ubyte{suffix}", idx_bytes(labels.astype(np.uint8)))


def _npy(folder, images, labels):
    np.save(folder / "x_train.npy", images)
    np.save(folder / "y_train.npy", labels)


def _npz(folder, images, labels, save=np.savez):
    content = io.BytesIO()
    save(content, x_train=images, y_train=labels)
    write(folder / "data.npz", content.getvalue())


def _hdf5(folder, images, labels, **storage):
    with extra("h5py").File(folder / "data.h5", "w") as file:
        file.create_dataset("train/images", data=images, **storage)
        file["train/labels"] = labels


def _pickle(folder, images, labels):
    write(folder / "train.pkl", pickle.dumps((images, labels), 4))


def _torch(folder, images, labels):
    write(folder / "training.pt", torch_zip(images, labels))


def _cifar(folder, images, labels):
    rows = np.column_stack([labels.astype(np.uint8), images.transpose(0, 3, 1, 2).reshape(len(images), -1)])
    write_archive(folder / "cifar-10-binary.tar", [("cifar-10-batches-bin/data_batch_1.bin", rows.tobytes())])


def _records(folder, images, labels, encode=np.ndarray.tobytes):
    examples = ({"image": encode(image), "label": label} for image, label in zip(images, labels, strict=True))
    write_records(folder / f"train_{SIDE}x{SIDE}.tfrecords", examples)


def _folder(folder, images, labels):
    for number, image in enumerate(images):
        write(folder / f"{number * 2 // len(images)}/{number:03}.png", encoded(image))


def _archive(folder, images, labels, suffix):
    names = (f"{label}/{number:03}.png" for number, label in enumerate(labels))
    write_archive(folder / f"photos{suffix}", zip(names, map(encoded, images), strict=True))


def _shards(folder, images, labels, count, suffix=".tar"):
    for shard, numbers in enumerate(np.array_split(np.arange(len(images)), count)):
        members = [(f"{at}.png", encoded(images[at])) for at in numbers]
        members += [(f"{at}.cls", b"%d" % labels[at]) for at in numbers]
        write_archive(folder / f"train-{shard:05}{suffix}", sorted(members, key=lambda each: int(each[0][:-4])))


def _table(folder, images, labels, suffix):
    table = extra("pyarrow").table({"image": list(map(encoded, images)), "label": labels})
    if suffix == ".parquet":
        extra("pyarrow.parquet").write_table(table, folder / "train.parquet")
    else:
        with extra("pyarrow.ipc").new_file(folder / "train.arrow", table.schema) as writer:
            writer.write_table(table)


def _csv(folder, images, labels):
    rows = [["label", *(f"pixel{at}" for at in range(images[0].size))]]
    rows += [[label, *image.ravel()] for image, label in zip(images, labels, strict=True)]
    write(folder / "train.csv", "".join(",".join(map(str, row)) + "\n" for row in rows).encode())


KINDS = {
    "idx": _idx,
    "gzipped idx": partial(_idx, suffix=".gz"),
    "npy": _npy,
    "npz": _npz,
    "compressed npz": partial(_npz, save=np.savez_compressed),
    "hdf5": _hdf5,
    "compressed hdf5": partial(_hdf5, compression="gzip"),
    "pickle": _pickle,
    "torch": _torch,
    "cifar": _cifar,
    "raw records": _records,
    "png records": partial(_records, encode=encoded),
    "folder": _folder,
    "zip": partial(_archive, suffix=".zip"),
    "tar": partial(_archive, suffix=".tar"),
    "2 shards": partial(_shards, count=2),
    "20 shards": partial(_shards, count=20),
    "gzipped shards": partial(_shards, count=2, suffix=".tar.gz"),
    "parquet": partial(_table, suffix=".parquet"),
    "arrow": partial(_table, suffix=".arrow"),
    "csv": _csv,
}


def store(kind, folder, seed=0, count=24):
    """Returns the images and the labels. A folder's names, and so its labels, are the same for every seed."""
    folder.mkdir(parents=True, exist_ok=True)
    images, labels = samples(seed, count)
    KINDS[kind](folder, images, labels)
    return images, samples(0, count)[1] if kind == "folder" else labels


def splits_in(folder):
    is_csv = (folder / "train.csv").exists()
    return imfeed.load(folder, **({"shape": (SIDE, SIDE, 3), "layout": "NHWC"} if is_csv else {}))


def epoch_of(dataset):
    return joined(imfeed.Loader(dataset, 8, dtype="uint8"))


def joined(batches):
    return tuple(map(np.concatenate, zip(*batches, strict=True)))


def same(found, expected):
    return all(np.array_equal(one, other) for one, other in zip(found, expected, strict=True))
