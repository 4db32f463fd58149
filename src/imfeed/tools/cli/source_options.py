"""The arguments with which every command names its data."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import click

from imfeed.formats.detect.scene_files import IsAScene
from imfeed.io.remote.address import is_url
from imfeed.tools.cli.opened import names_config, open_source
from imfeed.tools.cli.opened_scene import OpenedScene
from imfeed.tools.config.mask_mapping import with_parsed_mapping


def parse_shape(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"\d+([x×, ]+\d+){0,2}", text):
        raise click.BadParameter(f"write it as 64x64x3, not {text!r}.")
    return None if text is None else tuple(map(int, re.findall(r"\d+", text)))


def parse_bands(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    if text is not None and not re.fullmatch(r"-?\d+([, ]+-?\d+)*", text):
        raise click.BadParameter(f"write it as 3,2,1, counting from 0, not {text!r}.")
    return None if text is None else list(map(int, re.findall(r"-?\d+", text)))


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


def _parse_options(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """Numbers and lists are JSON too, which they must not be in credentials."""
    options = _parse_pairs(context, option, pairs) or {}
    for key, value in options.items():
        if isinstance(value, str) and re.match(r'["\[]|(-?\d+(\.\d+)?|null)$', value):
            with suppress(ValueError):  # a pattern may begin with a bracket
                options[key] = json.loads(value)
    try:
        return with_parsed_mapping(options)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _parse_keys(_: click.Context, __: click.Parameter, keys: tuple[str, ...]) -> str | list[str] | None:
    return keys[0] if len(keys) == 1 else list(keys) or None


def _parse_classes(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    names = [name.strip() for name in given[0].split(",")] if len(given) == 1 else list(given)
    if "" in names:
        raise click.BadParameter("a name is empty. Write it as cat,dog.")
    return names or None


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
    "stream": click.option("--stream", is_flag=True, default=None, help="Fetch a URL's shards as they are needed."),
    "cache_size": click.option("--cache-size", metavar="SIZE", help="The most that streaming keeps, such as 50GB."),
    "format": click.option("--format", help="The format, where it cannot be recognised."),
    "shape": click.option("--shape", callback=parse_shape, metavar="HxWxC", help="The shape of raw pixels."),
    "image_key": click.option("--image-key", help="The key that holds the images."),
    "label_key": click.option(
        "--label-key", multiple=True, callback=_parse_keys, help="The key that holds the labels. Repeat it for several."
    ),
    "label_type": click.option("--label-type", type=click.Choice(["class", "tags", "value"]), help="The labels' kind."),
    "classes": click.option(
        "--classes",
        multiple=True,
        callback=_parse_classes,
        metavar="A,B,C",
        help="The class names, in order. If names hold commas, repeat it for each.",
    ),
    "label_pattern": click.option(
        "--label-pattern", metavar="REGEX", help="Its group takes the label from each file's name."
    ),
    "text_encoding": click.option("--text-encoding", metavar="CODEC", help="The codec of text files, such as cp1252."),
    "config_name": click.option("--config-name", help="Which of a Hugging Face data set's configs."),
    "include_heif": click.option("--include-heif", is_flag=True, default=None, help="Also read AVIF and HEIC files."),
    "reduced_decoding": click.option(
        "--reduced-decoding", is_flag=True, default=None, help="Decode large JPEGs at reduced scale."
    ),
    "variant": click.option("--variant", help="Which of EMNIST's data sets."),
    "quantize": click.option("--quantize", is_flag=True, default=None, help="Round float pixels to 8 bits."),
    "bit_depth": click.option(
        "--bit-depth",
        type=click.Choice(["native", "8"]),
        callback=lambda _, __, text: 8 if text == "8" else text,
        help="native keeps 16 bits, floats and all bands.",
    ),
    "white": click.option("--white", type=float, help="The stored level of deep pixels that becomes 1."),
    "bands": click.option("--bands", callback=parse_bands, metavar="A,B,C", help="The bands to read, from 0."),
    "nan": click.option("--nan", type=float, help="The stored level that NaN and infinity become."),
    "box_format": click.option("--box-format", metavar="xywh|xyxy|cxcywh", help="How a table writes its boxes."),
    "channels": click.option("--channels", type=int, metavar="1|3|4", help="Decode images to grey, RGB or RGBA."),
    "instance_masks": click.option("--instance-masks", is_flag=True, default=None, help="Give each object its mask."),
    "class_masks": click.option("--class-masks", is_flag=True, default=None, help="Draw a segmentation from objects."),
    "on_error": click.option("--on-error", type=click.Choice(["raise", "skip"]), help="What to do with a bad image."),
}
_any_option = click.option(
    "--option",
    "further",
    multiple=True,
    callback=_parse_options,
    metavar="KEY=VALUE",
    help="Any other option of imfeed.load, as in exif_rotate=false. The value may be JSON.",
)


def takes_source(
    default: str | None = None,
    for_scenes: Callable[..., None] | None = None,
    configs: bool = False,
    opener: Callable[..., Any] = open_source,
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command SOURCE, --split and the options of `imfeed.load`, and pass it the opened data instead.

    A NeRF scene goes to `for_scenes`. With `configs`, SOURCE may be a config.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(source: tuple[str, ...], split: str | None, further: dict[str, Any], **arguments: Any) -> None:
            options = {name: value for name in _OPTIONS if (value := arguments.pop(name)) is not None}
            if twice := further.keys() & {"source", "split", *options}:
                raise ValueError(
                    f"--option cannot give {min(twice)}, which has an argument of its own. Use that alone."
                )
            options |= further
            if names_config(source) and not configs:
                raise ValueError(f"{source[0]} is a config, which this command does not take. Name the data itself.")
            try:
                command(opener(source or (default or "",), split, options), **arguments)
            except IsAScene:
                if for_scenes is None or is_url(source[0]):
                    raise
                for_scenes(OpenedScene(source[0], split, options), **arguments)

        decorated: Callable[..., None] = _any_option(run)
        for option in reversed(_OPTIONS.values()):
            decorated = option(decorated)
        decorated = click.option("--split", help="Use this split.")(decorated)
        return click.argument("source", nargs=-1, required=default is None)(decorated)

    return decorate
