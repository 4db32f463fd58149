"""Which series of files hold the partners of which others, and how sure that is."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from imfeed.data.split_names import split_of_folder
from imfeed.formats.targets.pairing.file_series import FileSeries, NamePairs
from imfeed.formats.targets.pairing.pair_lists import ListedPairs
from imfeed.formats.targets.pairing.pixel_evidence import MAP_LOOKS, PixelEvidence, look_of
from imfeed.formats.targets.pairing.role_words import Mark, roles_of
from imfeed.formats.targets.target_options import PAIR_FIELDS

_Item = TypeVar("_Item")

NOUNS = {"segmentation": "mask", "depth": "depth map", "target": "second image"}
_STATED = {f"stated_{name}" for name in PAIR_FIELDS}
_MAPS = {"mask", "depth", "truth", "target", *_STATED}
_PARTNERS = {*_MAPS, "large", "good", "other"}
_WORSE = {"small", "degraded"}
LISTED, SAME_PLACE, ROUGH_PLACE, WIDER_PLACE = range(4)
"""How two series were found to belong together, from the surest way on."""


@dataclass(eq=False)
class Link:
    images: FileSeries
    partners: FileSeries
    way: int
    pairs: NamePairs = field(default_factory=list)
    pixels: PixelEvidence = field(init=False)
    """Shared by all links with the same words, so that a thousand patients' folders are read alike, and quickly."""

    @cached_property
    def image_marks(self) -> list[Mark]:
        """Only the words in which the two differ count, so a top folder named `segmentation` says nothing."""
        return list(self.images.marks - self.partners.marks)

    @cached_property
    def partner_marks(self) -> list[Mark]:
        return list(self.partners.marks - self.images.marks)

    @property
    def is_possible(self) -> bool:
        own, theirs = roles_of(self.image_marks), roles_of(self.partner_marks)
        if "stated_image" in theirs or own & _STATED:
            return False
        if "stated_image" in own or theirs & _STATED:
            return bool(theirs & _PARTNERS) and ("stated_image" in own or not own & _MAPS)
        is_original = bool(own & _WORSE) and theirs <= {"image"} and _is_plain(self.partners, self.images)
        return not own & _PARTNERS and (bool(theirs & _PARTNERS) or is_original)

    @property
    def rank(self) -> tuple[int, ...]:
        """Of links that compete for files, the lowest counts. `masks/high` is nearer to `images/high` than to `low`."""
        said = [mark for mark in (*self.image_marks, *self.partner_marks) if mark.role != "image"]
        return -sum(mark.role.startswith("stated") for mark in said), self.way, len(said), len(self.partner_marks)

    @property
    def has_plain_images(self) -> bool:
        return bool(self.image_marks) or _is_plain(self.images, self.partners)

    @property
    def examples(self) -> list[tuple[str, str]]:
        """The paths of a few pairs. Where no names match, any files still show what kind they are."""
        pairs = self.pairs[:: len(self.pairs) // 16 + 1] or zip(
            self.images.names, self.partners.names[:8], strict=False
        )
        return [(self.images.path(image), self.partners.path(partner)) for image, partner in pairs]

    @cached_property
    def verdict(self) -> tuple[str, bool | None]:
        """The field, and whether that is sure. None where the shared names seem to be chance."""
        own, theirs = roles_of(self.image_marks), roles_of(self.partner_marks)
        if stated := theirs & _STATED:
            return min(stated).removeprefix("stated_"), True
        name = "depth" if "depth" in theirs else "segmentation"
        if not (self.has_plain_images or self.way == LISTED):
            return name, (bool(theirs & _MAPS) and self.pixels.shows_maps) or None
        doubt = False if self.way <= SAME_PLACE else None  # `color pencils` beside `ski masks` raises none
        if theirs & {"depth", "mask"}:
            # `mask` may show people in masks, and `ann_1.jpg` someone of that name.
            is_vague = self.partners.own or {mark.word for mark in self.partner_marks} & {"mask", "ann"}
            return name, (self.way <= SAME_PLACE and not is_vague) or not self.pixels.shows_photos or doubt
        if theirs & {"truth", "target"}:
            if not own & _WORSE and self.pixels.shows_maps:
                return name, True
            if own & {"input", "small"} or self.pixels.shows_one_scene:
                return "target", True
            is_mask = "truth" in theirs and not own & _WORSE
            return (name, not self.pixels.shows_photos or doubt) if is_mask else ("target", doubt)
        if "other" in theirs:
            return "target", False
        is_said = self.way == LISTED or ("large" in theirs and bool(own & {"small", "input", "stated_image"}))
        return "target", is_said or self.pixels.shows_one_scene or (doubt if own - {"image"} else None)

    @property
    def field_name(self) -> str:
        return self.verdict[0]

    @property
    def doubt(self) -> str:
        image, partner = self.examples[0]
        return f"{partner} may be the {NOUNS[self.field_name]} of {image}, but that is not certain."

    @property
    def call(self) -> str:
        """The option that makes a pair of these."""
        names = {"image": self.images.told_from(self.partners), self.field_name: self.partners.told_from(self.images)}
        return "pairs={" + ", ".join(f'"{key}": "{name}"' for key, name in names.items() if name) + "}"


