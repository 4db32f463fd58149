"""The arguments with which every command names its data."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

import imfeed
from imfeed.config import Config, is_config
from imfeed.formats.listing import has_picture_suffix
from imfeed.formats.scenes import IsAScene
from imfeed.formats.splits import canonical, split_in, split_of_folder
from imfeed.opening import Splits
from imfeed.remote.address import Address, is_url


@dataclass(frozen=True)
class Opened:
    name: str
    splits: Mapping[str, imfeed.Dataset]
    """The split that was asked for, or all."""
    config: Config | None = None

    def first(self) -> tuple[str, imfeed.Dataset]:
        """The split that was asked for, or else `train` if there is one."""
        return next(iter(self.splits.items()))


def parse_shape(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"\d+([x×, ]+\d+){0,2}", text):
        raise click.BadParameter(f"write it as 64x64x3, not {text!r}.")
    return None if text is None else tuple(map(int, re.findall(r"\d+", text)))


def _parse_pairs(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any] | None:
    options: dict[str, Any] = {}
    for key, equals, value in (pair.partition("=") for pair in pairs):
        if not equals:
            raise click.BadParameter("write it as KEY=VALUE, such as anon=true.")
        options[key] = value
        if value.lower() in ("true", "false"):
            options[key] = value.lower() == "true"
        elif value.startswith("{"):
            try:
                options[key] = json.loads(value)
            except ValueError as error:
                raise click.BadParameter(f"the value of {key} is not JSON: {error}.") from None
    return options or None


storage_option = click.option(
    "--storage-option",
    "storage_options",
    multiple=True,
    callback=_parse_pairs,
    metavar="KEY=VALUE",
    help="For fsspec, where SOURCE is a URL, as in anon=true.",
)
_OPTIONS = {
    "root": click.option("--root", metavar="FOLDER", help="Where to look for a name, and to download it."),
    "download": click.option("--download/--no-download", default=None, help="Whether anything may be downloaded."),
    "storage_options": storage_option,
    "format": click.option("--format", help="The format, where it cannot be recognised."),
    "shape": click.option("--shape", callback=parse_shape, metavar="HxWxC", help="The shape of raw pixels."),
    "image_key": click.option("--image-key", help="The key that holds the images."),
    "label_key": click.option("--label-key", help="The key that holds the labels."),
    "variant": click.option("--variant", help="Which of EMNIST's data sets."),
    "quantize": click.option("--quantize", is_flag=True, default=None, help="Round float pixels to 8 bits."),
    "channels": click.option("--channels", type=int, metavar="1|3|4", help="Decode images to grey, RGB or RGBA."),
    "on_error": click.option("--on-error", type=click.Choice(["raise", "skip"]), help="What to do with a bad image."),
}


def takes_source(
    default: str | None = None,
    for_scenes: Callable[..., None] | None = None,
    configs: bool = False,
    against_train: bool = False,
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command SOURCE, --split and the options of `imfeed.load`, and pass it the opened data instead.

    A NeRF scene goes unopened to `for_scenes`, as source, split and options. With `configs`, SOURCE may be a config.
    With `against_train`, `train` comes along with any --split, and several sources keep the splits of their names.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(source: tuple[str, ...], split: str | None, **arguments: Any) -> None:
            options = {name: value for name in _OPTIONS if (value := arguments.pop(name)) is not None}
            if len(source) == 1 and is_config(Path(source[0]).expanduser()):
                if not configs:
                    raise ValueError(
                        f"{source[0]} is a config, which this command does not take. Name the data itself."
                    )
                opened = _open_config(source[0], None if against_train else split, options)
                command(_with_train(opened, split) if against_train else opened, **arguments)
                return
            if against_train:
                command(_with_train(_open_by_names(source, options), split), **arguments)
                return
            try:
                command(_open(source or (default or "",), split, options), **arguments)
            except IsAScene:
                if for_scenes is None or is_url(source[0]):
                    raise
                for_scenes(source[0], split, options, **arguments)

        decorated: Callable[..., None] = run
        for option in reversed(_OPTIONS.values()):
            decorated = option(decorated)
        decorated = click.option("--split", help="Use this split.")(decorated)
        return click.argument("source", nargs=-1, required=default is None)(decorated)

    return decorate


def _open(source: tuple[str, ...], split: str | None, options: dict[str, Any]) -> Opened:
    what = source[0] if len(source) == 1 else source
    splits = imfeed.load(what, **options) if split is None else {canonical(split): imfeed.load(what, split, **options)}
    name = str(Address.of(what)) if is_url(what) else source[0] if len(source) == 1 else f"{len(source)} files"
    return Opened(name, splits)


def _open_config(path: str, split: str | None, options: dict[str, Any]) -> Opened:
    config = Config(path, **options)
    return Opened(path, config.datasets if split is None else {canonical(split): config.datasets[split]}, config)


def _open_by_names(source: tuple[str, ...], options: dict[str, Any]) -> Opened:
    """A list is one split, so a glob that the shell has expanded would hide every leak."""
    groups: dict[str, list[str]] = {}
    paths = [Path(Address.of(each).local_name if is_url(each) else each).absolute() for each in source]
    depth = len(Path(os.path.commonpath(paths)).parts)
    for each, path in zip(source, paths, strict=True):
        named = None if has_picture_suffix(path.name) else split_in(path.name)
        folders = filter(None, map(split_of_folder, reversed(path.parts[depth:-1])))
        groups.setdefault(named or next(folders, "train"), []).append(each)
    if len(groups) == 1:
        return _open(source, None, options)
    openers = {split: partial(_only_split, files, options) for split, files in groups.items()}
    return Opened(f"{len(source)} files", Splits(openers, "name its files too"))


def _only_split(files: list[str], options: dict[str, Any]) -> imfeed.Dataset:
    splits: Mapping[str, imfeed.Dataset] = imfeed.load(files[0] if len(files) == 1 else files, **options)
    if len(splits) > 1:
        raise ValueError(f"{files[0]} holds several splits ({', '.join(splits)}). Check it by itself.")
    return next(iter(splits.values()))


def _with_train(data: Opened, split: str | None) -> Opened:
    if split is None:
        return data
    asked = data.splits[split]
    openers: dict[str, Callable[[], imfeed.Dataset]] = {canonical(split): lambda: asked}
    if "train" in data.splits:
        openers["train"] = partial(data.splits.__getitem__, "train")
    return replace(data, splits=Splits(openers, "leave out --split"))
