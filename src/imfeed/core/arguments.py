"""Checks on what users pass in, with one wording for every caller."""

import difflib
import functools
import inspect
import math
import numbers
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar, cast

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])


def whole_number(name: str, value: Any, minimum: int = 0) -> int:
    # Arrays and tensors have __index__ whatever they hold.
    plain = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(plain, bool) or not hasattr(plain, "__index__"):
        raise TypeError(f"{name} must be a whole number, but is {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, but is {int(value)}.")
    return int(value)


def real_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, but is {value!r}.")
    if (isinstance(value, int) and abs(value) > sys.float_info.max) or not math.isfinite(value):
        raise ValueError(f"{name} must be finite, but is {value}.")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be within {low:g}..{high:g}, but is {value}.")
    return float(value)


def byte_count(name: str, value: Any) -> int:
    """A number of bytes, or text such as "50GB" or "1.5 GiB"."""
    if not isinstance(value, str):
        return round(real_number(name, value, 0))
    if not (parts := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])(I?))?B?\s*", value.upper())):
        raise ValueError(f'{name} must be a number of bytes, or a size such as "50GB", but is {value!r}.')
    number, prefix, is_binary = parts.groups()
    return round(float(number) * math.pow(1024 if is_binary else 1000, " KMGT".index(prefix or " ")))


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, but is {value!r}.")
    return bool(value)


def as_tuple(value: Any) -> tuple[Any, ...]:
    """The items of a list, tuple, array or tensor; anything else is a single item."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    return tuple(plain) if isinstance(plain, list | tuple) else (plain,)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, but is {value!r}.{suggestion(value, choices)}")
    return value


def suggestion(word: object, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing where no choice is close."""
    spelled = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).lower(), spelled, n=2, cutoff=0.7)
    return f" Did you mean {' or '.join(repr(spelled[match]) for match in close)}?" if close else ""


def with_hints(hints: Mapping[str, str]) -> Callable[[_Function], _Function]:
    """Make a function say what to write instead of keywords that users bring from other libraries."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            known = list(inspect.signature(function).parameters)
            for name in keywords.keys() - set(known):
                owner = function.__qualname__.removesuffix(".__init__")
                raise TypeError(
                    f"{owner} has no argument {name!r}. {hints.get(name) or suggestion(name, known).strip()}".strip()
                )
            return function(*arguments, **keywords)

        return cast(_Function, checked)

    return decorate


USE_FROM_TABLE = "For a table in memory, write imfeed.from_table(table, image_key=..., label_key=...)."


def is_table(value: object) -> bool:
    """Going by the type, so that no library is imported and no lazy frame is computed."""
    kind = type(value)
    return not kind.__module__.startswith("imfeed.") and any(
        hasattr(kind, name) for name in ("columns", "column_names")
    )
