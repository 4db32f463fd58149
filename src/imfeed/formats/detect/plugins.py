"""Formats from other packages: `register_format`, and the entry-point group `imfeed.formats`."""

import warnings
from collections.abc import Callable, Iterable
from functools import cache, partial
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any

from imfeed.core.errors import DataError
from imfeed.data import Dataset
from imfeed.formats.detect.precedence import FORMATS, PLUGIN_PRIORITY
from imfeed.formats.format import Format, Selection, errors_from
from imfeed.formats.options import MISPLACED_OPTIONS
from imfeed.formats.shards import check_one_split, missing_shards

_KEPT_BY_LOAD = {"source", "split", "root", "download", "format", "storage_options", *MISPLACED_OPTIONS}
_NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_registered: dict[str, Format] = {}


def register_format(
    name: str,
    read: Callable[..., Dataset],
    *,
    suffixes: str | Iterable[str] = (),
    claims: Callable[[Path, bytes], bool] | None = None,
) -> None:
    """Teach `imfeed.load` a format. It ranks below every built-in one. This function is provisional, and may change.

    Splits follow from the names of files and folders. In a folder, the files nearest the top are read, and those in
    the folders of other splits. A glob such as `"mosaics/**/*.tiles"` reads files at every depth.

    Args:
        name: What `format=` calls it.
        read: Takes the list of one split's paths, and returns a `Dataset`. Its other named arguments are the format's
            options. If one of them is `on_error`, it is given `"raise"` or `"skip"`; otherwise skipping is refused.
            Its `ValueError` or `TypeError` becomes a `DataError` that names the files.
        suffixes: The endings of its files' names, such as `".tiles"`, in any case.
        claims: Says whether a file is the format's, from its path and its first 512 bytes, which are decompressed.
            A file needs to pass only one of `suffixes` and `claims`.
    """
    if not (isinstance(name, str) and name):
        raise TypeError(f"The name of a format must be a word such as 'tiles', but is {name!r}.")
    if name in FORMATS or name in _registered:
        raise ValueError(f"There is already a format named {name!r}. Choose another name.")
    if not callable(read) or not (claims is None or callable(claims)):
        raise TypeError(f"read and claims must be functions, but are {read!r} and {claims!r}.")
    given = [suffixes] if isinstance(suffixes, str) else list(suffixes)
    if not all(isinstance(suffix, str) and suffix.strip(".") for suffix in given) or not (given or claims):
        raise ValueError(f"Say which files are in the format {name}, with suffixes=['.{name}'] or with claims=.")
    endings = tuple(f".{suffix.lower().removeprefix('.')}" for suffix in given)
    _registered[name] = Format(
        name, PLUGIN_PRIORITY, partial(_claims, name, endings, claims), _PluginOpener(name, read)
    )


def plugin_formats() -> dict[str, Format]:
    """The first call imports the installed plug-ins, so call this only where the built-in formats do not settle it."""
    _load_entry_points()
    return _registered


@cache
def _load_entry_points() -> None:
    """Each names a module that registers its formats when it is imported, or a function that does when called."""
    from importlib.metadata import entry_points

    for entry in entry_points(group="imfeed.formats"):
        try:
            if callable(loaded := entry.load()):
                loaded()
        except Exception as error:
            _warn_of_fault(f"The imfeed plug-in {entry.name} ({entry.value}) cannot be loaded", error)


def _claims(
    name: str, endings: tuple[str, ...], claims: Callable[[Path, bytes], bool] | None, path: Path, start: bytes
) -> bool:
    try:
        return path.name.lower().endswith(endings) or bool(claims and claims(path, start))
    except Exception as error:
        _warn_of_fault(f"The claims function of the format {name} failed, so it does not get the file", error)
        return False


def _warn_of_fault(what: str, error: Exception) -> None:
    """Not a DataWarning: a program that makes those errors must not fail over a plug-in that it does not use."""
    warnings.warn(f"{what}: {type(error).__name__}: {error}", RuntimeWarning, stacklevel=2)


class _PluginOpener:
    """Makes a plug-in's `read` into a Format's `open`."""

    def __init__(self, name: str, read: Callable[..., Dataset]) -> None:
        parameters = list(signature(read).parameters.values())
        if not parameters or parameters[0].kind in (Parameter.KEYWORD_ONLY, Parameter.VAR_KEYWORD):
            raise TypeError(f"The read function of the format {name} must take a list of files as its first argument.")
        named = {each.name: each for each in parameters[1:] if each.kind in _NAMED}
        if taken := sorted(named.keys() & _KEPT_BY_LOAD):
            raise ValueError(f"The format {name} cannot have the option {taken[0]!r}, which load keeps. Rename it.")
        self._name, self._read, self._can_skip = name, read, named.pop("on_error", None) is not None
        self._required = [option for option, each in named.items() if each.default is each.empty]
        self.__signature__ = Signature([parameters[0], *named.values()])  # where `Format.options` looks

    def __call__(self, selection: Selection, /, **options: Any) -> dict[str, Callable[[], Dataset]]:
        if missing := [option for option in self._required if option not in options]:
            raise TypeError(f"The {self._name} format needs the option {missing[0]!r}. Pass {missing[0]}= to load.")
        if self._can_skip:
            options["on_error"] = "skip" if selection.skip_errors else "raise"
        elif selection.skip_errors:
            raise ValueError(f'The {self._name} format cannot skip bad samples. Leave out on_error="skip".')

        def open_split(split: str, files: list[Path]) -> Dataset:
            check_one_split(files, split, selection)
            if selection.origin == "folder" and (gap := missing_shards(files)):
                raise DataError(f"{gap} Copy the rest, or name the files with a glob.")
            return self._dataset(files, options)

        return {split: partial(open_split, split, files) for split, files in selection.by_split().items()}

    def _dataset(self, files: list[Path], options: dict[str, Any]) -> Dataset:
        with errors_from(
            f"{files[0]}{f' or one of {len(files) - 1:,} more files' * (len(files) > 1)}, as {self._name}"
        ):
            dataset = self._read(list(files), **options)
        if not isinstance(dataset, Dataset):
            raise TypeError(
                f"The read function of the format {self._name} returned a {type(dataset).__name__}. "
                "It must return an imfeed.Dataset, as imfeed.from_arrays does."
            )
        return dataset
