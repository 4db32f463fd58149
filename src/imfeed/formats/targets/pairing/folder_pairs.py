"""The annotated layout of images beside masks, depth maps or second images."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from imfeed.core.errors import DataError, warn
from imfeed.data.labels import class_names
from imfeed.data.spatial.map_columns import MapColumn
from imfeed.data.spatial.map_sources import MaskSet, depth_field
from imfeed.data.spatial_field import IGNORE, SpatialField
from imfeed.formats.account import Account
from imfeed.formats.clutter import OUTPUT_FOLDERS, PROGRAM_OUTPUT
from imfeed.formats.targets.contract import FoundTargets, OpenedSplit, TargetFields, TargetSearch
from imfeed.formats.targets.pairing.file_series import FileSeries
from imfeed.formats.targets.pairing.known_pairs import KnownPairs, known_pairs_in
from imfeed.formats.targets.pairing.links import LISTED, NOUNS, Link
from imfeed.formats.targets.pairing.mask_legends import MaskLegend, legend_in
from imfeed.formats.targets.pairing.pair_fields import Partners
from imfeed.formats.targets.pairing.paired_tree import Pairing
from imfeed.formats.targets.pairing.unmarked_masks import warn_of_unmarked_masks
from imfeed.formats.targets.target_options import MASK_OPTIONS, TargetOptions


def find(search: TargetSearch) -> FoundTargets | None:
    options, selection = search.options, search.selection
    given = dict(options.pairs or {})
    known = known_pairs_in(search.top)
    stated = {**(known.pairs if known else {}), **given}
    pairing = Pairing(search.top, stated, selection.text_encoding)
    _check_given(given, pairing, selection.root)
    if pairing.doubts and not search.classes:
        _warn_of_doubt(pairing.doubts[0], pairing)
        selection.account.field_from("label", "the names of folders that may hold pairs")  # no need to doubt them again
    if not pairing.links:
        if not (pairing.doubts or search.classes or search.taken):
            warn_of_unmarked_masks(search.folders)
        return None
    selection.require_all_splits()
    output = [search.top.folders[name].path for name in sorted(OUTPUT_FOLDERS & search.top.folders.keys())]
    selection.account.leave_out(output, PROGRAM_OUTPUT)
    _account_for(pairing, stated, known, selection.account)
    by_field = {name: [link for link in pairing.links if link.field_name == name and link.pairs] for name in NOUNS}
    partners = {name: Partners(name, links) for name, links in by_field.items() if links and name not in search.taken}
    has_masks = "segmentation" in partners
    if not (has_masks or "segmentation" in search.taken) and (unused := sorted({*MASK_OPTIONS} & {*options.given()})):
        raise TypeError(f"{unused[0]}= is for masks, but {selection.root} has none. Name them with pairs=.")
    legend = legend_in(search.top, selection) if has_masks else MaskLegend([])
    is_usual = known and has_masks and known.fits(partners["segmentation"].blobs.path(0))
    details = _mask_details(options, known if is_usual else None, legend)
    MaskSet({}, **details)  # refuses a wrong mapping at once

    @cache
    def masks(exif_rotate: bool) -> MaskSet:
        return MaskSet.of_files({"all": partners["segmentation"].blobs}, exif_rotate=exif_rotate, **details)

    def attach(split: OpenedSplit) -> TargetFields:
        fields, source = {}, split.source
        for name, own in partners.items():
            if not (found := own.of(split.paths)):
                continue
            if name == "segmentation":
                fields[name] = masks(source.exif_rotate).field("all", *found)
            elif name == "depth":
                fields[name] = depth_field(own.blobs, *found, exif_rotate=source.exif_rotate)
            else:
                fields[name] = SpatialField.of("image", MapColumn.of(source.over(own.blobs), *found))
        return fields

    has_classes = True if search.classes else False if known else None
    columns = ["second_file"] if any(link.way == LISTED for link in pairing.links) else []
    tree = pairing.tree(has_classes=has_classes)
    return FoundTargets(list(partners), attach, legend.files, tree=tree, replaced_columns=columns)


def _mask_details(options: TargetOptions, known: KnownPairs | None, legend: MaskLegend) -> dict[str, Any]:
    """The user's options, then a legend, then the known layout. Names follow the user's mapping where they can."""
    usual = MaskLegend([], known.classes, known.mapping) if known else MaskLegend([])
    _, classes, mapping = legend if legend.classes else usual
    ignore = known.ignore if known and options.mapping is None else IGNORE
    ignore = ignore if options.ignore is None else options.ignore
    if options.mapping is not None:
        names = {key: classes[at] for key, at in mapping.items() if at != IGNORE} if classes and mapping else {}
        classes = _mapped_names(names or dict(enumerate(classes or ())), options.mapping, ignore)
        mapping = options.mapping
    elif mapping and known:
        mapping = {key: ignore if number == IGNORE else number for key, number in mapping.items()}
    # A legend of values says that a palette is only for show. Two classes may still be stored as 0 and 255.
    as_stored = mapping is None and len(classes or ()) > 2
    classes = class_names(options.segmentation_classes) or classes
    return {"mapping": mapping, "classes": classes, "ignore": ignore, "as_stored": as_stored}


def _mapped_names(names: Mapping[Any, str], mapping: Mapping[Any, int], ignore: int) -> tuple[str, ...] | None:
    kept = {key: number for key, number in mapping.items() if number != ignore}
    if not (kept and kept.keys() <= names.keys() and set(kept.values()) == set(range(len(kept)))):
        return None
    return tuple(names[key] for key in sorted(kept, key=kept.__getitem__))


def _check_given(given: Mapping[str, str], pairing: Pairing, root: Path) -> None:
    found = {link.field_name for link in pairing.links if link.pairs}
    for name, word in given.items():
        if not any(mark.role == f"stated_{name}" for each in pairing.series for mark in each.marks):
            raise DataError(f"pairs= names {word!r}, but no image in {root} has that in a folder's name or its own.")
    for name in given.keys() - found - ({"image"} if found else set()):
        if pairing.doubts:
            raise DataError(f"{pairing.doubts[0].doubt} To choose, pass {pairing.doubts[0].call}.")
        raise DataError(
            f"pairs= names {given[name]!r}, but the files there have no partners of the same names in {root}. "
            "Name both sides in pairs=, or add the field from a list of files with dataset.with_fields(...)."
        )


def _warn_of_doubt(link: Link, pairing: Pairing) -> None:
    keeping = "move one of them away" if pairing.links else 'pass format="images"'
    warn(f"{link.doubt} Both are read as samples. To pair them, pass {link.call}. Otherwise {keeping}.")


def _account_for(pairing: Pairing, stated: Mapping[str, str], known: KnownPairs | None, account: Account) -> None:
    layout = f", in the layout of {known.name}" if known else ""
    for name, noun in NOUNS.items():
        links = [link for link in pairing.links if link.field_name == name]
        if matched := [link for link in links if link.pairs]:
            image, partner = matched[0].pairs[0]
            example = "/".join((*matched[0].partners.parts, partner)), "/".join((*matched[0].images.parts, image))
            account.field_from(name, "files such as {} for {}".format(*example) + layout * (name == "segmentation"))
        used = {link.partners.path(partner) for link in links for _, partner in link.pairs}
        orphans = [each for each, link in pairing.orphans.items() if link in links]
        series = dict.fromkeys([*(link.partners for link in links), *orphans])
        if alone := [path for each in series for path in map(each.path, each.names) if path not in used]:
            account.leave_out(map(Path, alone[:1000]), f"{noun}s without an image")
            warn(
                f"{noun.capitalize()}s that belong to no image by name are left out: {alone[0]} "
                f"({len(alone):,} in all). Restore their images, or rename or remove them."
            )
    for link in pairing.passed_over:
        account.leave_out(_entry(link.partners), f"further {NOUNS[link.field_name]}s")
    if rival := next((link for link in pairing.passed_over if link.field_name not in stated), None):
        warn(
            f"Some images have several {NOUNS[rival.field_name]}s, and those such as {rival.partners.path()} are left "
            f"out. To choose, name one kind, as in {rival.call}."
        )
    account.leave_out(map(_entry, pairing.strays), "neither the images nor their partners")
    if pairing.strays and "image" not in stated:
        warn(
            f"Files beside the pairs are left out, such as {pairing.strays[0].path()}. To say what is to be read, "
            f"pass {pairing.links[0].call}, or the like."
        )
    for suffix, reason in known.unread.items() if known else ():
        folders = {link.partners.folder.path for link in pairing.links + pairing.passed_over}
        account.leave_out(sorted(folders), reason, suffix=suffix)


def _entry(series: FileSeries) -> Path:
    """A path that stands for the series in the account, and for no other file."""
    return series.folder.path / series.names[0]
