"""Which of a data set's COCO files give the objects, the keypoints and the captions of which images.

A file of keypoints is joined to one of instances if all its annotations are there too. Of any other two files for the
same images, one is used and a warning names the other. Predictions are known by their file's name, or by scores between
0 and 1.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Integers
from imfeed.data.split_names import words
from imfeed.formats.descriptions.candidate_files import PREDICTIONS
from imfeed.formats.format import Selection
from imfeed.formats.targets.coco.coco_file import CocoFile, look_at
from imfeed.formats.targets.target_options import TargetOptions

# Not `result` or `output`, which is what Label Studio and many converters call the true annotations.
_PREDICTED = frozenset({"pred", "preds", "predicted", "prediction", "predictions", "results", "submission"})


@dataclass(frozen=True, eq=False)
class MatchedFile:
    """A file whose images have been looked for."""

    file: CocoFile
    images: Integers
    """For each row, the image's number in the whole data set. It is negative where the image was not found."""
    split: str | None

    @cached_property
    def found(self) -> Integers:
        return self.images[self.images >= 0]

    def rows_of(self, images: Integers) -> Integers:
        """-1 for those that it does not list."""
        rows = np.full(max(self.images.max(initial=0), images.max(initial=0)) + 2, -1)
        rows[self.found] = np.flatnonzero(self.images >= 0)
        return rows.take(np.maximum(images, -1))

    def overlaps(self, other: "MatchedFile") -> bool:
        """The files of two splits never compete, since each serves its own."""
        may_compete = self.split == other.split or None in (self.split, other.split)
        return may_compete and bool((self.rows_of(other.found) >= 0).any())


def opened_files(paths: Iterable[Path], selection: Selection, options: TargetOptions) -> list[CocoFile]:
    """Those that the user named, or else those that are usable and hold no predictions."""
    files, panoptic = [], []
    for path in paths:
        is_list = look_at(path) == "results"
        folder = "" if path.parent == selection.root else path.parent.name
        if not selection.is_named and (is_list or _PREDICTED.intersection(words(f"{folder} {path.stem}"))):
            selection.account.leave_out(path, PREDICTIONS)
            continue
        if is_list:
            raise DataError(f"{path} is a list of results, which names no image files. Load the annotations instead.")
        try:
            file = CocoFile(path, selection.text_encoding, options.instance_masks or options.class_masks)
        except DataError as error:
            if selection.is_named or selection.is_format_chosen:
                raise
            warn(f"Annotations are left out. {error}")
            selection.account.leave_out(path, "a COCO file that cannot be read")
            continue
        if file.has_scores and not selection.is_named:
            selection.account.leave_out(path, PREDICTIONS)
        elif not file.is_panoptic:
            files.append(file)
        elif selection.is_named:
            raise DataError(f"{path} holds panoptic segments, which imfeed does not read. Load the instances instead.")
        else:
            panoptic.append(path)
    selection.account.leave_out(panoptic, "panoptic segments, which imfeed does not read")
    if panoptic and not any(file.has_objects for file in files):
        warn(f"{panoptic[0]} holds panoptic segments, which imfeed does not read. For objects, add the instances.")
    return files


class CocoChoice:
    """Making it reports each file to the account."""

    def __init__(self, listings: Sequence[MatchedFile], selection: Selection) -> None:
        self._selection = selection
        self.objects: list[MatchedFile] = []
        self.captions: list[MatchedFile] = []
        self.others: list[MatchedFile] = []
        """Files that give only the ids of images."""
        self.keypoints: dict[MatchedFile, tuple[MatchedFile, Integers]] = {}
        """For a file of objects, the file that adds keypoints to them, and the place of each of its objects."""
        for each in sorted(listings, key=_rank):
            self._place(each)

    @property
    def used(self) -> list[MatchedFile]:
        return list(dict.fromkeys([*self.objects, *self.captions, *self.others]))

    def _place(self, listing: MatchedFile) -> None:
        file, account = listing.file, self._selection.account
        roles = [self.objects] * file.has_objects + [self.captions] * file.has_captions
        rivals = [each for each in (roles[0] if roles else self.used) if each.overlaps(listing)]
        if not rivals:
            for role in roles or [self.others]:
                role.append(listing)
            account.use(file.path, "objects" if file.has_objects else "captions" if roles else "the ids of images")
            return
        first = rivals[0]
        may_add = file.has_objects and file.has_keypoints and not (first.file.has_keypoints or first in self.keypoints)
        if may_add and (places := _same_objects(first, listing)) is not None:
            self.keypoints[first] = listing, places
            account.use(file.path, "keypoints")
            return
        problem = f"{file.path} and {first.file.path.name} annotate the same images"
        if roles and self._selection.is_named:
            raise DataError(f"{problem}. Load one of them.")
        account.leave_out(file.path, f"{first.file.path.name} is used instead")
        is_their_sum = len(rivals) > 1 and file.object_count == sum(each.file.object_count for each in rivals)
        if (file.object_count or file.has_captions) and not (is_their_sum or _is_stuff(file)):
            warn(f"{problem}, and only the second is used. To use the first, load it by its path.")


def _rank(listing: MatchedFile) -> tuple[object, ...]:
    file = listing.file
    return (
        not (file.has_objects or file.has_captions),
        _is_stuff(file),
        listing.split is None,
        listing.split != "train",
        "instances" not in file.path.name,
        -len(listing.found),
        -file.object_count,
        file.has_keypoints,
        str(file.path),
    )


def _is_stuff(file: CocoFile) -> bool:
    return file.path.name.startswith("stuff_")


def _same_objects(whole: MatchedFile, part: MatchedFile) -> Integers | None:
    """The place in `whole` of each object of `part`, if all are there with the same id, image and box."""
    ours, theirs = whole.file.arrays["object_ids"], part.file.arrays["object_ids"]
    if not len(theirs):
        return np.empty(0, np.int64)
    if ours.dtype.kind != theirs.dtype.kind or not len(ours):
        return None
    order = ours.argsort()
    places: Integers = order[ours.searchsorted(theirs, sorter=order).clip(max=len(ours) - 1)]
    are_same = (
        (ours[places] == theirs).all()
        and (whole.images[whole.file.owners()[places]] == part.images[part.file.owners()]).all()
        and np.allclose(whole.file.arrays["boxes"][places], part.file.arrays["boxes"], atol=1)
    )
    return places if are_same else None
