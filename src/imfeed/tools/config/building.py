"""`imfeed.from_config`: the version, the settings of each split, and the loaders that they make."""

import os
import reprlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from imfeed.core.arguments import suggestion
from imfeed.core.errors import warn
from imfeed.data.split_names import USUAL_SPLITS, canonical
from imfeed.data.splits import Splits
from imfeed.loader.image_loader import Loader
from imfeed.tools.config.data_section import HOW_TO_SPLIT, open_data, with_valid_split
from imfeed.tools.config.field_section import with_added_fields
from imfeed.tools.config.location import Location, keywords
from imfeed.tools.config.parsing import read
from imfeed.tools.config.transform_lists import transform_list
from imfeed.transforms import Normalize, Transform
from imfeed.transforms.color import fitted_normalize

_VERSION = 1
_KEYS = ("version", "data", "with_fields", "split", "loader")


def from_config(path_or_dict: str | os.PathLike[str] | Mapping[str, Any]) -> Mapping[str, Loader]:
    """Build a `Loader` for each split, from a TOML, YAML or JSON file, or from a dict of the same form.

    `data` holds the arguments of `load`, `split` those of `Dataset.split`, and `loader` those of every `Loader`.
    `with_fields` adds masks, depth maps or second images from folders, or removes fields.
    A table named after a split adds to `loader`, and `test` falls back to `valid`. Paths are relative to the file.
    A `Normalize` with no mean and std is fitted on the training part's stored pixels. So for grey batches from colour
    files, set `channels = 1` under `data`. Each split is opened when it is first asked for.
    A name such as `mnist` is looked for as `load` does it, and `./mnist` is the folder beside the file.
    With `held_out = 0` there is no `valid`.

    >>> loaders = from_config({
    ...     "version": 1,
    ...     "data": {"source": "shapes"},
    ...     "split": {"held_out": 1000},
    ...     "loader": {"batch_size": 100, "transforms": ["Normalize"]},
    ...     "train": {"shuffle": True},
    ... })
    >>> {split: len(loader) for split, loader in loaders.items()}
    {'train': 90, 'valid': 10, 'test': 20}
    """
    return Loaders(Config(path_or_dict))


class Loaders(Splits[Loader]):
    """Loaders by split. They keep their config, which the audit reads even if a loader cannot be built."""

    def __init__(self, config: "Config") -> None:
        super().__init__({split: partial(config.loader, split) for split in config.datasets}, HOW_TO_SPLIT)
        self._config = config