def _is_plain(series: FileSeries, other: FileSeries) -> bool:
    """Whether it has no folder that the other lacks, but for splits and role words. `face` beside `face_mask` has."""
    own = zip(series.parts, series.wordings, strict=True)
    return all(name in other.parts or split_of_folder(name) or wording.marks for name, wording in own)


def possible_links(series: Sequence[FileSeries], listed: ListedPairs, stated: Mapping[str, str]) -> list[Link]:
    """For each series of partners, its best links to series whose names match."""
    owners = [each for each in series if "image" not in stated or "stated_image" in roles_of(each.marks)]
    by_place: defaultdict[object, list[FileSeries]] = defaultdict(list)
    for each in owners:
        by_place[each.place].append(each)
        by_place[each.rough_place].append(each)
    are_maps: dict[tuple[Mark, ...], bool] = {}
    from_lists = defaultdict(list)
    for (images, partners), pairs in listed.items():
        if images in by_place.get(images.place, ()) and (link := Link(images, partners, LISTED, pairs)).is_possible:
            from_lists[partners].append(link)

    def near(partners: FileSeries) -> Iterator[list[Link]]:
        yield [Link(each, partners, SAME_PLACE) for each in by_place[partners.place]]
        yield [Link(each, partners, ROUGH_PLACE) for each in by_place[partners.rough_place]]
        if any(roles_of(each.marks) & _PARTNERS for each in partners.wordings):
            own = partners.rough_place
            yield [Link(e, partners, WIDER_PLACE) for e in owners if e.rough_place < own or own < e.rough_place]

    def is_worth_matching(link: Link) -> bool:
        """A class such as `ski mask` must not cost a comparison with the names of every other class."""
        if link.images is link.partners or not link.is_possible:
            return False
        if link.has_plain_images or roles_of(link.partner_marks) & _STATED:
            return True
        if (key := tuple(link.partner_marks)) not in are_maps:
            looks = (look_of(link.partners.path(name)) for name in link.partners.names[:3])
            are_maps[key] = bool(roles_of(key) & _MAPS) and next(filter(None, looks), None) in MAP_LOOKS
        return are_maps[key]

    def best(partners: FileSeries) -> list[Link]:
        for links in near(partners):
            links = sorted(filter(is_worth_matching, links), key=lambda link: link.rank)
            for _, alike in itertools.groupby(links, lambda link: link.rank):
                if matching := list(filter(_match, alike)):
                    return matching
            # A folder that has images of its own never serves others, whose names may be the same by chance.
            if own := [link for link in links if link.way == SAME_PLACE and _is_named_apart(link)]:
                return own[:1]
        return []

    found = [link for partners in series for link in from_lists[partners] or best(partners)]
    for alike in grouped(found, lambda link: (*link.image_marks, bool(link.pairs), *link.partner_marks)):
        pixels = PixelEvidence([pair for link in alike for pair in link.examples])
        for link in alike:
            link.pixels = pixels
    return [link for link in found if link.pairs or _holds_maps(link)]


def _match(link: Link) -> bool:
    """Half the names of the smaller series must match. For files that share a folder, half those of the partners."""
    images, partners = link.images, link.partners
    link.pairs = images.matched(partners, loosely=link.way != WIDER_PLACE and link.has_plain_images)
    most = len(partners.names) if images.folder is partners.folder else min(len(images.names), len(partners.names))
    if 2 * len({name for _, name in link.pairs}) < most:
        link.pairs = []
    return bool(link.pairs)


def _is_named_apart(link: Link) -> bool:
    """As `images` beside `masks`, and unlike a stray picture beside the folder of a class named `masks`."""
    return link.has_plain_images and link.images.parts != link.partners.parts[: len(link.images.parts)]


def _holds_maps(link: Link) -> bool:
    """Whatever its files are called. A mask for each object has a name of its own."""
    if any(mark.word == "masks" or mark.role in _STATED for mark in link.partner_marks):
        return True
    return bool(roles_of(link.partner_marks) & _MAPS) and link.pixels.shows_maps


def rivalry(links: Sequence[Link], side: int) -> bool:
    """Whether most of the images (0) or partners (1) of one link are those of another too."""
    names = [{pair[side] for pair in link.pairs} for link in links]
    counts = Counter(name for own in names for name in own)
    return any(2 * sum(counts[name] > 1 for name in own) > len(own) for own in names)


def grouped(items: Iterable[_Item], key: Callable[[_Item], object]) -> Iterable[list[_Item]]:
    groups: dict[object, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups.values()
