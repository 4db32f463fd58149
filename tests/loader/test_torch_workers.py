"""A loader inside an IterableDataset, under torch's DataLoader and torchdata's."""

import warnings

import pytest

import imfeed

from support import extra, numbered

data = extra("torch.utils.data")
pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes|set_vital).*")


def new_loader(**options):
    return imfeed.Loader(numbered(24), 4, fields="id", **{"shuffle": True} | options)


def ids(batches):
    return [int(sample) for batch in batches for sample in batch.id]


class Wrapper(data.IterableDataset):
    def __init__(self, loader):
        self.loader, self.state_dict, self.load_state_dict = loader, loader.state_dict, loader.load_state_dict

    def __iter__(self):
        return iter(self.loader)


class MadeInTheWorker(data.IterableDataset):
    def __init__(self, epoch=None):
        self.epoch = epoch

    def __iter__(self):
        warnings.filterwarnings("error", ".*num_workers")
        if self.epoch is None:
            return iter(new_loader())
        worker = data.get_worker_info()
        loader = new_loader(rank=worker.id, world_size=worker.num_workers)
        loader.set_epoch(self.epoch)
        return iter(loader)


@pytest.mark.parametrize(("workers", "problem"), [(1, "same epoch"), (2, "same samples")])
def test_workers_that_would_repeat_themselves_are_refused(workers, problem):
    with pytest.raises(RuntimeError, match=f"num_workers={workers}, .*{problem}.*num_workers=0"):
        next(iter(data.DataLoader(Wrapper(new_loader()), None, num_workers=workers)))
    with pytest.raises(UserWarning, match=f"num_workers={workers}, .*{problem}"):
        next(iter(data.DataLoader(MadeInTheWorker(), None, num_workers=workers)))


def test_workers_that_know_their_part_and_epoch_go_on():
    loader, plain = new_loader(), new_loader()
    for each in (loader, plain):
        each.set_epoch(3)
    expected = ids(plain)
    assert ids(data.DataLoader(Wrapper(loader), None, num_workers=1)) == expected
    assert ids(data.DataLoader(MadeInTheWorker(3), None, num_workers=2)) == expected
    assert ids(data.DataLoader(Wrapper(new_loader(shuffle=False)), None, num_workers=1)) == list(range(24))


def test_a_stateful_dataloader_resumes_a_wrapper_and_is_told_that_it_needs_none():
    stateful = extra("torchdata.stateful_dataloader").StatefulDataLoader
    first, second = (stateful(Wrapper(new_loader()), None) for _ in range(2))
    list(first)
    next(batches := iter(first))
    second.load_state_dict(first.state_dict())
    assert ids([*second, *second]) == ids([*batches, *first])
    for batch_size in (None, 4):
        with pytest.raises(TypeError, match="needs no DataLoader or StatefulDataLoader"):
            next(iter(stateful(new_loader(), batch_size)))
