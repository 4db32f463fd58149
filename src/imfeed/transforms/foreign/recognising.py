"""Tells which of a library's classes an object behaves as."""

from collections.abc import Container
from typing import Any

_LIBRARIES = {"torchvision.transforms": "torchvision", "timm.data": "timm", "torch.nn": "torch"}
_HARMLESS = {
    *("__init__", "__repr__", "__str__", "extra_repr", "__doc__", "__module__", "__dict__", "__weakref__"),
    *("__annotations__", "__firstlineno__", "__static_attributes__"),
}


class NoEquivalent(Exception):
    """Its message, if there is one, says what in particular has none."""


def _name_of(kind: type) -> str | None:
    """Such as `timm.RandAugment`. None for a class of no library's. torchvision's v1 and v2 share their names."""
    found = (library for prefix, library in _LIBRARIES.items() if kind.__module__.startswith(f"{prefix}."))
    return next((f"{library}.{kind.__name__}" for library in found), None)


def library_name(thing: object) -> str | None:
    """That of the nearest of its classes that is a library's."""
    return next(filter(None, map(_name_of, type(thing).__mro__)), None)


def known_name(thing: object, known: Container[str]) -> str:
    """The name of the library's class that the object is, or extends without changing what it does."""
    lineage = type(thing).__mro__
    base = next((kind for kind in lineage if _name_of(kind)), object)
    if (name := _name_of(base) or "") not in known:
        raise NoEquivalent
    changed = {
        member
        for kind in lineage[: lineage.index(base)]
        for member, value in vars(kind).items()
        if member not in _HARMLESS
        if isinstance(value, property) or (hasattr(base, member) and getattr(kind, member) is not getattr(base, member))
    }
    own: dict[str, Any] = vars(thing)
    changed |= {member for member in own if callable(getattr(base, member, None))}
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
        changed.add("forward, by a hook")
    if changed:
        raise NoEquivalent(f"it overrides {base.__name__}'s {', '.join(sorted(changed))}")
    return name
