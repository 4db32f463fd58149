"""Which of a folder's files describe its images. Declared beats inferred.

A name with further words, such as `birds_train.txt`, gives a split only beside a `birds_test.txt` or the like, and not
beside a plain `train.txt`. With only `test.txt`, the other images are `train`. An image in two splits' lists is in
both. An image with several rows is one sample, and if the rows differ, the table gives no labels or columns. A file is
not used if it is damaged, or if an entry fits several images.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Flags, Integers
from imfeed.core.number_text import is_number
from imfeed.data.split_names import words
from imfeed.formats.descriptions.candidate_files import Candidate
from imfeed.formats.descriptions.image_index import AMBIGUOUS, MISSING, ImageIndex
from imfeed.formats.descriptions.known_layouts import KnownLayout, read_layout
from imfeed.formats.descriptions.lists import read_list
from imfeed.formats.options import keys_in
from imfeed.formats.shards import series_of
from imfeed.formats.tables.delimited import plain
from imfeed.formats.tables.image_list import NamedImages
from imfeed.formats.tables.label_columns import NO_LABELS, flag_columns
from imfeed.formats.tables.split_column import rows_by_split
from imfeed.formats.tables.table import LABEL_NAMES, NoImages, Options, column_named
from imfeed.formats.tables.table_targets import target_columns
from imfeed.io.file_names import has_image_suffix
from imfeed.io.text import is_decoded, not_text

METADATA_NAMES = ("metadata.jsonl", "metadata.csv")
_ID_WORDS = frozenset({"id", "ids", "image", "img", "file", "filename", "name", "path", "column"})
_NOT_LABELS = re.compile(
    r"secondfile|linenumber|presence"  # as `read_list` names them
    r"|(k|cv)?folds?(id)?|rle(mask)?|maskrle|encodedpixels|predictionstring"
)


@dataclass(eq=False)
class Description:
    """A table whose rows were seen to name images."""

    candidate: Candidate
    table: NamedImages
    ids: Integers
    """The image of each row. It is negative for a row that names none, or that repeats an earlier one."""
    splits: dict[str, Integers]
    """The rows of each split. It is empty if the table gives no splits."""
    split_column: str | None = None
    gives_labels: bool = False
    problems: list[str] = field(default_factory=list)
    """What to warn of, if the table is used."""

    @property
    def path(self) -> Path:
        return self.table.path

    @property
    def columns(self) -> list[str]:
        return [name for name in (*self.table.names, *self.table.lists) if name != self.split_column]

    def images(self, split: str | None = None) -> Integers:
        ids = self.ids if split is None else self.ids[self.splits[split]]
        return ids[ids >= 0]


class Chooser:
    """`labelled` tells which images have a label from their folder."""

    def __init__(self, index: ImageIndex, labelled: Flags, options: Options) -> None:
        self._index, self._labelled, self._options = index, labelled, options
        self._account = options.selection.account
        self._has_train_list = False
        self._given_up: list[Description] = []
        self.for_splits: list[Description] = []
        self.for_fields: list[Description] = []
        """No two of these name the same image."""

    def choose(self, layouts: Sequence[tuple[KnownLayout, Path]], candidates: Sequence[Candidate]) -> None:
        self._has_train_list = any(each.split == "train" for each in candidates)
        declared, settled = self._known(layouts)
        candidates = [each for each in candidates if settled.isdisjoint((each.path, *each.path.parents))]
        declared += self._read_all([each for each in candidates if each.is_declared])
        others = [each for each in candidates if not each.is_declared]
        self._choose_splits(declared)
        usable = [each for each in declared if each in self.for_splits or self._agrees_with_splits(each)]
        # Beside train.txt, variant_train.txt is a table like any other.
        further = [each for each in usable if not (each in self.for_splits or each.candidate.has_usual_name)]
        usable = [each for each in usable if each not in further]
        keys = self._options.label_key or self._options.image_key
        self._choose_fields([each for each in usable if each.gives_labels])
        if keys or not self._has_labels(np.flatnonzero(~self._are_masks())).all():
            self._choose_sole([each for each in (*further, *self._read_all(others)) if self._is_wanted(each)])
        with_columns = [each for each in usable if each.columns or each.table.object_columns]
        self._choose_fields([each for each in with_columns if not each.gives_labels])
        used = list(dict.fromkeys([*self.for_splits, *self.for_fields]))
        for each in used:
            if each.table.object_columns and each.path.name not in METADATA_NAMES:
                each.problems.append(f"The objects in {each.path} are left out. To use them, load that file.")
            gives = {"splits": each in self.for_splits, "labels": each.gives_labels and each in self.for_fields}
            self._account.use(each.path, " and ".join(name for name in gives if gives[name]) or "columns")
            for problem in each.problems:
                warn(problem)
        for each in declared:
            if each not in (*used, *self._given_up):
                self._pass_over(each, used)

    def _known(self, layouts: Sequence[tuple[KnownLayout, Path]]) -> tuple[list[Description], set[Path]]:
        """What the known layouts give, and the files and folders that are theirs."""
        found, settled = [], set[Path]()
        for layout, folder in layouts:
            files = [folder / name for name in layout.files]
            try:
                tables = read_layout(layout, folder, self._options)
            except DataError as error:
                if layout.is_told_by_names:
                    self._give_up(files, str(error))
                    settled.update(files)
                continue
            each = (self._matched(Candidate(table.path, split, True), table) for split, table in tables.items())
            if own := list(filter(None, each)):
                found += own
                beside = [path for name in layout.beside if (path := folder / name).exists()]
                settled.update(files, beside)
                self._account.use(files, f"splits and labels, in the layout of {layout.name}")
                self._account.leave_out(beside, f"further annotations of {layout.name}")
        return found, settled

    def _read_all(self, candidates: Sequence[Candidate]) -> list[Description]:
        return list(filter(None, map(self._read, candidates)))

    def _read(self, candidate: Candidate) -> Description | None:
        path = candidate.path
        if path.suffix == ".txt" and path.stem.lower() != candidate.split and self._index.finds(path.stem):
            return None  # it annotates the one image of its name
        try:
            table = read_list(path, self._options, self._index.finds)
            if path.name in METADATA_NAMES:  # its layout makes a field of these
                table.object_columns = [name for name, kind in target_columns(table).items() if kind == "objects"]
                table.names = [name for name in table.names if name not in table.object_columns]
            # A column of numbers, such as the epochs of a log, names 1.png and 2.png only by chance.
            holds_ids = _ID_WORDS.intersection(words(table.image_column)) or plain(table.image_column).endswith("id")
            if all(map(is_number, table.files[:64])) and not (holds_ids or self._options.image_key):
                return None
            return self._matched(candidate, table)
        except (DataError, OSError) as error:
            if candidate.is_declared and not isinstance(error, NoImages):
                self._give_up([path], str(error))
            return None

    def _matched(self, candidate: Candidate, table: NamedImages) -> Description | None:
        column, splits = rows_by_split(table, self._options.label_key) or (None, {})
        if not splits and candidate.split:
            splits = {candidate.split: np.arange(len(table.files))}
        ids = np.full(len(table.files), MISSING)
        for split, rows in splits.items() or [(None, np.arange(len(ids)))]:
            entries = table.files if len(rows) == len(ids) else [table.files[row] for row in rows.tolist()]
            may_borrow = split == "valid" or (split != "train" and self._has_train_list) or column is not None
            ids[rows] = self._index.match(entries, table.path.parent, split, may_borrow=may_borrow)
        if (ids == AMBIGUOUS).any():
            row = int(np.argmax(ids == AMBIGUOUS))
            problem = f"The name {table.files[row]!r} in {table.where(row)} fits several images."
            if candidate.is_declared or not self._labelled.all():
                self._give_up([table.path], f"{problem} Write the whole paths, starting from {table.path.parent}.")
            return None
        found = ids[ids >= 0]
        held = self._index.count_beside(found)
        if not len(found) or 2 * len(found) < min(len(ids), held):  # a part of a download is still described
            return None
        description = Description(candidate, table, ids, splits, column)
        description.gives_labels = self._gives_labels(description)
        self._check_rows(description)
        return description

    def _check_rows(self, description: Description) -> None:
        table, ids = description.table, description.ids
        if not self._options.selection.is_pruned and (missing := int((ids < 0).sum())):
            row = int(np.argmax(ids < 0))
            encoding = self._options.selection.text_encoding
            description.problems.append(
                f"The image {table.files[row]!r} of {table.where(row)} is not there ({missing:,} of {len(ids):,} are "
                "missing), so these rows are left out. "
                + (
                    "Fix the names, or restore the images."
                    if is_decoded(table.files[row])
                    else not_text("it", encoding)
                )
            )
        if np.bincount(ids[ids >= 0]).max() == 1:
            return
        _, firsts, inverse = np.unique(ids, return_index=True, return_inverse=True)
        earlier = firsts[inverse]
        repeats = np.flatnonzero((earlier != np.arange(len(ids))) & (ids >= 0))
        names = [*description.columns, *filter(None, [description.split_column])]
        cells = map(table.texts, names)
        differs = any(each[row] != each[earlier[row]] for each in cells for row in repeats.tolist())
        problem = f"{table.files[repeats[0]]!r} is named again in {table.where(repeats[0])} ({len(repeats):,} repeats)"
        outcome = "with other values, so the table's columns are not used" if differs else "and is one sample"
        description.problems.append(f"{problem}, {outcome}. For a sample from each row, load {str(table.path)!r}.")
        ids[repeats] = MISSING
        if differs:
            table.names, table.lists, description.gives_labels = [], [], False

    def _gives_labels(self, description: Description) -> bool:
        table, options, columns = description.table, self._options, description.columns
        if options.label_key is not None:
            return any(column_named([key], columns) for key in keys_in(options.label_key))
        if len(columns) == 1 and not (description.candidate.is_declared or options.label_type):
            # Sizes, hashes and scores differ from row to row. Only a header can say that such a column is the label.
            cells = table.texts(columns[0])
            is_named = table.has_header and column_named(LABEL_NAMES, columns)
            if len(cells) > 8 and 4 * len(set(cells)) > 3 * len(cells) and table.is_text and not is_named:
                return False
        if column_named([*LABEL_NAMES, *("tags", "value") * bool(options.label_type)], columns):
            return not _is_placeholder(description)
        if description.path.stem.lower() == "metadata":  # as in Hugging Face, any other column is only a column
            return False
        others = [name for name in columns if plain(name) not in NO_LABELS and not _NOT_LABELS.fullmatch(plain(name))]
        others = [name for name in others if name not in table.names or not has_image_suffix(table.texts(name)[0])]
        return bool(flag_columns(table)) or (bool(others) and not self._labelled[description.images()].all())

    def _choose_splits(self, declared: list[Description]) -> None:
        """Lists count as long as they name other images than the better ones do, which a second fold does not."""
        owners = np.full(len(self._index), -1)
        for each in filter(lambda each: each.splits, declared):
            rivals = [self.for_splits[at] for at in np.unique(owners[each.images()]).tolist() if at >= 0]
            own = each.candidate
            if any(
                rival.candidate.family != own.family or rival.splits.keys() & each.splits.keys() for rival in rivals
            ):
                continue
            if rivals and (own.is_joined or any(each.path.name == other.path.name for other in self.for_splits)):
                continue
            if rivals and self._only_shares_names(each, owners):
                self._give_up(
                    [each.path], f"Its names are all those of the images of {rivals[0].path}. Restore its own."
                )
                self._given_up.append(each)
                continue
            for rival in rivals:
                shared = np.intersect1d(rival.images(), each.images())
                each.problems.append(
                    f"{rival.path} and {each.path} both name {next(self._index.paths(shared[:1]))} ({len(shared):,} "
                    "in all), so these images are in two splits. Remove them from one of the lists."
                )
            self._check_series(each)
            owners[each.images()] = len(self.for_splits)
            self.for_splits.append(each)

    def _check_series(self, description: Description) -> None:
        """`train_1.txt` and `train_2.txt` are parts of one list, unlike `ink_train.txt` and `oil_train.txt`."""
        own = description.candidate
        for other in (each.candidate for each in self.for_splits):
            if own.split and own.split == other.split and own.series != other.series:
                description.problems.append(
                    f"{other.path} and {own.path} are named differently, but both go into the split {own.split!r}. "
                    "Load each by its path, or pass a list of them to join them."
                )
                return

    def _only_shares_names(self, description: Description, owners: Integers) -> bool:
        """Where `test/` was not downloaded, the numbers in `test.csv` find the images in `train/`."""
        splits = {self._index.splits[at] for at in np.unique(self._index.folders_of(description.images())).tolist()}
        return bool((owners[description.images()] >= 0).all()) and splits.isdisjoint([None, *description.splits])

    def _agrees_with_splits(self, description: Description) -> bool:
        """`train_labels.csv` may label the images of `train.txt`."""
        return all(np.isin(description.images(split), self._listed(split)).all() for split in description.splits)

    def _choose_fields(self, descriptions: list[Description]) -> None:
        for each in descriptions:
            rivals = [other for other in self.for_fields if _overlap(each, other)]
            if all(each in self.for_splits and rival in self.for_splits for rival in rivals):
                self.for_fields.append(each)

    def _is_wanted(self, description: Description) -> bool:
        if any(_overlap(description, other) for other in self.for_fields):
            return False
        if self._options.label_key or self._options.image_key:
            return description.gives_labels or not self._options.label_key
        ids = description.images()
        names_most = description.candidate.is_declared or 2 * len(ids) >= self._index.count_beside(ids)
        return description.gives_labels and names_most and not self._has_labels(ids).any()

    def _choose_sole(self, others: list[Description]) -> None:
        """A table with no conventional name counts only if no other could label the same images."""
        for each in others:
            if rivals := [other for other in others if other is not each and _overlap(each, other)]:
                self._account.leave_out(each.path, "one of several tables that could give the labels")
                if others.index(each) < min(map(others.index, rivals)):
                    warn(
                        f"Both {each.path} and {rivals[0].path} could label the images, so neither is used. "
                        "Load the right one by its path, or name its column with label_key=."
                    )
                continue
            self.for_fields.append(each)
            if any(self._index.splits[at] != split for split, at in self._folders_by_split(each) if each.split_column):
                each.problems.append(
                    f"The column {each.split_column!r} of {each.path} gives splits, which are not used. "
                    f"To use them, load {str(each.path)!r}."
                )
            each.split_column = None

    def _folders_by_split(self, description: Description) -> Iterator[tuple[str, int]]:
        for split in description.splits:
            yield from ((split, at) for at in np.unique(self._index.folders_of(description.images(split))).tolist())

    def _are_masks(self) -> Flags:
        return np.repeat(list(map(self._index.are_masks, range(len(self._index.groups)))), np.diff(self._index.starts))

    def _has_labels(self, ids: Integers) -> Flags:
        labelled = self._labelled.copy()
        for each in self.for_fields:
            labelled[each.images()] = True
        return labelled[ids]

    def _pass_over(self, description: Description, used: list[Description]) -> None:
        """Another fold or form of a list is no news. Other labels or another division of the images are."""
        rival = next((each for each in used if _overlap(description, each)), None)
        self._account.leave_out(description.path, f"{rival.path.name} is used instead" if rival else "it adds nothing")
        if rival is None or not (description.splits or description.gives_labels):
            return
        is_lesser = rival.candidate.has_usual_name and not description.candidate.has_usual_name
        folders = description.path.parent, rival.path.parent
        is_near = folders[0] == folders[1] or _are_folds(*folders)  # VOC has a train.txt for each task
        is_fold = is_near and description.candidate.series == rival.candidate.series
        if description.splits and (is_fold or is_lesser):
            return
        if description.gives_labels and description.path.stem != rival.path.stem and rival.gives_labels:
            if rival.candidate.rank:
                warn(
                    f"{description.path} is not used, since {rival.path} describes the same images. To use it, load it."
                )
        elif not self._agrees_with_splits(description):
            warn(f"{description.path} is not used, since {rival.path} divides the same images. To use it, load it.")

    def _listed(self, split: str) -> Integers:
        return np.concatenate([[], *(each.images(split) for each in self.for_splits if split in each.splits)])

    def _give_up(self, files: list[Path], problem: str) -> None:
        self._account.leave_out(files, "it cannot be used, as a warning has told")
        warn(f"{files[0].name} is not used, so the splits and labels that it may give are missing. {problem}")


def _overlap(one: Description, other: Description) -> bool:
    return bool(np.isin(one.images(), other.images(), kind="table").any())


def _are_folds(one: Path, other: Path) -> bool:
    """Whether two folders differ only in numbers, as `fold1` and `fold2` do."""
    return one != other and series_of(str(one)) == series_of(str(other))


def _is_placeholder(description: Description) -> bool:
    """Caffe's list of test images gives every one the label 0."""
    table = description.table
    is_test = list(description.splits) == ["test"] and len(table.files) > 100
    return is_test and table.names == ["label"] and set(table.texts("label")) == {"0"}
