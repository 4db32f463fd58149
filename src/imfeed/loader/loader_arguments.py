"""A loader keeps its arguments for `replace`, and says what to write for those of torch's DataLoader."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

from imfeed.core.arguments import with_hints

_Init = TypeVar("_Init", bound=Callable[..., None])

TORCH_HINTS = {
    "num_workers": "A loader works on threads, and chooses how many. Leave it out, or write threads=.",
    "transform": "Write transforms=[...], with members of imfeed.transforms.",
    "target_transform": "Change the labels with dataset.with_fields(label=...).",
    "collate_fn": "Choose what a batch holds with fields=(...), or with fields={key: field} for dicts.",
    "batch_sampler": "Write batch_size=, with shuffle= or weights=.",
    "sampler": "Write shuffle=True or weights=, or choose samples with dataset.subset. Ranks need no sampler.",
    **dict.fromkeys(("generator", "worker_init_fn"), "Write seed=, which decides the order and all draws."),
    **dict.fromkeys(("prefetch_factor", "persistent_workers"), "Leave it out: a loader works ahead by itself."),
}


def remembering_arguments(init: _Init) -> _Init:
    """Make `__init__` keep all of its arguments, by name, as `_arguments`."""

    @functools.wraps(init)
    def remembering(self: Any, *arguments: Any, **keywords: Any) -> None:
        bound = inspect.signature(init).bind(self, *arguments, **keywords)
        bound.apply_defaults()
        kept = {name: _lasting(value) for name, value in bound.arguments.items() if name != "self"}
        init(self, **kept)
        self._arguments = kept

    return cast(_Init, with_hints(TORCH_HINTS)(remembering))


def _lasting(value: Any) -> Any:
    """A generator is spent once it is read, and the user may change a list or an array afterwards."""
    if isinstance(value, Iterator):
        return tuple(value)
    return copy.copy(value) if isinstance(value, list | dict | np.ndarray) else value
