"""Text for the terminal."""

from collections.abc import Iterable

from imfeed.printing import printable as printable


def figures(values: Iterable[float]) -> str:
    return " ".join(f"{value:.4f}" for value in values)
