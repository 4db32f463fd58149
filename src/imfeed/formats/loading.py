"""`imfeed.load`: from a name, a path, a URL, a glob or a list of files to data sets."""

import os
from collections.abc import Callable, Iterable, Mapping, Sized
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from imfeed.core.arguments import USE_FROM_TABLE, flag, is_table, one_of, suggestion
from imfeed.data import Dataset
from imfeed.data.sources.source import Source
from imfeed.data.split_names import canonical
from imfeed.data.splits import Splits
from imfeed.formats.arrays import qmnist
from imfeed.formats.catalog import shape_scenes, shapes, tiny_nerf
from imfeed.formats.catalog.entries import ENTRIES, GENERATED, NAMES, entry_of, known_name
from imfeed.formats.catalog.local import open_local
from imfeed.formats.catalog.named import NamedData
from imfeed.formats.catalog.record_sets import RECORD_SETS
from imfeed.formats.detect.opening import check_options, format_at, open_path
from imfeed.formats.detect.scene_files import IsAScene
from imfeed.formats.detect.selecting import is_pattern
from imfeed.formats.label_agreement import LabelAgreement
from imfeed.formats.options import MISPLACED_OPTIONS
from imfeed.io.remote.address import is_url, with_braces_expanded

if TYPE_CHECKING:
    from imfeed.formats.urls.fetching import RemoteData

_Path: TypeAlias = str | os.PathLike[str]


@overload
def load(
    source: _Path | Iterable[_Path],
    split: None = None,
    *,
    root: _Path | None = None,
    download: bool = True,
    format: str | None = None,
    on_error: str = "raise",
    storage_options: Mapping[str, Any] | None = None,
    reduced_decoding: bool = False,
    stream: bool = False,
    cache_size: int | str | None = None,
    **options: Any,
) -> Mapping[str, Dataset]: ...
@overload
def load(
    source: _Path | Iterable[_Path],
    split: str,
    *,
    root: _Path | None = None,
    download: bool = True,
    format: str | None = None,
    on_error: str = "raise",
    storage_options: Mapping[str, Any] | None = None,
    reduced_decoding: bool = False,
    stream: bool = False,
    cache_size: int | str | None = None,
    **options: Any,
) -> Dataset: ...
def load(
    source: _Path | Iterable[_Path],
    split: str | None = None,
    *,
    root: _Path | None = None,
    download: bool = True,
    format: str | None = None,
    on_error: str = "raise",
    storage_options: Mapping[str, Any] | None = None,
    reduced_decoding: bool = False,
    stream: bool = False,
    cache_size: int | str | None = None,
    **options: Any,
) -> Mapping[str, Dataset] | Dataset:
    """Open a data set, as a read-only mapping from split name to `Dataset`, or as the one that `split` names.

    Args:
        source: A name, a file, a folder, a glob, or a list of files. `./mnist` is a path, and `mnist` a name.
            Any but a name may be an `https://`, `s3://`, `gs://` or `hf://` URL.
        split: `train`, `valid`, `test`, or any other that the data has. `val`, `t10k` and the like serve too.
        root: Where to look for a name first, and where to download it. A relative path is taken from there.
        download: Whether a name may be downloaded when no copy is found, and whether a URL's server may be asked.
        format: Settles a doubt about the format, which is otherwise recognised.
        on_error: `skip` passes over samples that cannot be read, in formats whose samples fail one by one.
        storage_options: For fsspec, where the source has URLs: credentials, an endpoint or headers.
        reduced_decoding: Decode a JPEG at 1/2, 1/4 or 1/8 scale where the loader then shrinks it by 2 or more
            again. That is faster, and changes its pixels a little.
        stream: Fetch the WebDataset, Parquet or TFRecord shards at a URL as they are needed, and not all at first.
        cache_size: The most that streaming keeps on disk, in bytes or as text. By default `"50GB"`.
        options: The format's own, such as `shape`, `image_key`, `label_key` and `quantize`.

    >>> data = load("shapes")
    >>> list(data), data["test"]
    (['train', 'test'], <imfeed.Dataset: 2,000 images of 32×32×3, 10 classes>)
    """
    skip_errors = one_of("on_error", on_error, ("raise", "skip")) == "skip"
    reduces = flag("reduced_decoding", reduced_decoding)
    if not (split is None or isinstance(split, str)):
        raise TypeError(f"split must be a name such as 'train', but is {split!r}.")
    if option := next(filter(MISPLACED_OPTIONS.get, options), None):
        raise TypeError(f"{option!r} is not an option of load. {MISPLACED_OPTIONS[option]}")
    if is_url(root):
        raise ValueError("root must be a local folder. Give the whole URL as the source.")
    if flag("stream", stream):
        streamed = _streamed(source, download, cache_size, storage_options, format, options, skip_errors, reduces)
        return streamed if split is None else streamed[split]
    if cache_size is not None:
        raise ValueError("cache_size= bounds what streaming keeps on disk. Pass stream=True too, or leave it out.")
    folder = None if root is None else Path(root).expanduser()
    name = name_meant(source, folder, format, options.get("variant"))
    unfetched: Callable[[], list[str]] = list
    if name == "shapes":
        check_options(options, ["classes", "label_type"], "shapes")
        openers = shapes.open_splits(**options)
    elif name == "shape-scenes":
        check_options(options, ["instance_masks"], name)
        openers = shape_scenes.open_splits(**options)
    elif name in RECORD_SETS:
        openers = open_local(RECORD_SETS[name], folder, format, options, skip_errors)
    elif name:
        entry = entry_of(name, options.get("variant"))
        one_of(f"The format of {name}", format or entry.format, [entry.format])
        if entry.variant:
            one_of(f"The variant of {name}", options.get("variant") or entry.variant, [entry.variant])
        named = NamedData(entry, folder, flag("download", download), options)
        openers, unfetched = named.openers(split), named.unfetched
    elif tiny_nerf.is_its_name(source):
        raise IsAScene(source)
    elif is_url(source):
        remote = _remote(source, download, storage_options)
        openers = remote.openers(split and canonical(split), format, options, skip_errors)
    else:
        located = _located(source, folder, partial(_remote, download=download, storage_options=storage_options))
        openers = open_path(located, format, options, skip_errors=skip_errors, accounts=True)
    if name and name not in RECORD_SETS:
        openers = {split: partial(_of_named_set, name, opener) for split, opener in openers.items()}
    agreement = LabelAgreement(openers, options.get("label_type"))
    datasets = {name: partial(_dataset, name, each, agreement, skip_errors, reduces) for name, each in openers.items()}
    splits = Splits(datasets, "use data['train'].split(0.1)", unfetched)
    return splits if split is None else splits[split]


