"""How many cores this process may use, and this rank's share of them."""

import functools
import math
import os
import re
import sys
from pathlib import Path

from imfeed.runtime.ranks import torch_ranks, variable


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container's quota allows fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, quota_cores() or cores)


@functools.cache
def quota_cores(root: Path = Path("/")) -> int | None:
    """The tightest CPU quota of this process's control group and those above it, rounded up."""
    quotas = []
    for line in _text(root / "proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 of cgroups names no controllers. A container may see its own group at the mount's root.
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            mounted = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / folder
            words = " ".join(_text(mounted / name) for name in names).split()
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=None)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def own_cores() -> int:
    """The usable cores, divided among the ranks on this machine."""
    cores = usable_cores()
    if "LOCAL_WORLD_SIZE" not in os.environ and (tasks := _slurm_tasks()):
        # Slurm may have bound each task to cores of its own, which must not be divided again.
        granted = variable("SLURM_CPUS_PER_TASK", 0) or variable("SLURM_CPUS_ON_NODE", cores) // tasks
        return max(min(cores, granted), 1)
    return max(cores // local_ranks(), 1)


def local_ranks() -> int:
    """How many ranks run on this machine."""
    return max(variable("LOCAL_WORLD_SIZE", 0) or _slurm_tasks() or _likely_local_ranks(), 1)


def _slurm_tasks() -> int:
    """The tasks on this node, from a list like `4(x2),3`. It is 0 unless srun started several processes."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    nodes = [int(tasks) for tasks, repeats in runs for _ in range(int(repeats or 1))]
    return nodes[min(variable("SLURM_NODEID", 0), len(nodes) - 1)] if sum(nodes) > 1 else 0


def _likely_local_ranks() -> int:
    """Lightning's launcher and `torch.multiprocessing.spawn` do not say how many ranks they start on a machine."""
    rank, world_size = torch_ranks() or (variable("RANK", 0), variable("WORLD_SIZE", 1))
    if rank and (node := variable("NODE_RANK", 0)):
        return (rank - variable("LOCAL_RANK", 0)) // node
    torch = sys.modules.get("torch")
    gpus = torch.cuda.device_count() if torch is not None and world_size > 1 else 0
    return min(world_size, gpus or world_size)
