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
