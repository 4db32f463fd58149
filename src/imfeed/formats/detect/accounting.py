"""Finds the files that a format left unread, and warns of those that may be data or annotations."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from imfeed.core.errors import DataError, warn
from imfeed.core.printing import and_more
from imfeed.data.split_names import split_in
from imfeed.formats.account import Account
from imfeed.formats.archives.webdataset import is_numbered
from imfeed.formats.arrays.checkpoints import is_named_as_model
from imfeed.formats.clutter import clutter_folders, is_clutter
from imfeed.formats.companions import companions_of
from imfeed.formats.detect.precedence import ARCHIVE, FORMATS, IMAGES, WEBDATASET
from imfeed.formats.detect.searches import MANY_IMAGES, claims_among
from imfeed.formats.detect.unpacking import is_archive, unpacked_beside
from imfeed.formats.folder_tree import Folder, is_companion, unread_images
from imfeed.formats.format import Format, Selection
from imfeed.formats.matches import without_images
from imfeed.formats.shards import series_of
from imfeed.io.file_names import has_image_suffix, suffix_of

_TABLES = ("csv", "parquet", "arrow")
"""Their rows may name any image."""
_MODEL_SUFFIXES = ("pkl", "pickle", "joblib", "bin", "h5", "hdf5", "npz")
_MOST_GROUPS = 200
"""Data may lie at the top of a whole disk, which is not worth listing."""
_MOST_ARCHIVES = 16
_MOST_NAMED = 3


@dataclass(frozen=True)
class UnusedFiles:
    """Files of one folder that have one suffix."""

    folder: Path
    names: Sequence[str]

    @property
    def first(self) -> Path:
        return self.folder / self.names[0]


def account_for(given: Selection, read: Selection, format: Format) -> list[UnusedFiles]:
    """Warn of what `given` holds beyond what was `read` and beyond clutter, and return it."""
    if given.is_named:
        return []
    account, files = read.account, without_images(read.files)
    if not any(_unused(given, files, account, format)):
        return []
    if format not in (ARCHIVE, WEBDATASET):  # with those, the unpacked images would have been read instead
        for archive in itertools.islice(filter(is_archive, files), _MOST_ARCHIVES):
            _compare(archive, read, is_read=True)
    archives = (each.folder / name for each in _unused(given, files, account, format) for name in each.names)
    for archive in list(itertools.islice(filter(is_archive, archives), _MOST_ARCHIVES)):
        _compare(archive, read, is_read=False)
    unused = list(_unused(given, files, account, format))
    _warn_of(unused, read, format)
    return unused


def listed(groups: Sequence[UnusedFiles], root: Path) -> str:
    """The first of each suffix comes first, so that a thousand captions do not hide one table."""
    firsts = {suffix_of(each.names[0]): each.first for each in reversed(groups)}
    every = (each.folder / name for each in groups for name in each.names[:_MOST_NAMED])
    return some_of(list(dict.fromkeys([*sorted(firsts.values()), *every])), root, sum(len(e.names) for e in groups))


def some_of(paths: Sequence[Path], root: Path, count: int | None = None) -> str:
    top, shown = root.absolute(), [path.absolute() for path in paths[:_MOST_NAMED]]
    names = [str(path.relative_to(top) if top in path.parents else path) for path in shown]
    return ", ".join(names) + and_more((count or len(paths)) - len(names))


def _unused(given: Selection, files: Sequence[Path], account: Account, format: Format) -> Iterator[UnusedFiles]:
    """What is neither among the `files` that are read, nor in the account, nor clutter."""
    known: defaultdict[Path, set[str]] = defaultdict(set)
    suffixes: defaultdict[Path, set[str]] = defaultdict(set)
    for path, suffix in (*account.used, *account.left_out, *((file.absolute(), None) for file in files)):
        if suffix:
            suffixes[path].add(suffix)
        else:
            known[path.parent].add(path.name)
    for shard in (file.absolute() for file in files if file.suffix == ".tar"):
        known[shard.parent].add(f"{shard.stem}.parquet")  # img2dataset's table of addresses
    examples = {series_of(file.name): file.name for file in files[:1000]}.values()
    side_files = {name for example in examples for name in companions_of(example)}
    has_images = format.owns_images or (format.name in _TABLES and given.is_format_chosen)

    def groups() -> Iterator[UnusedFiles]:
        for folder, names in _listings(given, with_images=not has_images, skips=is_known):
            above = [folder.absolute(), *folder.absolute().parents]
            if any(map(is_known, above)):
                continue
            rest: Iterable[str] = set(names) - known[above[0]] - side_files
            if used := [re.escape(suffix) for each in above for suffix in suffixes.get(each, ())]:
                rest = itertools.filterfalse(re.compile(rf"(?is).*\.({'|'.join(used)})").fullmatch, rest)
            by_suffix = itertools.groupby(sorted(sorted(rest), key=suffix_of), suffix_of)
            for suffix, same in by_suffix:
                if kept := _without_clutter(list(same), names, suffix in map(suffix_of, examples)):
                    yield UnusedFiles(folder, kept)

    def is_known(folder: Path) -> bool:
        return folder.name in known.get(folder.absolute().parent, ())

    return itertools.islice(groups(), _MOST_GROUPS)


def _without_clutter(names: list[str], beside: Sequence[str], are_like_data: bool) -> list[str]:
    """`names` share a suffix. Beside data in `train.pt`, `test.pt` is no checkpoint."""
    if suffix_of(names[0]) in ("gz", "xz", "bz2"):
        plain = set(beside)
        names = [name for name in names if name.rpartition(".")[0] not in plain]
    if are_like_data and suffix_of(names[0]) in ("pt", "pth"):
        return list(filter(split_in, names))
    if suffix_of(names[0]) in _MODEL_SUFFIXES:
        names = [name for name in names if not is_named_as_model(Path(name))]
    return list(itertools.filterfalse(is_clutter, names))


def _listings(
    given: Selection, *, with_images: bool, skips: Callable[[Path], bool]
) -> Iterator[tuple[Path, list[str]]]:
    """Each folder that the user pointed into, with the names of its files."""
    if not given.folder:
        by_folder: dict[Path, list[str]] = {}
        for file in given.files if with_images else without_images(given.files):
            by_folder.setdefault(file.parent, []).append(file.name)
        yield from by_folder.items()
        return
    waiting: list[Folder] = [given.folder]
    for folder in waiting:  # those nearest the top come first
        try:
            names = folder.others + folder.images.sorted_names() if with_images else folder.others
        except DataError:
            yield folder.path.parent, [folder.path.name]
            continue
        if names and "pyvenv.cfg" in names and folder is not given.folder:
            continue
        if names:
            yield folder.path, names
        clutter = clutter_folders(folder.folders)
        waiting += [each for name, each in folder.folders.items() if not (name in clutter or skips(each.path))]


def _compare(archive: Path, read: Selection, *, is_read: bool) -> None:
    if not (found := unpacked_beside(archive, is_read=is_read)):
        return
    state = "differs from" if found.differing else "matches"
    if is_read:
        read.account.leave_out(found.files, f"an unpacked copy, which {state} {archive.name}")
    else:
        read.account.leave_out(archive, f"an archive that {state} the unpacked files")
    if found.differing and is_read:
        warn(
            f"{archive} is read, but what was unpacked beside it differs, at {found.differing}. "
            f"To read the unpacked files, load {str(found.files[0].parent)!r}, and otherwise the archive by its path."
        )
    elif found.differing and not read.is_format_chosen:
        warn(
            f"The unpacked files are read, but they differ from {archive}, at {found.differing}. "
            "If unpacking was cut short, unpack it again. If you changed them, move the archive away."
        )


def _warn_of(unused: list[UnusedFiles], read: Selection, format: Format) -> None:
    """With `format=` the user has said what the data is, so only further files of that format are in doubt."""
    kinds: dict[str | None, list[UnusedFiles]] = {}
    for each in unused:
        if not (format is IMAGES and unread_images([(each.folder, each.names[0])])):  # the format warns of those
            own = [] if has_image_suffix(each.first.name) else [format]
            claims = claims_among([each.first], own) or claims_among([each.first], FORMATS.values())
            kinds.setdefault(next(iter(claims), None), []).append(each)
    if sum(len(each.names) for each in kinds.get(IMAGES.name, ())) < MANY_IMAGES:  # previews
        kinds.pop(IMAGES.name, None)
    for kind, groups in kinds.items():
        if kind == format.name or not read.is_format_chosen:
            warn(
                f"{read.root} is read as {format.name}, without {listed(groups, read.root)}. "
                f"{_how_to_read(groups[0], kind, format)} {_how_to_leave_out(kind, read, format)}"
            )


def _how_to_read(files: UnusedFiles, kind: str | None, format: Format) -> str:
    if kind == format.name:
        if len(files.names) == 1:
            return f"To read {files.names[0]}, load {str(files.first)!r}."
        return f"To read them, load a list or a glob of those in {files.folder}."
    if kind in ("csv", "list"):
        return f"If {files.names[0]} holds pixels or names images, load {str(files.first)!r}."
    if kind is None or is_companion(files.names[0]):
        return "If they hold labels or other fields, read them yourself and add them with dataset.with_fields(...)."
    if kind == ARCHIVE.name and len(files.names) > 1 and is_numbered(files.first):
        kind = WEBDATASET.name
    return f'To read those instead, pass format="{kind}".'


def _how_to_leave_out(kind: str | None, read: Selection, format: Format) -> str:
    """`format="images"` also turns off tables and the tidying of folders, so it is offered only where none was used."""
    account = read.account
    if kind == format.name or (format.owns_images and (account.used or account.earlier_call)):
        return "To do without them, move them away."
    return f'To do without them, pass format="{format.name}".'
