"""A rank that streams, with a cache of its own, and saves its batches. It is killed after the step that it is told."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch.distributed as dist

import imfeed
from imfeed import transforms as T

plans = json.loads(Path(sys.argv[1]).read_text())
dist.init_process_group("gloo")
rank, world_size = dist.get_rank(), dist.get_world_size()
home = Path(f"home-{world_size}-{rank}").absolute()
home.mkdir()
(home / "kernels").symlink_to(Path(os.environ["IMFEED_HOME"], "kernels"))
os.environ |= {"IMFEED_HOME": str(home), "LOCAL_WORLD_SIZE": "1"}  # each stands for a machine

passes = []
for name, plan in plans.items():
    url = plan["url"].replace("RANK", f"{world_size}_{rank}")
    data = imfeed.load(url, "train", stream=True, cache_size=plan["cache_size"], storage_options=plan["options"])
    transforms = [T.RandomCrop(8, padding=2), T.MixUp(1.0)]
    fields = ("image", "label", "id")
    loader = imfeed.Loader(data, 16 // world_size, shuffle=True, lanes=4, transforms=transforms, fields=fields)
    if (saved := Path(f"{name}.json")).exists():
        loader.load_state_dict(json.loads(saved.read_text()))
    passes.append(batches := iter(loader))  # kept, so that the kill finds it under way
    steps = []
    for batch in batches:
        dist.barrier()
        steps.append(batch)
        if len(steps) == plan["stop"]:
            if rank == 0:
                saved.write_text(json.dumps(loader.state_dict()))
            break
    np.savez(f"{name}-{world_size}-{rank}.npz", *(field for batch in steps for field in batch))
dist.barrier()
if plan["stop"]:
    os.kill(os.getpid(), signal.SIGKILL)
dist.destroy_process_group()
