"""A loader's saved state. Users store it, so every version ever written must stay readable."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

VERSION = 1


@dataclass(frozen=True)
class State:
    seed: int
    epoch: int
    delivered: int
    """Samples of the epoch that all ranks together have had."""
    shuffle: bool | str
    samples: int
    fingerprint: str

    def to_dict(self) -> dict[str, Any]:
        return {"version": VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "State":
        if not isinstance(saved, Mapping):
            raise TypeError(f"A state is the dict that state_dict() returned, but this is a {type(saved).__name__}.")
        if "version" not in saved:
            raise ValueError(f"This is not the state of an imfeed loader: its keys are {list(saved)}.")
        if saved["version"] != VERSION:
            raise ValueError(
                f"The state has version {saved['version']!r}, and this imfeed reads {VERSION}. Upgrade imfeed."
            )
        for field in fields(cls):
            value = saved.get(field.name)
            valid = type(value) is field.type and not (isinstance(value, int) and value < 0)
            if field.name == "shuffle":
                valid = isinstance(value, bool) or value == "blocks"
            if not valid:
                raise ValueError(f"The state is damaged: its {field.name!r} is {value!r}.")
        state = cls(**{field.name: saved[field.name] for field in fields(cls)})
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
                f"Open and split the data as before, or call set_epoch to start an epoch afresh.{advice}"
            )
        if self.shuffle != current.shuffle:
            raise ValueError(
                f"The state was saved with shuffle={self.shuffle!r}, and this loader has shuffle={current.shuffle!r}, "
                "so resuming would repeat some samples and skip others."
            )
