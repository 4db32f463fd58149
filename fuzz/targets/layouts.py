"""The files that are peculiar to STL-10, EMNIST, CelebA and Hugging Face's repositories."""

import gzip
import zipfile

import numpy as np

from fuzz.targets.packing import as_tar, as_zip, members, with_tar_checksums
from fuzz.trials import Case, read_folder

from image_files import encoded
from support import idx_bytes, noise


def stl10_cases(_):
    names, labels, images = {"class_names.txt": b"a\nb\n"}, {"test_y.bin": b"\2"}, {"test_X.bin": bytes(3 * 96 * 96)}
    yield Case(names | labels | images, read_folder)
    archive = as_tar(members({f"stl10_binary/{name}": content for name, content in (names | labels | images).items()}))
    yield Case({"stl10_binary.tar": archive.rstrip(b"\0")}, pack=lambda tar: with_tar_checksums(tar + bytes(1 << 15)))
    yield Case({"stl10_binary.tgz": gzip.compress(archive, mtime=0)})


def emnist_cases(_):
    files = {
        "emnist-letters-mapping.txt": b"1 65 97\n2 66 98\n",
        "emnist-letters-test-images-idx3-ubyte": idx_bytes(noise(2, 3, 4)),
        "emnist-letters-test-labels-idx1-ubyte": idx_bytes(np.uint8([2, 1])),
    }
    for name, content in files.items():
        yield Case({name: content} | files, read_folder)
    yield Case({"gzip.zip": members(files)}, pack=as_zip)
    for method in (zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA):
        yield Case({"gzip.zip": as_zip(members(files), method)})


def celeba_cases(_):
    images = {f"img_align_celeba/00000{number}.jpg": encoded(noise(3, 2, 3), "JPEG") for number in (1, 2)}
    tables = {
        "list_eval_partition.txt": b"000001.jpg 0\n000002.jpg 2\n",
        "identity_CelebA.txt": b"000001.jpg 7\n000002.jpg 10177\n",
        "list_landmarks_align_celeba.csv": b"000001.jpg%b\n000002.jpg%b\n" % (b",69" * 10, b",109" * 10),
    }
    for name, content in tables.items():
        yield Case({name: content} | tables | images, read_folder)


def card_cases(_):
    images = {f"{name}/{at}.png": encoded(noise(2, 2, 3)) for name in ("a/cat", "a/dog", "b/cat") for at in range(2)}
    tables = {"one.csv": b"file,label\na/cat/0.png,x\n", "two.csv": b"1,0,9,9,0\n"}
    for configs in (
        "- config_name: default\n  data_files:\n  - split: train\n    path: a/**\n  - split: dev\n    path: [b/*/0.*]",
        "- config_name: x\n  data_dir: a\n  default: true\n- config_name: y\n  data_files: &all '**/*.png'",
        "- {config_name: z, data_files: [{split: test, path: one.csv}, {split: train, path: 't?o.csv'}]}",
    ):
        card = f"---\nconfigs:\n{configs}\nlicense: mit\n---\nText\n".encode()
        yield Case({"README.md": card} | images | tables, read_folder)
