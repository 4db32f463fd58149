"""A loader's batches from streamed data. The jobs are the usual ones, made for the shards that are at hand."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias

from imfeed.core.ndarrays import Shape, shape_text
from imfeed.data.streamed.held_shards import HeldShards
from imfeed.data.streamed.streamed_dataset import StreamedDataset
from imfeed.loader.batch_settings import BatchSettings
from imfeed.loader.batches import BatchMaker
from imfeed.loader.contents.stand_ins import FromItsShard
from imfeed.loader.epochs import JobMaker
from imfeed.loader.order.sharding import Sharding
from imfeed.loader.shard_pass import ShardPass, warn_of_the_cost
from imfeed.loader.windows import Jobs, StepRange, Window, Workspace

_Batches: TypeAlias = Generator[tuple[int, Any], None, None]
_WindowOf: TypeAlias = Callable[[StepRange, Workspace], tuple[list[int], Window]]


class StreamedBatches:
    def __init__(self, dataset: StreamedDataset, settings: BatchSettings) -> None:
        self._dataset, self._settings, self._fields = dataset, settings, settings.fields_read
        self.skipped: dict[int, str] = {}
        self._shapes: list[Shape] | None = None
        self._has_told_the_cost = False

    def any_maker(self) -> BatchMaker:
        return self._maker(self._dataset._probe(None))

    def batches(
        self,
        steps: StepRange,
        sharding: Sharding,
        window_of: _WindowOf,
        run: Callable[[StepRange, JobMaker], _Batches],
    ) -> _Batches:
        """`window_of` and `run` are the loader's own ways to order steps and to run their jobs."""
        order = sharding.order(steps.seed, steps.epoch)
        if not self._has_told_the_cost:
            warn_of_the_cost(self._dataset, order, steps.schedule)
            self._has_told_the_cost = True

        def jobs(_: StepRange, workspace: Workspace, delivered: deque[int]) -> Jobs:
            return shards.jobs(self._fields, partial(self._jobs, window_of, workspace, delivered))

        shards = ShardPass(self._dataset, order, steps, shuffles=sharding.shuffles)
        with closing(shards), closing(run(steps, jobs)) as batches:
            for batch in batches:
                shards.advance()
                yield batch
                del batch

    def _jobs(
        self, window_of: _WindowOf, workspace: Workspace, delivered: deque[int], held: HeldShards, steps: StepRange
    ) -> Jobs:
        maker, epoch = self._maker(held), steps.epoch
        while steps.epoch == epoch:
            maker.host.prepare()
            counts, window = window_of(steps, workspace)
            delivered.extend(counts)
            steps = steps.after(len(counts))
            positions = held._ids.searchsorted(self._dataset._ids_at(window.positions))
            yield from maker.jobs(window._replace(positions=positions), None)

    def _maker(self, held: HeldShards) -> BatchMaker:
        maker = self._settings.making(held, FromItsShard(held))()
        maker.host.planner.skipped = self.skipped
        shapes = [recipe.shape for recipe in maker.recipes]
        self._shapes = self._shapes or shapes
        if shapes != self._shapes:
            raise ValueError(
                f"The images differ in size: {held._reader.describe(int(held._ids[0]))} comes to shape "
                f"{shape_text(shapes[0])}, and those of other shards to {shape_text(self._shapes[0])}. Even them with "
                "a transform, such as Resize((224, 224)), or pass ragged=."
            )
        return maker