def name_meant(source: object, root: Path | None, format: object, variant: object) -> str | None:
    """The data set that a string names. `svhn` and the like give way to a path that holds other data."""
    if not isinstance(source, str) or not (name := known_name(source)):
        return None
    entry = entry_of(name, "balanced") if name in (*ENTRIES, "emnist") else None
    path = (root or Path()) / source
    if name == "shape-scenes" and path.exists():  # earlier releases read such a path
        return None
    if not (entry and entry.own_files and path.exists() and (found := format or format_at(path))):
        return name
    if found != entry.format or (name == "emnist" and variant is None):
        return None
    # QMNIST's format is one that any data may have.
    return None if found == "idx" and not any(map(qmnist.is_its_file, path.rglob("*"))) else name


def _of_named_set(name: str, opener: Callable[[], Source]) -> Source:
    """The catalog chose the format, and not the user."""
    source = opener()
    rows = {"source": "images that imfeed draws"} if name in GENERATED else dict(source.provenance.rows)
    rows["format"] = f"that of the named data set {name}"
    source.provenance = replace(source.provenance, rows=tuple(rows.items()))
    return source


def _dataset(
    split: str, opener: Callable[[], Source | Dataset], agreement: LabelAgreement, skip_errors: bool, reduces: bool
) -> Dataset:
    opened = opener()
    if isinstance(opened, Source):
        opened.skip_errors, opened.reduced_decoding = skip_errors, reduces
        opened = Dataset(opened)
    agreement.check(split, opened)
    return opened


def _streamed(
    source: Any,
    download: bool,
    cache_size: int | str | None,
    storage_options: Mapping[str, Any] | None,
    format: str | None,
    options: dict[str, Any],
    skip_errors: bool,
    reduces: bool,
) -> Splits[Dataset]:
    from imfeed.formats.streaming.streamed_source import StreamedSource

    listed: list[Any] = (
        [source] if isinstance(source, str | set | Mapping) or not isinstance(source, Iterable) else list(source)
    )
    if not (listed and all(map(is_url, listed))):
        raise ValueError(
            'stream=True is for URLs. Local shards are read where they lie, and shuffle="shards" gives them the '
            "same order."
        )
    if not flag("download", download):
        raise ValueError("stream=True fetches shards all the time, so download=False cannot hold. Choose one.")
    urls = source if isinstance(source, str) else [each for url in listed for each in with_braces_expanded(url)]
    streamed = StreamedSource(
        urls, cache_size, storage_options, format, options, skip_errors=skip_errors, reduced_decoding=reduces
    )
    return Splits(streamed.openers(), "use data['train'].split(0.1)")


def _remote(urls: str | list[str], download: bool, storage_options: Mapping[str, Any] | None) -> "RemoteData":
    from imfeed.formats.urls.fetching import RemoteData

    return RemoteData(urls, flag("download", download), storage_options)


def _located(source: Any, root: Path | None, remote: Callable[[list[str]], "RemoteData"]) -> Path | list[Path]:
    if isinstance(source, str | os.PathLike):
        if source == "":
            raise ValueError("The source is an empty string. Give a name or a path.")
        path = (root or Path()) / os.path.expanduser(source)
        if (
            isinstance(source, str)
            and Path(source).name == source
            and not (path.suffix or path.exists() or is_pattern(source))
        ):
            names = (*NAMES, tiny_nerf.ENTRY.name)
            raise _NoSuchSource(
                f"{source!r} is neither a file or folder, nor the name of a data set ({', '.join(names)})."
                f"{suggestion(source, names)}"
            )
        return path
    if _is_table(source):
        raise TypeError(
            f"load takes a name, a path, a glob or a list of files, but got a {type(source).__name__}. {USE_FROM_TABLE}"
        )
    files = list(source) if isinstance(source, Iterable) and not isinstance(source, set | Mapping) else [source]
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise TypeError(
            f"load takes a name, a path, a glob or a list of files, but got a {type(source).__name__}. "
            "For data in memory, use imfeed.from_arrays or imfeed.from_sequence."
        )
    files = [each for file in files for each in (with_braces_expanded(file) if is_url(file) else [file])]
    urls = list(filter(is_url, files))
    fetched = iter(remote(urls).paths() if urls else ())
    return [next(fetched) if is_url(file) else (root or Path()) / os.path.expanduser(file) for file in files]


def _is_table(source: object) -> bool:
    if isinstance(source, Mapping):
        return any(isinstance(column, Sized) and not isinstance(column, str) for column in source.values())
    return is_table(source)


class _NoSuchSource(FileNotFoundError, ValueError):
    """A bare word may have been meant as a path or as a name."""
