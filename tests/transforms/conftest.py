import random

import numpy as np
import pytest

from support import extra


@pytest.fixture
def v2():
    """torchvision's transforms, seeded, and on one thread: on small images its threads only wait for each other."""
    torch = extra("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield extra("torchvision.transforms.v2")
    torch.set_num_threads(threads)


@pytest.fixture
def timm(v2):
    """`timm.data`, with the generators that it draws from seeded."""
    random.seed(0)
    np.random.seed(0)
    return extra("timm.data")
