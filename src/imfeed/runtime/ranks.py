"""This process's rank, and the number of processes in the run."""

import os
import sys

from imfeed.core.arguments import whole_number


def detect_ranks() -> tuple[int, int]:
    """The rank and world size from torch.distributed or JAX's distributed runtime, else from a launcher's variables."""
    if found := torch_ranks():
        return found
    jax = sys.modules.get("jax")
    if jax is not None and jax.distributed.is_initialized():
        return jax.process_index(), jax.process_count()
    world_size = variable("WORLD_SIZE", 1)
    if world_size <= 1:
        return 0, 1
    if "RANK" in os.environ:
        return variable("RANK", 0), world_size
    # Lightning's launcher sets no RANK. On the first node it is the local rank; on others it cannot be told.
    if "LOCAL_RANK" in os.environ and os.environ.get("NODE_RANK") == "0":
        return variable("LOCAL_RANK", 0), world_size
    raise ValueError(
        f"WORLD_SIZE is {world_size}, but RANK is not set, so every process would take the same part of the data. "
        "Initialise torch.distributed first, or pass rank= and world_size=."
    )


def torch_ranks() -> tuple[int, int] | None:
    torch = sys.modules.get("torch.distributed")
    if torch is not None and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    return None


def variable(name: str, default: int) -> int:
    text = os.environ.get(name) or str(default)
    if not text.strip().isdecimal():
        raise ValueError(f"The environment variable {name} must be a whole number, but is {text!r}.")
    return int(text)


class Ranks:
    """The user's choice of rank and world size, completed by detection whenever it is asked for."""

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        self._rank = None if rank is None else whole_number("rank", rank)
        self._world_size = None if world_size is None else whole_number("world_size", world_size, 1)
        if rank is not None and world_size is not None:
            self.resolve()

    def resolve(self) -> tuple[int, int]:
        rank, world_size = self._rank, self._world_size
        if rank is None and world_size == 1:
            rank = 0
        if rank is None or world_size is None:
            found_rank, found_size = detect_ranks()
            if rank is None and world_size not in (None, found_size):
                raise ValueError(
                    f"world_size is {world_size}, but this run has {found_size} process(es), so the rank is unknown. "
                    "Pass rank= too."
                )
            rank, world_size = found_rank if rank is None else rank, world_size or found_size
        if rank >= world_size:
            raise ValueError(f"rank is {rank}, but world_size is {world_size}. Ranks count from 0.")
        return rank, world_size
