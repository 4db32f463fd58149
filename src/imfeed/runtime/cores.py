"""This rank's share of the machine's cores."""

import os
import re
import sys

from imfeed.runtime.ranks import torch_ranks, variable
from imfeed.runtime.threads import usable_cores


def own_cores() -> int:
    cores = usable_cores()
    if "LOCAL_WORLD_SIZE" not in os.environ and (tasks := _slurm_tasks()):
        # Slurm may have bound each task to cores of its own, which must not be divided again.
        granted = variable("SLURM_CPUS_PER_TASK", 0) or variable("SLURM_CPUS_ON_NODE", cores) // tasks
        return max(min(cores, granted), 1)
    return max(cores // max(variable("LOCAL_WORLD_SIZE", 0) or _likely_local_ranks(), 1), 1)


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
