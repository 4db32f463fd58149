"""A loader that keeps Accelerate informed, as the loaders that it prepares itself do."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NoReturn

from accelerate.data_loader import DataLoaderStateMixin
from torch.utils.data import DataLoader

from imfeed.loader.epochs import EpochLoader, Sampler


class AcceleratedLoader(DataLoaderStateMixin):  # type: ignore[misc]
    """Tells Accelerate when an epoch ends, and how many of the last step's samples are real.

    It works on a copy of the loader. `least_tail` is that of its Schedule.
    """

    def __init__(self, loader: EpochLoader, accelerator: Any, least_tail: int) -> None:
        _check_ranks(loader, accelerator)
        loader = loader if loader._adapter.to == "torch" else loader.replace(to="torch")
        self.loader, self.gradient_state = copy.copy(loader), accelerator.gradient_state
        if not loader._whole.pad_last:
            self.loader._whole = replace(self.loader._whole, least_tail=least_tail)

    @property
    def dataset(self) -> Any:
        return getattr(self.loader, "dataset", None)

    @property
    def total_batch_size(self) -> int:
        return self.loader._schedule().global_size

    @property
    def total_dataset_length(self) -> int:
        return self.loader._whole.total

    @property
    def sampler(self) -> Sampler:
        return self.loader.sampler

    @property
    def batch_sampler(self) -> NoReturn:
        """Only `skip_first_batches` asks for it without a default."""
        raise AttributeError(
            "An imfeed loader has no batch_sampler. To resume, leave out skip_first_batches: accelerator.load_state "
            "has already restored the position within the epoch."
        )

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        loader = self.loader
        self.begin()
        try:
            self.remainder = loader._schedule(loader._cursor.upcoming.delivered).real_in_even_tail
            for batch in loader:
                self.end_of_dataloader = not loader._cursor.reached[1]
                yield batch
        finally:
            self.end()

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state)


class PreparableLoader(AcceleratedLoader, DataLoader):  # type: ignore[misc, override, type-arg]
    """`prepare` takes only a DataLoader, and leaves one as it is if it has the mark below."""

    _is_accelerate_prepared = True
    use_stateful_dataloader = True

    def __init__(self, loader: EpochLoader, accelerator: Any) -> None:
        self._unprepared_steps = len(replace(loader._whole, rank=0, world_size=1))
        self._accelerator, self._was_prepared = accelerator, False
        self.batch_size, self.drop_last, world_size = (
            loader.batch_size,
            loader._whole.drop_last,
            loader._schedule().world_size,
        )
        if accelerator.split_batches:
            if loader.batch_size % world_size:
                raise ValueError(
                    f"With split_batches, {world_size} processes cannot share batches of {loader.batch_size}."
                )
            loader = loader.replace(batch_size=loader.batch_size // world_size)
        if accelerator.device_placement and accelerator.device.type != "cpu" and loader._adapter.device is None:
            loader = loader.replace(to="torch", device=accelerator.device)
        # Scripts weigh a step's loss by the batch size, so evaluation keeps that. Training repeats as little as it can.
        least_tail = 1 if loader._is_drawn or world_size == 1 else loader.batch_size
        super().__init__(loader, accelerator, least_tail if accelerator.even_batches else 0)

    def __len__(self) -> int:
        """A prepared scheduler steps once for each process, so it is sized by the steps that one would take alone."""
        return len(self.loader) if self._is_prepared() else self._unprepared_steps

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if not self._is_prepared():
            raise ValueError("Pass this loader through accelerator.prepare first, as you would a DataLoader.")
        return super().__iter__()

    def state_dict(self) -> dict[str, Any]:
        """An evaluation that was left early starts afresh. Training that was left, to save and stop, goes on."""
        loader = copy.copy(self.loader)
        if not loader._is_drawn and loader._cursor.epoch_under_way is None:
            loader.set_epoch(loader._cursor.upcoming.epoch)
        return loader.state_dict()

    def _is_prepared(self) -> bool:
        self._was_prepared |= self in self._accelerator._dataloaders  # free_memory empties that list
        return self._was_prepared


def _check_ranks(loader: EpochLoader, accelerator: Any) -> None:
    """Processes that hold parts of one model must get the same samples."""
    replicas = accelerator.num_processes // getattr(accelerator.parallelism_config, "non_data_parallel_size", 1)
    if (world_size := loader._schedule().world_size) != replicas:
        raise ValueError(
            f"The loader deals its samples to {world_size} rank(s), but {replicas} take(s) data of their own here. "
            "Leave out rank and world_size, or with model parallelism, give those of the data-parallel group."
        )
