"""The data sets that have names: their official files, and where those are served."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from imfeed.catalog.record_sets import RECORD_SETS


@dataclass(frozen=True)
class Download:
    name: str
    size: int
    sha256: str
    is_sound: Callable[[Path], bool] | None = None
    """Checks the structure of a file that has no published hash, and takes the place of `sha256`."""


@dataclass(frozen=True)
class Entry:
    name: str
    format: str
    mirrors: tuple[str, ...]
    splits: dict[str, tuple[Download, ...]]
    folder: str
    """Where torchvision puts the downloads under its root. imfeed does the same, so the two can share them."""
    other_places: tuple[str, ...] = ()
    """The files and folders, under a root, that other tools make of the downloads."""


def _idx_splits(*files: tuple[int, str]) -> dict[str, tuple[Download, ...]]:
    names = [f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
    downloads = [Download(name, *file) for name, file in zip(names, files, strict=True)]
    return {"train": tuple(downloads[:2]), "test": tuple(downloads[2:])}


def _cifar(name: str, archive: Download, folder: str, binary_folder: str) -> Entry:
    stem = archive.name.removesuffix("-python.tar.gz")
    unpacked = (folder, binary_folder, f"{folder}-target/{folder}")
    packed = (archive.name, f"{stem}-binary.tar.gz", f"{folder}-target_archive", f"{folder}.tar.gz")
    mirrors = ("https://www.cs.toronto.edu/~kriz/",)
    return Entry(name, "cifar", mirrors, {"train": (archive,), "test": (archive,)}, "", unpacked + packed)


ENTRIES = {
    entry.name: entry
    for entry in (
        Entry(
            "mnist",
            "idx",
            (
                "https://ossci-datasets.s3.amazonaws.com/mnist/",
                "https://storage.googleapis.com/cvdf-datasets/mnist/",
                "http://yann.lecun.com/exdb/mnist/",
            ),
            _idx_splits(
                (9912422, "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"),
                (28881, "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"),
                (1648877, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
                (4542, "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"),
            ),
            "MNIST/raw",
            ("mnist.npz",),
        ),
        Entry(
            "fashion-mnist",
            "idx",
            (
                "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
                "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
            ),
            _idx_splits(
                (26421880, "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"),
                (29515, "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"),
                (4422102, "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"),
                (5148, "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"),
            ),
            "FashionMNIST/raw",
        ),
        Entry(
            "kmnist",
            "idx",
            ("http://codh.rois.ac.jp/kmnist/dataset/kmnist/",),
            _idx_splits(
                (18165135, "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4"),
                (29497, "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17"),
                (3041136, "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5"),
                (5120, "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c"),
            ),
            "KMNIST/raw",
        ),
        _cifar(
            "cifar10",
            Download(
                "cifar-10-python.tar.gz", 170498071, "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce"
            ),
            "cifar-10-batches-py",
            "cifar-10-batches-bin",
        ),
        _cifar(
            "cifar100",
            Download(
                "cifar-100-python.tar.gz", 169001437, "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7"
            ),
            "cifar-100-python",
            "cifar-100-binary",
        ),
    )
}
NAMES = (*ENTRIES, *RECORD_SETS, "shapes")
_ALIASES = {"fmnist": "fashion-mnist", "fashion": "fashion-mnist", "kuzushijimnist": "kmnist"}


def squashed(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def known_name(text: str) -> str | None:
    """The name in its one spelling: `Fashion_MNIST` and `CIFAR-10` give `fashion-mnist` and `cifar10`."""
    return ({squashed(name): name for name in NAMES} | _ALIASES).get(squashed(text))
