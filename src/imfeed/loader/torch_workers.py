"""A loader inside a worker of torch's DataLoader is a copy, which knows neither the other copies nor the epoch."""

import os
import sys
import warnings

_REMEDY = (
    "An imfeed loader works ahead on threads of its own, so iterate over it directly or pass num_workers=0. "
    "Its state_dict resumes it, with no StatefulDataLoader."
)


def check_worker_may_iterate(made_in: int, *, has_own_rank: bool, has_own_epoch: bool) -> None:
    """`made_in` is the process that made the loader. One that a worker makes may have been given its part by hand."""
    data = sys.modules.get("torch.utils.data")
    if not (worker := data and data.get_worker_info()):
        return
    is_own = made_in == os.getpid()
    if worker.num_workers > 1 and not (is_own and has_own_rank):
        problem = "every worker delivers the same samples"
    elif not has_own_epoch:
        problem = "each new worker starts from the same epoch, unless set_epoch is called"
    else:
        return
    if not is_own:
        raise RuntimeError(f"In a DataLoader with num_workers={worker.num_workers}, {problem}. {_REMEDY}")
    warnings.warn(
        f"In a DataLoader with num_workers={worker.num_workers}, {problem}. {_REMEDY} "
        "To share the samples among workers yourself, pass rank and world_size and call set_epoch.",
        stacklevel=3,
    )
