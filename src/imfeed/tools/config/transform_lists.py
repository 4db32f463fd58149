"""From names and arguments to members of `imfeed.transforms`. A config can name nothing else, so it runs no code."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from imfeed import transforms as T
from imfeed.core.arguments import suggestion
from imfeed.engine.transform import CONVERSIONS
from imfeed.tools.config.location import Location, keywords

Fit: TypeAlias = Callable[[Location], T.Normalize]
"""Gives the `Normalize` that stands for one with no mean and std."""

_EXAMPLE = '[{ RandomCrop = { size = 32, padding = 4 } }, "Normalize"]'
_DEEPEST = 16
_KINDS: dict[str, Callable[..., T.Transform]] = {
    name: getattr(T, name)
    for name in T.__all__
    if name not in ("Map", "MapSample", "Transform", "CustomTransform", "from_torchvision")
}


def transform_list(value: Any, location: Location, fit: Fit, earlier: list[str] | None = None) -> list[T.Transform]:
    """`earlier` gathers the names of the transforms that an image has passed through."""
    earlier = [] if earlier is None else earlier
    if location.keys.count("[") > _DEEPEST:
        raise location.error(f"Transforms are nested more than {_DEEPEST} deep. Does a list hold itself?")
    return [_transform(item, where, fit, earlier) for where, item in location.items(value, _EXAMPLE)]


def _transform(item: Any, location: Location, fit: Fit, earlier: list[str]) -> T.Transform:
    if isinstance(item, str):
        item = {item: None}
    if not isinstance(item, Mapping) or len(item) != 1:
        found = f"the keys {list(item)} side by side" if isinstance(item, Mapping) else reprlib.repr(item)
        raise location.error(
            f"A transform is a name, or a table of one name with its arguments below it, as in {_EXAMPLE}. "
            f"Found {found}."
        )
    ((name, given),) = item.items()
    kind, location = _kind(name, location), location / name
    if kind is T.Views:
        lists = location.items(given, '[["RandomHorizontalFlip"], []], with one list for each view')
        views = [transform_list(view, where, fit, list(earlier)) for where, view in lists]
        with location.named_in_errors():
            return kind(*views)
    known, required = keywords(kind)
    example = f"{{ {', '.join(f'{key} = ...' for key in required or known[:1])} }}"
    arguments = {} if given is None else location.table(given, example)
    earlier.append(name)
    if kind is T.Normalize and not arguments:
        if rescaling := next((each for each in earlier if each in ("IntensityWindow", "Standardize")), None):
            raise location.error(
                f"With no arguments it is fitted on the stored pixels, which {rescaling} has put on another scale. "
                "Give mean and std, or leave it out."
            )
        return fit(location)
    location.check_keys(arguments, known, required)
    if "transforms" in arguments:
        arguments["transforms"] = transform_list(arguments["transforms"], location / "transforms", fit, earlier)
    with location.named_in_errors():
        return kind(**arguments)


def _kind(name: Any, location: Location) -> Callable[..., T.Transform]:
    if name in ("Map", "MapSample"):
        raise location.error(f"{name} runs a Python function, and a config runs no code. Build this Loader in Python.")
    if name in CONVERSIONS:
        raise location.error(f"Leave out {name}: the loader's keys to and dtype make tensors on 0..1.")
    if name not in _KINDS:
        hint = suggestion(name, _KINDS) or f" There are {', '.join(_KINDS)}."
        if "(" in str(name):
            hint = f" Arguments go in a table, as in {_EXAMPLE}."
        raise location.error(f"There is no transform {name!r}.{hint}")
    return _KINDS[name]
