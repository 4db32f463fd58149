"""Text that is safe to show."""

from collections.abc import Iterable


def printable(value: object) -> str:
    """Names come from files, and must not be able to send commands to the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(value))


def decimals(values: Iterable[float]) -> str:
    return " ".join(f"{value:.4f}" for value in values)


def counted(number: int, noun: str = "image") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def and_more(count: int) -> str:
    """The end of a list of which `count` items are left out."""
    return f" and {count:,} more" if count > 0 else ""


def size_text(size: int) -> str:
    unit, name = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e6 else (1e3, "kB")
    return f"{size / unit:,.1f} {name}"
