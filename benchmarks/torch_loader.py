"""torch's DataLoader, set up as it ran fastest."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from benchmarks.harness import CORES, endless


def collated(
    sample: Callable[[int], Any], count: int, batch: int, workers: int | None = None, collate: Any = None
) -> Iterable[Any]:
    """Endless shuffled batches of `sample(index)`. By default there is a worker for each core."""
    import torch

    class Samples(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return count

        def __getitem__(self, index: int) -> Any:
            return sample(index)

    if workers is None:
        workers = CORES
        torch.set_num_threads(1)  # the workers have the cores
    # One long pass, so that the workers never run dry at the end of an epoch.
    order = torch.utils.data.RandomSampler(range(count), num_samples=1000 * count)
    return endless(
        torch.utils.data.DataLoader(Samples(), batch, sampler=order, num_workers=workers, collate_fn=collate)
    )


def normalised(batches: Iterable[Any], scale: np.ndarray, bias: np.ndarray) -> Iterable[Any]:
    """Workers augment 8-bit images, and floats are made once for each batch.

    They go into one buffer, since fresh pages for a large batch cost more than the arithmetic.
    """
    import torch

    scale, bias = (torch.from_numpy(values).view(-1, 1, 1) for values in (scale, bias))
    floats = torch.empty(0)
    for images, labels in batches:
        yield floats.resize_(images.shape).copy_(images).mul_(scale).add_(bias), labels