class Config:
    """A config whose keys and transforms have been checked. `load_options` override those under `data`."""

    def __init__(self, given: str | os.PathLike[str] | Mapping[str, Any], **load_options: Any) -> None:
        if isinstance(given, str | os.PathLike):
            path = Path(given).expanduser()
            self._top, folder, content = Location(str(path)), path.absolute().parent, read(path)
        elif isinstance(given, Mapping):
            self._top, folder, content = Location("The config"), Path.cwd(), given
        else:
            raise TypeError(f"from_config takes the path of a file or a dict, but got a {type(given).__name__}.")
        top = self._top
        tables = top.table({} if content is None else content, "one with the keys version and data")
        _check_head(tables, top)
        self._settings: dict[str, tuple[str, dict[str, Any]]] = {}
        """By canonical name: the key as it is spelled, and its table."""

        self.datasets = open_data(tables["data"], top / "data", folder, load_options)
        if "with_fields" in tables:
            self.datasets = with_added_fields(self.datasets, tables["with_fields"], top / "with_fields", folder)
        if "split" in tables:
            self.datasets = with_valid_split(self.datasets, tables["split"], top / "split")
        for key, table in tables.items():
            if key == "loader" or key not in _KEYS:
                self._add_settings(key, table, "split" in tables)

    def loader(self, split: str, **overrides: Any) -> Loader:
        arguments = self.settings(split)
        arguments |= {"transforms": self.transforms(split), **overrides}
        self._warn_if_only_train_is_normalised(split)
        dataset, keys = self.datasets[split], [key for key, _ in self._tables(split)]
        with Location(self._top.file, " with ".join(reversed(keys))).named_in_errors():
            return Loader(dataset, **arguments)

    def settings(self, split: str) -> dict[str, Any]:
        """The arguments of a split's loader, as they are written."""
        return {name: value for _, table in self._tables(split) for name, value in table.items()}

    def transforms(self, split: str, *, fit: bool = True) -> list[Transform]:
        """Without `fit`, no pixel is read, and a Normalize with no mean and std changes nothing."""
        normalize = self._fitted if fit else self._unfitted
        for key, table in reversed(self._tables(split)):
            if "transforms" in table:
                return transform_list(table["transforms"], self._top / key / "transforms", normalize)
        return []

    def _warn_if_only_train_is_normalised(self, split: str) -> None:
        if "train" not in self._settings or any("transforms" in table for _, table in self._tables(split)):
            return
        key, _ = self._settings["train"]
        if any(isinstance(transform, Normalize) for transform in self.transforms("train", fit=False)):
            warn(
                f"{self._top}: {key} is normalised, but {split} has no transforms, so its pixels are on another scale. "
                f"Give {split} the same Normalize, or transforms = [] if this is meant."
            )

    def _tables(self, split: str) -> list[tuple[str, dict[str, Any]]]:
        """The tables that apply to a split. Later ones override earlier ones, key by key."""
        names = ("loader", "valid", "test") if split == "test" else ("loader", split)
        return [self._settings[name] for name in names if name in self._settings]

    def _add_settings(self, key: str, value: Any, has_split_table: bool) -> None:
        name, location = canonical(key), self._top / key
        uses_valid = has_split_table or "test" in self.datasets  # test falls back to the table of valid
        is_needed = name in ("loader", *self.datasets) or (name == "valid" and uses_valid)
        if not is_needed and name in USUAL_SPLITS:
            remedy = f", or {HOW_TO_SPLIT}" * (name == "valid")
            raise location.error(f"The data has only {', '.join(self.datasets)}. Leave out {key}{remedy}.")
        if not is_needed:
            if key in keywords(Loader, skip=1)[0]:
                raise self._top.error(f"The key {key!r} belongs under loader, or under a split such as train.")
            self._top.check_keys([key], dict.fromkeys([*_KEYS, *USUAL_SPLITS, *self.datasets]))
        if name in self._settings:
            raise location.error(f"{self._settings[name][0]} and {key} are the same split. Keep one.")
        table = {} if value is None else location.table(value, "{ batch_size = 256 }")
        location.check_keys(table, keywords(Loader, skip=1)[0])
        # Built once with a placeholder for the statistics, so that mistakes show now and no pixel is read for it.
        transform_list(table.get("transforms", []), location / "transforms", self._unfitted)
        self._settings[name] = key, table

    def _unfitted(self, location: Location) -> Normalize:
        if "train" not in self.datasets:
            raise location.error("With no arguments it is fitted on train, which the data lacks. Give mean and std.")
        return Normalize(0, 1)

    def _fitted(self, _: Location) -> Normalize:
        return fitted_normalize(*self.datasets["train"].stats())  # the data set caches its statistics


def _check_head(tables: dict[str, Any], top: Location) -> None:
    """The version comes first: a later one may have any keys."""
    _require_key(tables, top, "version", f"version = {_VERSION}")
    version = tables["version"]
    if type(version) is not int or version != _VERSION:
        remedy = "Upgrade imfeed." if type(version) is int and version > _VERSION else f"Write {_VERSION}."
        raise (top / "version").error(f"This imfeed reads version {_VERSION}, not {reprlib.repr(version)}. {remedy}")
    _require_key(tables, top, "data", 'data = { source = "cifar10" }')


def _require_key(tables: dict[str, Any], top: Location, needed: str, example: str) -> None:
    if needed not in tables:
        top.check_keys([key for key in tables if suggestion(key, [needed])], _KEYS)
        raise top.error(f"The key {needed} is missing. Add it at the top, as in {example}.")
