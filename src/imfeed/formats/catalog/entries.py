"""The named data sets: their official files, and where those are served."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from imfeed.core.arguments import one_of
from imfeed.formats.catalog.record_sets import RECORD_SETS


@dataclass(frozen=True)
class Download:
    name: str
    size: int | None
    sha256: str
    is_valid: Callable[[Path], bool] | None = None
    """Checks the structure of a file that has no published hash, and takes the place of `sha256`."""


@dataclass(frozen=True)
class CatalogEntry:
    name: str
    format: str
    mirrors: tuple[str, ...]
    splits: dict[str, tuple[Download, ...]]
    folder: str
    """Where torchvision puts the downloads under its root. imfeed does the same, so the two can share them."""
    other_places: tuple[str, ...] = ()
    """The files and folders, under a root, that other tools make of the downloads."""
    counts: dict[str, int] = field(default_factory=dict)
    """The official number of images in each split."""
    own_files: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each split, patterns of file names that only this data set has, best first."""
    on_demand: tuple[str, ...] = ()
    """Large, rarely used splits, which are downloaded only when they are asked for."""
    variant: str | None = None


def _idx_splits(*files: tuple[int, str]) -> dict[str, tuple[Download, ...]]:
    names = [f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
    downloads = [Download(name, *file) for name, file in zip(names, files, strict=True)]
    return {"train": tuple(downloads[:2]), "test": tuple(downloads[2:])}


def _cifar(name: str, archive: Download, folder: str, binary_folder: str) -> CatalogEntry:
    stem = archive.name.removesuffix("-python.tar.gz")
    unpacked = (folder, binary_folder, f"{folder}-target/{folder}")
    packed = (archive.name, f"{stem}-binary.tar.gz", f"{folder}-target_archive", f"{folder}.tar.gz")
    mirrors = ("https://www.cs.toronto.edu/~kriz/",)
    counts = {"train": 50000, "test": 10000}
    return CatalogEntry(name, "cifar", mirrors, dict.fromkeys(counts, (archive,)), "", unpacked + packed, counts)


def _svhn() -> CatalogEntry:
    files = {
        "train": (182040794, "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8"),
        "test": (64275384, "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b"),
        "extra": (1329278602, "a133a4beb38a00fcdda90c9489e0c04f900b660ce8a316a5e854838379a71eb3"),
    }
    return CatalogEntry(
        "svhn",
        "mat",
        ("http://ufldl.stanford.edu/housenumbers/",),
        {split: (Download(f"{split}_32x32.mat", *file),) for split, file in files.items()},
        "",
        counts={"train": 73257, "test": 26032, "extra": 531131},
        own_files={split: (f"{split}_32x32.mat",) for split in files},
        on_demand=("extra",),
    )


def _stl10() -> CatalogEntry:
    archive = Download(
        "stl10_binary.tar.gz", 2640397119, "f31fd99273a1acb8609c8db427cebb1de3f71de77758cdc0e22956e1289b9866"
    )
    counts = {"train": 5000, "test": 8000, "unlabeled": 100000}
    return CatalogEntry(
        "stl10",
        "stl10",
        ("http://ai.stanford.edu/~acoates/stl10/",),
        dict.fromkeys(counts, (archive,)),
        "",
        ("stl10_binary",),
        counts,
        {split: (f"{split}_X.bin", archive.name) for split in counts},
        on_demand=("unlabeled",),
    )


def _emnist(variant: str, train: int, test: int) -> CatalogEntry:
    archive = Download("gzip.zip", 561753746, "fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e")
    counts = {"train": train, "test": test}
    return CatalogEntry(
        f"emnist-{variant}",
        "emnist",
        ("https://biometrics.nist.gov/cs_links/EMNIST/",),
        dict.fromkeys(counts, (archive,)),
        "EMNIST/raw",
        ("EMNIST/raw/gzip", "gzip", "raw"),
        counts,
        {split: (f"emnist-{variant}-{split}-images?idx3-ubyte*", archive.name) for split in counts},
        variant=variant,
    )


def _qmnist() -> CatalogEntry:
    prefixes = {"train": "qmnist-train", "test": "qmnist-test", "nist": "xnist"}
    hashes = {
        "qmnist-train-images-idx3-ubyte.gz": "9e26a7bf1683614e065d7b76460ccd52807165b3f22561fb782bd9f38c52b51d",
        "qmnist-train-labels-idx2-int.gz": "2c05dc77f6b916b38e455e97ab129a42a444f3dbef09b278a366f82904e0dd9f",
        "qmnist-test-images-idx3-ubyte.gz": "43fc22bf7498b8fc98de98369d72f752d0deabc280a43a7bcc364ab19e57b375",
        "qmnist-test-labels-idx2-int.gz": "9fbcbe594c3766fdf4f0b15c5165dc0d1e57ac604e01422608bb72c906030d06",
        "xnist-images-idx3-ubyte.xz": "f075553993026d4359ded42208eff77a1941d3963c1eff49d6015814f15f0984",
        "xnist-labels-idx2-int.xz": "db042968723ec2b7aed5f1beac25d2b6e983b9286d4f4bf725f1086e5ae55c4f",
    }
    splits = {
        split: tuple(Download(name, None, sha256) for name, sha256 in hashes.items() if name.startswith(prefix))
        for split, prefix in prefixes.items()
    }
    return CatalogEntry(
        "qmnist",
        "idx",
        ("https://raw.githubusercontent.com/facebookresearch/qmnist/master/",),
        splits,
        "QMNIST/raw",
        ("raw",),
        {"train": 60000, "test": 60000, "nist": 402953},
        {split: (f"{prefix}-images?idx3-ubyte*",) for split, prefix in prefixes.items()},
        on_demand=("nist",),
    )


ENTRIES = {
    entry.name: entry
    for entry in (
        CatalogEntry(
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
        CatalogEntry(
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
        CatalogEntry(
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
        _svhn(),
        _stl10(),
        _qmnist(),
        _emnist("balanced", 112800, 18800),
        _emnist("byclass", 697932, 116323),
        _emnist("bymerge", 697932, 116323),
        _emnist("digits", 240000, 40000),
        _emnist("letters", 124800, 20800),
        _emnist("mnist", 60000, 10000),
    )
}
GENERATED = ("shapes", "shape-scenes")
NAMES = (*ENTRIES, *RECORD_SETS, *GENERATED)
_ALIASES = {"fmnist": "fashion-mnist", "fashion": "fashion-mnist", "kuzushijimnist": "kmnist", "emnist": "emnist"}


def squashed(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def known_name(text: str) -> str | None:
    """The canonical name: `Fashion_MNIST` and `CIFAR-10` give `fashion-mnist` and `cifar10`."""
    return ({squashed(name): name for name in NAMES} | _ALIASES).get(squashed(text))


def entry_of(name: str, variant: object = None) -> CatalogEntry:
    """`emnist` needs a variant, which `emnist-letters` has in its name."""
    if name != "emnist":
        return ENTRIES[name]
    variants = [entry.variant for entry in ENTRIES.values() if entry.variant]
    if variant is None:
        raise ValueError(f"EMNIST is six data sets. Name one: {', '.join(f'emnist-{each}' for each in variants)}.")
    return ENTRIES[f"emnist-{one_of('variant', variant, variants)}"]
