"""The tables `data` and `split`: the data sets of a config."""

import os
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from imfeed.data import Dataset
from imfeed.data.pixel_options import PIXEL_OPTIONS
from imfeed.data.split_names import canonical
from imfeed.data.splits import Splits, unfetched_in
from imfeed.formats.catalog import tiny_nerf
from imfeed.formats.detect.plugins import plugin_formats
from imfeed.formats.detect.precedence import FORMATS
from imfeed.formats.loading import load, name_meant
from imfeed.io.remote.address import is_url
from imfeed.tools.config.location import Location, keywords
from imfeed.tools.config.mask_mapping import with_parsed_mapping

HOW_TO_SPLIT = "add split = { held_out = 0.1 } to the config"


def open_data(table: Any, location: Location, folder: Path, overrides: Mapping[str, Any]) -> Mapping[str, Dataset]:
    """`overrides` are further arguments of `load`, whose paths are not relative to `folder`."""
    arguments = location.table(table, '{ source = "cifar10" }')
    known = [*keywords(load)[0], "text_encoding", "config_name", "include_heif", *PIXEL_OPTIONS]
    known += [option for format in FORMATS.values() for option in format.options]
    if arguments.keys() - known:
        known += [option for format in plugin_formats().values() for option in format.options]
    location.check_keys(arguments, dict.fromkeys(known), ["source"])
    if (root := arguments.get("root")) is not None:
        if is_url(root):
            raise (location / "root").error("root must be a local folder. Give the whole URL as the source.")
        if not isinstance(root, str | os.PathLike):
            raise (location / "root").error(f"Expected the path of a folder, in quotes, but found {root!r}.")
        arguments["root"] = folder / os.path.expanduser(root)
    if isinstance(images := arguments.get("image_folder"), str | os.PathLike):
        arguments["image_folder"] = folder / os.path.expanduser(images)
    arguments.update(overrides)
    source = arguments["source"]
    name = name_meant(source, folder, arguments.get("format"), arguments.get("variant"))
    is_name = name or tiny_nerf.is_its_name(source)
    if arguments.get("root") is None and not (is_name or is_url(source)):  # for a name, root is also where downloads go
        arguments["root"] = folder
    with location.named_in_errors():
        opened = load(**with_parsed_mapping(arguments))
    return {canonical(arguments["split"]): opened} if isinstance(opened, Dataset) else opened


def with_valid_split(data: Mapping[str, Dataset], table: Any, location: Location) -> Mapping[str, Dataset]:
    """The same splits, with `valid` taken out of `train`."""
    arguments = location.table(table, "{ held_out = 5000, seed = 0 }")
    location.check_keys(arguments, *keywords(Dataset.split, skip=1))
    if "valid" in data:
        raise location.error("The data has a valid split of its own, which this one would hide. Leave out split.")
    if "train" not in data:
        raise location.error(f"valid is carved out of train, but the data has only {', '.join(data)}.")

    @cache
    def parts() -> tuple[Dataset, Dataset]:
        whole = data["train"]
        with location.named_in_errors():
            return whole.split(**arguments)

    openers: dict[str, Callable[[], Dataset]] = {name: partial(data.__getitem__, name) for name in data}
    openers["train"] = lambda: parts()[0]
    if arguments["held_out"] != 0:
        openers["valid"] = lambda: parts()[1]
    return Splits(openers, HOW_TO_SPLIT, unfetched_in(data))
