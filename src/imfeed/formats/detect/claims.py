"""Which format each of some files belongs to, and which of several formats is the data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.formats.detect.registry import FORMATS
from imfeed.formats.folder_tree import is_companion
from imfeed.formats.format import Format, Selection
from imfeed.formats.shards import series_of
from imfeed.io.file_names import has_image_suffix
from imfeed.io.storage.compressed import head

IMAGES, ARCHIVE, SHARDS = "images", "archive", "webdataset"
MANY_IMAGES = 8
KNOWN = f"in a format that imfeed reads ({', '.join(FORMATS)})"


def claims_among(files: Sequence[Path], formats: list[Format]) -> dict[str, list[Path]]:
    claims: dict[str, list[Path]] = {}
    unclaimed: list[Path] = []
    with_images = FORMATS[IMAGES] in formats
    for file in files:
        if with_images and has_image_suffix(file.name):  # there may be millions, and the decoder goes by content
            claims.setdefault(IMAGES, []).append(file)
            continue
        start = head(file)
        if owner := next((format.name for format in formats if format.claims(file, start)), None):
            claims.setdefault(owner, []).append(file)
        else:
            unclaimed.append(file)
    return _with_damaged_shards(claims, unclaimed, files) if claims and unclaimed else claims


def _with_damaged_shards(
    claims: dict[str, list[Path]], unclaimed: list[Path], order: Sequence[Path]
) -> dict[str, list[Path]]:
    """A file that differs from a format's files only in its number is one of them, whatever has become of its start."""

    def series(file: Path) -> tuple[Path, str]:
        return file.parent, series_of(file.name)

    for name in claims.keys() - {IMAGES}:
        known = set(map(series, claims[name]))
        members = {*claims[name], *(file for file in unclaimed if series(file) in known)}
        claims[name] = [file for file in order if file in members]
    return claims


def without_shard_notes(files: Sequence[Path], chosen: Format | None) -> Sequence[Path]:
    """img2dataset writes a table of addresses and captions, `00000.parquet`, beside `00000.tar`."""
    noted = set() if chosen else {file.with_suffix(".parquet") for file in files if file.name.endswith(".tar")}
    return [file for file in files if file not in noted] if noted else files


def images_prevail(claims: dict[str, list[Path]], count: int, example: Path) -> bool:
    """Whether the claimed files only accompany the images, as `mean.npy` does. A few images are mere previews."""
    if not count or any(FORMATS[name].owns_images for name in claims):
        return False
    if all(is_companion(file.name) for files in claims.values() for file in files):
        return True
    if count >= MANY_IMAGES:
        raise several_formats({**claims, IMAGES: [example]})
    return False


def only_format(claims: dict[str, list[Path]], selection: Selection) -> tuple[Format, Selection]:
    if len(claims) > 1:
        raise several_formats(claims)
    ((name, files),) = claims.items()
    return FORMATS[name], replace(selection, files=files)


def several_formats(claims: dict[str, list[Path]]) -> DataError:
    found = " and ".join(f"{name} ({files[0]})" for name, files in claims.items())
    return DataError(f"There is data in more than one format: {found}. Pass format=, or name the files to read.")
