"""A value's location in a config, and checks whose errors name it."""

import inspect
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from imfeed.core.arguments import suggestion


@dataclass(frozen=True)
class Location:
    file: str
    keys: str = ""
    """The path from the top, such as `train.transforms[0].RandomCrop`."""

    def __truediv__(self, key: str | int) -> "Location":
        return Location(self.file, f"{self.keys}[{key}]" if isinstance(key, int) else f"{self.keys}.{key}".lstrip("."))

    def __str__(self) -> str:
        return f"{self.file}, at {self.keys}" if self.keys else self.file

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self}: {message}")

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Add this location to the errors of a call that takes its arguments from here."""
        try:
            yield
        except FileNotFoundError as error:
            raise FileNotFoundError(f"{self}: {error}") from error
        except (ValueError, TypeError) as error:
            raise self.error(str(error)) from error

    def table(self, value: Any, example: str) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise self.error(f"Expected a table, such as {example}, but found {reprlib.repr(value)}.")
        for key in value:
            if not isinstance(key, str):
                raise self.error(f"The key {key!r} is not a word. Expected a table such as {example}.")
        return dict(value)

    def items(self, value: Any, example: str) -> list[tuple["Location", Any]]:
        if not isinstance(value, list | tuple):
            raise self.error(f"Expected a list, such as {example}, but found {reprlib.repr(value)}.")
        return [(self / index, item) for index, item in enumerate(value)]

    def check_keys(self, table: Collection[str], known: Collection[str], required: Collection[str] = ()) -> None:
        for key in table:
            if key not in known:
                listed = f"The keys here are {', '.join(known)}." if known else "There are no keys here."
                raise self.error(f"Unknown key {key!r}.{suggestion(key, known)} {listed}")
        if missing := [key for key in required if key not in table]:
            raise self.error(f"Give a value for {' and '.join(missing)}.")


def keywords(function: Callable[..., Any], skip: int = 0) -> tuple[list[str], list[str]]:
    """The names of the arguments after the first `skip`, and of those among them that have no default."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return [each.name for each in named], [each.name for each in named if each.default is each.empty]
