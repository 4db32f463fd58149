"""Settles what each series of a tree is, and gives the tree that holds only the images.

Of several kinds of masks, as in `masks` and `masks_v2`, the plainly named one is read.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from imfeed.data.sources.file_blobs import FileGroup
from imfeed.data.split_names import split_in, split_of_folder, words
from imfeed.formats.folder_tree import Folder
from imfeed.formats.targets.pairing.file_series import FileSeries, series_in
from imfeed.formats.targets.pairing.links import LISTED, Link, grouped, possible_links, rivalry
from imfeed.formats.targets.pairing.pair_lists import listed_pairs
from imfeed.formats.targets.pairing.role_words import Wording, names_a_group, roles_of

_ABBREVIATIONS = {"tr": "train", "te": "test", "ts": "test"}


class Pairing:
    """`stated` has the folder or the word that the user, or a known layout, gives for some fields."""

    def __init__(self, top: Folder, stated: Mapping[str, str], encoding: str) -> None:
        self._top, self._stated = top, stated
        self.series = series_in(top, stated)
        self.links: list[Link] = []
        self.doubts: list[Link] = []
        """They are not followed, so their files stay samples."""
        self.passed_over: list[Link] = []
        """Another series serves their images better."""
        if self.series:
            self._settle(possible_links(self.series, listed_pairs(top, self.series, encoding), stated))

    def _settle(self, links: list[Link]) -> None:
        links = [link for link in links if link.verdict[1] is not None]
        partners = {link.partners for link in links if link.verdict[1]}
        owners, sure = {link.images for link in links if link.verdict[1]}, []
        for own in grouped((link for link in links if link.images not in partners), lambda link: link.partners):
            is_shared = own[0].way != LISTED and rivalry(own, 1)
            if all(link.verdict[1] for link in own) and not (is_shared or any(map(self._is_graded, own))):
                sure += own
            elif own[0].partners not in owners:  # `high` with masks of its own is a class
                self.doubts.append(min(own, key=lambda link: _split_of(link.images) != "train"))
        for own in grouped(sure, lambda link: (link.images, link.field_name)):
            best = min(own, key=lambda link: (not link.pairs, link.rank))
            for link in own:
                is_lesser = link.rank > best.rank and rivalry([link, best], 0)
                is_unasked = link.field_name in self._stated and not _is_stated(link)
                (self.passed_over if is_lesser or is_unasked else self.links).append(link)

    def _is_graded(self, link: Link) -> bool:
        """`low` and `high` beside `medium` may be classes, even if they show the same scenes."""
        is_vague = "good" in roles_of(link.partner_marks) and not _is_stated(link)
        return is_vague and any(each.marks.keys().isdisjoint(link.image_marks) for each in self._beside(link))

    def _beside(self, link: Link) -> list[FileSeries]:
        """The series in the folders beside `images` or `train_LR`, but for those of other splits."""
        images = link.images
        named = (at for at, each in enumerate(images.wordings) if set(each.marks) & set(link.image_marks))
        depth = next((at for at in named if all(w.isdigit() or split_in(w) for w in images.wordings[at].rest)), None)
        if depth is None or images.parts[:depth] != link.partners.parts[:depth]:
            return []
        return [
            each
            for name, below in self._branches[images.parts[:depth]].items()
            if name not in (images.parts[depth], *link.partners.parts[depth : depth + 1]) and not split_in(name)
            for each in below
        ]

    @cached_property
    def _branches(self) -> dict[tuple[str, ...], dict[str, list[FileSeries]]]:
        """For each folder, the series below each of its sub-folders."""
        branches: defaultdict[tuple[str, ...], dict[str, list[FileSeries]]] = defaultdict(dict)
        for each in self.series:
            for depth, name in enumerate(each.parts):
                branches[each.parts[:depth]].setdefault(name, []).append(each)
        return branches

    @cached_property
    def _unlinked(self) -> list[FileSeries]:
        known = {each for link in self.links + self.passed_over for each in (link.images, link.partners)}
        return [each for each in self.series if each not in known]

    @cached_property
    def orphans(self) -> dict[FileSeries, Link]:
        """Series that are named as the partners of some link are, and have no images."""
        kinds = {(*link.images.marks.items(), *link.partner_marks): link for link in self.passed_over + self.links}
        return {
            each: link
            for link in kinds.values()
            for each in self._unlinked
            if any(mark.role != "image" and mark in link.partner_marks for mark in each.marks - link.images.marks)
        }

    @cached_property
    def strays(self) -> list[FileSeries]:
        """Such as `overlays` beside `images` and `masks`, or whatever else the user has not named as the images."""
        owners = {link.images for link in self.links}
        served = {each.parts[: depth + 1] for each in owners for depth in range(len(each.parts))}
        beside = {
            each
            for link in self.links
            for each in self._beside(link)
            if each.parts[: _shared_depth(each, link.images) + 1] not in served
        }
        if "image" in self._stated:
            splits = set(map(_split_of, owners))
            unnamed = (each for each in self.series if "stated_image" not in roles_of(each.marks))
            beside.update(each for each in unnamed if _split_of(each) in splits)
        # Beside a folder that holds all the splits, another would become a class, and join their images to its own.
        homes = {each.parts[:1] for link in self.links for each in (link.images, link.partners)}
        if len(homes) == 1 and len(set(map(_split_of, owners)) - {None}) > 1:
            beside.update(each for each in self.series if each.parts and each.parts[:1] not in homes)
        return [each for each in self._unlinked if each in beside and each not in self.orphans]

    def tree(self, *, has_classes: bool | None = None) -> Folder:
        """The images alone, in folders whose names no longer say what they are for."""
        hidden = {*self.orphans, *self.strays, *(link.partners for link in self.links + self.passed_over)}
        kept = [each for each in self.series if each not in hidden]
        names = {own[0].parts: own for own in grouped(kept, lambda each: each.parts)}
        wordings = {e.parts[: depth + 1]: wording for e in kept for depth, wording in enumerate(e.wordings)}
        owners = {link.images.parts for link in self.links}
        served = {parts[: depth + 1] for parts in owners for depth in range(len(parts))}
        originals = [each for each in kept if len(each.parts) < 3 or each.parts[1:] not in names]  # and no copies
        holds_parts = not (_has_classes(originals) if has_classes is None else has_classes)

        def rebuilt(folder: Folder, parts: tuple[str, ...]) -> Folder:
            folders = {name: rebuilt(each, (*parts, name)) for name, each in folder.folders.items()}
            held = [name for name in folders if (*parts, name) in wordings]
            marked = [name for name in held if wordings[*parts, name].marks]
            for name, split in _splits_among(held, marked, [name for name in held if (*parts, name) in served]).items():
                if split not in folders:
                    folders[split] = folders.pop(name).renamed(split)
            if len(held) == 1 and marked and not split_in(held[0]):
                folders[held[0]] = folders[held[0]].renamed("images")
            images = FileGroup.of(folder.path, [name for each in names.get(parts, ()) for name in each.names])
            result = folder.holding(images, dict(sorted(folders.items())))
            result.holds_parts = holds_parts
            return result

        return rebuilt(self._top, ())


def _is_stated(link: Link) -> bool:
    return f"stated_{link.field_name}" in roles_of(link.partner_marks)


def _shared_depth(one: FileSeries, other: FileSeries) -> int:
    return next((at for at, (a, b) in enumerate(zip(one.parts, other.parts, strict=False)) if a != b), len(one.parts))


def _split_of(series: FileSeries) -> str | None:
    return next(filter(None, map(split_in, series.parts)), None)


def _splits_among(names: Sequence[str], marked: Sequence[str], paired: Sequence[str]) -> dict[str, str]:
    """`DIV2K_valid_LR` is a split. So is the one folder of pairs beside `test`, as `our485` is beside `eval15`."""
    splits = {name: split for name in names if (split := split_in(name) if name in marked else split_of_folder(name))}
    short = {name: _ABBREVIATIONS[word] for name in names for word in words(name) if word in _ABBREVIATIONS}
    if len(short) == len(names) and len(set(short.values())) > 1:  # `imagesTr` and `imagesTs`
        return short if len(short) == 2 else {}
    others = [name for name in names if name not in splits]
    if len(others) == 1 and others[0] in paired and splits and set(splits.values()) <= {"valid", "test"}:
        splits[others[0]] = "train"  # a lone folder of pairs beside `test` or `valid`
    return {name: split for name, split in splits.items() if list(splits.values()).count(split) == 1}


def _has_classes(series: Sequence[FileSeries]) -> bool:
    """Folders of tiles, patients or cities are no classes: they are named so, or no two splits share one."""
    paths = [
        [name for name, own in zip(each.parts, each.wordings, strict=True) if _may_be_class(own)] for each in series
    ]
    depth = next((at for at, names in enumerate(zip(*filter(None, paths), strict=False)) if len(set(names)) > 1), None)
    by_split: dict[str | None, set[str]] = {}
    for each, path in zip(series, paths, strict=True):
        if path and depth is not None:
            by_split.setdefault(_split_of(each), set()).add(path[depth])
    names = [name for own in by_split.values() for name in own]
    return not (all(map(names_a_group, names)) or (len(by_split) > 1 and len(set(names)) == len(names)))


def _may_be_class(wording: Wording) -> bool:
    is_wrapper = not wording.rest and roles_of(wording.marks) == {"image"}
    return not (is_wrapper or wording.splits)
