"""From names and arguments to members of `imfeed.transforms`. Nothing else can be named, so no code can run."""

import inspect
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from imfeed import transforms as T
from imfeed.core.arguments import suggestion
from imfeed.engine.transform import CONVERSIONS
from imfeed.tools.config.location import Place, keywords

Fit: TypeAlias = Callable[[Place], T.Normalize]
"""Gives the `Normalize` that stands for one with no mean and std."""

_EXAMPLE = '[{ RandomCrop = { size = 32, padding = 4 } }, "Normalize"]'
_DEEPEST = 16


def transform_list(value: Any, place: Place, fit: Fit) -> list[T.Transform]:
    if place.keys.count("[") > _DEEPEST:
        raise place.error(f"Transforms are nested more than {_DEEPEST} deep. Does a list hold itself?")
    return [_transform(item, where, fit) for where, item in place.items(value, _EXAMPLE)]


def _transform(item: Any, place: Place, fit: Fit) -> T.Transform:
    if isinstance(item, str):
        item = {item: None}
    if not isinstance(item, Mapping) or len(item) != 1:
        found = f"the keys {list(item)} side by side" if isinstance(item, Mapping) else reprlib.repr(item)
        raise place.error(
            f"A transform is a name, or a table of one name with its arguments below it, as in {_EXAMPLE}. "
            f"Found {found}."
        )
    ((name, given),) = item.items()
    kind, place = _kind(name, place), place / name
    if any(each.kind is each.VAR_POSITIONAL for each in inspect.signature(kind).parameters.values()):
        lists = place.items(given, '[["RandomHorizontalFlip"], []], with one list for each view')
        views = [transform_list(view, where, fit) for where, view in lists]
        with place.blamed():
            return kind(*views)
    known, required = keywords(kind)
    example = f"{{ {', '.join(f'{key} = ...' for key in required or known[:1])} }}"
    arguments = {} if given is None else place.table(given, example)
    if kind is T.Normalize and not arguments:
        return fit(place)
    place.check_keys(arguments, known, required)
    if "transforms" in arguments:
        arguments["transforms"] = transform_list(arguments["transforms"], place / "transforms", fit)
    with place.blamed():
        return kind(**arguments)


def _kind(name: Any, place: Place) -> Callable[..., T.Transform]:
    if name == "Map":
        raise place.error("Map runs a Python function, and a config runs no code. Build this Loader in Python.")
    if name in CONVERSIONS:
        raise place.error(f"Leave out {name}: the loader's keys to and dtype make tensors on 0..1.")
    kinds = {
        each: kind
        for each in T.__all__
        if isinstance(kind := getattr(T, each), type) and issubclass(kind, T.Transform)
        if each not in ("Map", "Transform", "CustomTransform")
    }
    if name not in kinds:
        hint = suggestion(name, kinds) or f" There are {', '.join(kinds)}."
        if "(" in str(name):
            hint = f" Arguments go in a table, as in {_EXAMPLE}."
        raise place.error(f"There is no transform {name!r}.{hint}")
    return kinds[name]
