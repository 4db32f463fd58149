"""A loader's saved state. Users store it, so every version ever written must stay readable."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

PLAIN_VERSION, BUCKET_VERSION, VERSION = 1, 2, 3
"""Version 2 has `buckets`, and version 3 `lanes` and `shards`. Others stay version 1, which earlier releases read."""


@dataclass(frozen=True)
class BucketState:
    """What else decides the order of a loader with buckets."""

    sizes: list[list[int]]
    global_batch_size: int
    drop_last: bool
    aspects: str
    """A fingerprint of the images' aspect ratios."""

    @classmethod
    def from_dict(cls, saved: Any) -> "BucketState":
        kinds = {"sizes": list, "global_batch_size": int, "drop_last": bool, "aspects": str}
        if not isinstance(saved, Mapping) or any(type(saved.get(name)) is not kind for name, kind in kinds.items()):
            raise ValueError(f"The state is damaged: its 'buckets' is {saved!r}.")
        return cls(**{name: saved[name] for name in kinds})


@dataclass(frozen=True)
class State:
    seed: int
    epoch: int
    delivered: int
    """Samples of the epoch that all ranks together have had."""
    shuffle: bool | str
    samples: int
    fingerprint: str
    buckets: BucketState | None = None
    lanes: int | None = None
    shards: str | None = None
    """A fingerprint of how many samples each shard holds."""

    def to_dict(self) -> dict[str, Any]:
        values = {name: value for name, value in asdict(self).items() if value is not None}
        return {"version": VERSION if self.lanes else BUCKET_VERSION if self.buckets else PLAIN_VERSION, **values}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "State":
        if not isinstance(saved, Mapping):
            raise TypeError(f"A state is the dict that state_dict() returned, but this is a {type(saved).__name__}.")
        if "version" not in saved:
            raise ValueError(f"This is not the state of an imfeed loader: its keys are {list(saved)}.")
        if saved["version"] not in (PLAIN_VERSION, BUCKET_VERSION, VERSION):
            raise ValueError(
                f"The state has version {saved['version']!r}, and this imfeed reads up to {VERSION}. Upgrade imfeed."
            )
        plain = fields(cls)[:-3]
        for field in plain:
            value = saved.get(field.name)
            valid = type(value) is field.type and not (isinstance(value, int) and value < 0)
            if field.name == "shuffle":
                valid = isinstance(value, bool) or value == ("shards" if saved["version"] == VERSION else "blocks")
            if not valid:
                raise ValueError(f"The state is damaged: its {field.name!r} is {value!r}.")
        buckets = BucketState.from_dict(saved.get("buckets")) if saved["version"] == BUCKET_VERSION else None
        state = cls(**{field.name: saved[field.name] for field in plain}, buckets=buckets)
        if saved["version"] == VERSION:
            lanes, shards = saved.get("lanes"), saved.get("shards")
            if type(lanes) is not int or not 0 < lanes <= state.samples or type(shards) is not str:
                raise ValueError(f"The state is damaged: its 'lanes' is {lanes!r}, and its 'shards' is {shards!r}.")
            state = replace(state, lanes=lanes, shards=shards)
        if state.delivered >= max(state.samples, 1):
            raise ValueError(f"The state is damaged: it has delivered {state.delivered} of {state.samples} samples.")
        return state

    def check_resumes_on(self, current: "State", earlier_call: str | None = None) -> None:
        """`earlier_call` has the arguments of `load` that read the data as earlier releases did."""
        if (self.samples, self.fingerprint) != (current.samples, current.fingerprint):
            advice = f" If an earlier release saved it, pass {earlier_call} to load." if earlier_call else ""
            raise ValueError(
                f"The state belongs to other data: it was saved on {self.samples} samples with fingerprint "
                f"{self.fingerprint}, and this loader has {current.samples} with fingerprint {current.fingerprint}. "
                f"Open, split, weigh and repeat the data as before, or call set_epoch to start an epoch afresh.{advice}"
            )
        if self.shuffle != current.shuffle:
            raise ValueError(
                f"The state was saved with shuffle={self.shuffle!r}, and this loader has shuffle={current.shuffle!r}, "
                "so resuming would repeat some samples and skip others."
            )
        if self.delivered and (self.lanes, self.shards) != (current.lanes, current.shards):
            then = "shards of other sizes" if self.lanes == current.lanes else f"lanes={self.lanes or 1}"
            raise ValueError(
                f"The state was saved in mid-epoch with {then}, so resuming would repeat some samples and skip others. "
                f"Make the loader as before, or call set_epoch({self.epoch + 1}) to go on with the next epoch."
            )
        if self.delivered and self.buckets != current.buckets:
            then, now = _difference(self.buckets, current.buckets)
            raise ValueError(
                f"The state was saved in mid-epoch with {then}, and this loader has {now}. With buckets that changes "
                "the order, so resuming would repeat some samples and skip others. Make the loader as before, or call "
                f"set_epoch({self.epoch + 1}) to go on with the next epoch. A state from an epoch's end always fits."
            )


def _difference(one: BucketState | None, other: BucketState | None) -> tuple[str, str]:
    def texts(state: BucketState | None) -> list[str]:
        if state is None:
            return ["no buckets"]
        sized = f"a global batch size of {state.global_batch_size} (batch_size times the ranks)"
        return [f"buckets={state.sizes}", sized, f"drop_last={state.drop_last}", f"image sizes {state.aspects}"]

    return next((first, second) for first, second in zip(texts(one), texts(other), strict=False) if first != second)
