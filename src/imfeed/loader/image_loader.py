"""The Loader: batches of images from a data set."""

import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from imfeed.core.arguments import USE_FROM_TABLE, is_table, one_of
from imfeed.core.errors import DataWarning, warn
from imfeed.core.ndarrays import Integers
from imfeed.data import Dataset
from imfeed.data.sources.source import Source
from imfeed.data.streamed.streamed_dataset import StreamedDataset
from imfeed.engine.transform import Transforms, are_built_in
from imfeed.loader.batch_settings import BatchSettings
from imfeed.loader.batches import BatchMaker
from imfeed.loader.bucketing import Buckets, checked_buckets
from imfeed.loader.contents.stand_ins import Candidates, FromAmong, FromItsShard
from imfeed.loader.epochs import EpochLoader, Position
from imfeed.loader.explanation import explain
from imfeed.loader.frameworks.adapter import FrameworkAdapter, dtype_name
from imfeed.loader.loader_arguments import remembering_arguments
from imfeed.loader.order.aspect_order import EpochOrder
from imfeed.loader.order.repeats import checked_repeats, unrepeated
from imfeed.loader.order.schedule import Schedule
from imfeed.loader.order.sharding import Sharding
from imfeed.loader.order.shuffle import checked_shuffle
from imfeed.loader.order.state import State
from imfeed.loader.order.weights import Weights
from imfeed.loader.streamed_batches import StreamedBatches
from imfeed.loader.windows import Jobs, PlannedWindow, StepRange, Window, Workspace
from imfeed.runtime.ranks import Ranks
from imfeed.transforms.foreign.translation import native_transforms

if TYPE_CHECKING:
    from PIL.Image import Image

LAYOUTS = ("NCHW", "NHWC", "channels_last")


class Loader(EpochLoader):
    """Batches of transformed images. Order and draws depend only on the data, the transforms, the seed and the epoch.

    Args:
        dataset: The samples.
        batch_size: Samples in each batch, on each rank.
        transforms: Members of `imfeed.transforms`, applied in order, or torchvision's or timm's.
        shuffle: Give every epoch its own full shuffle. For data larger than memory, `blocks` shuffles runs of 64
            neighbours in the files, and then the samples within each 256 such runs. `shards` shuffles the shards, deals
            them to lanes, and mixes samples within and across those. On streamed data, True means that.
        lanes: How many streams of shards there are, for `shards` and for streamed data. It should be a multiple of
            the number of machines, and divide the global batch size. By default it is that of a loaded state, or else
            up to 8, going by the number of shards, or 1 without a shuffle.
        seed: Decides order and draws. None draws one, and shows it as `loader.seed`.
        drop_last: Leave out the samples that do not fill the last batch.
        pad_last: Fill the last batch with repeats, for which `mask` is false. It needs `mask` among the fields.
        weights: One for each position, or `balanced`. An epoch then draws `len(dataset)` samples with replacement.
            When tags are balanced, the samples without any count as one more tag.
        repeats: Repeated augmentation. An epoch keeps its length, and shows fewer samples so many times each.
        fields: What a batch holds, out of the data set's fields, `id` and `mask`. `{key: field}` gives dicts.
            `geometry` is the matrix from the original's coordinates to the delivered ones. A column named
            `geometry`, `size` or `pixel_mask` wins over the loader's field of that name.
            Naming a target changes neither the image's draws nor its pixels. Transforms such as `RandomIoUCrop` see
            the objects whether or not they are named.
        ragged: Let images differ in size. `list` delivers a list of them. `pad` pads them at the right and the bottom
            to the batch's largest, and the fields `size` and `pixel_mask` tell the real pixels.
        buckets: A list of (height, width). Each batch has one of these sizes, and the samples that are nearest to it in
            aspect. `ToBucket` among the transforms brings them to it. An epoch has as many steps as without buckets.
            Padding and MixUp's partners come from the same batch, but a bad sample's stand-in from any bucket.
            `drop_last` leaves out the same samples as without buckets. With `shuffle="blocks"`, a batch of a rare
            size gathers its samples from several windows.
        to: `numpy`, `torch`, `jax` or `tensorflow`.
        dtype: `float32`, `float16` or `bfloat16` for pixels on 0..1 before `Normalize`, or `uint8`.
        layout: `NCHW` (the default for torch), `NHWC` (otherwise), or torch's `channels_last`.
        device: Where batches arrive: a device of that framework, or a JAX sharding.
        device_cache_size: The most that the loader may keep of the data set on a torch device, in bytes or as "2GB".
            0 keeps nothing there. By default it is a quarter of the memory that is free at the first batch. Later
            changes to an array given to `from_arrays` do not reach the device's copy.
        pin_memory: Put torch tensors in page-locked memory, if there is a GPU.
        threads: Threads that work ahead, up to 1,024. With 0, each batch is made when it is asked for.
        rank: This process's number. By default it is detected.
        world_size: The number of processes. By default it is detected; 1 gives this process all the data.

    >>> import imfeed
    >>> loader = imfeed.Loader(imfeed.load("shapes", "test"), batch_size=100)
    >>> images, labels = next(iter(loader))
    >>> len(loader), images.shape, labels.shape
    (20, (100, 32, 32, 3), (100,))
    """

    _shuffles = ("blocks", "shards")

    @remembering_arguments
    def __init__(
        self,
        dataset: Dataset,
        batch_size: int = 1,
        *,
        transforms: Transforms | Callable[..., Any] = (),
        shuffle: bool | str = False,
        lanes: int | None = None,
        seed: int | None = 0,
        drop_last: bool = False,
        pad_last: bool = False,
        weights: Any = None,
        repeats: int = 1,
        fields: Sequence[str] | Mapping[Any, str] = ("image", "label"),
        ragged: str | None = None,
        buckets: Sequence[Sequence[int]] | None = None,
        to: str = "numpy",
        dtype: Any = "float32",
        layout: str | None = None,
        device: Any = None,
        device_cache_size: int | str | None = None,
        pin_memory: bool = False,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        _check_dataset(dataset)
        if isinstance(dataset, StreamedDataset) and checked_shuffle(shuffle, self._shuffles) is True:
            shuffle = "shards"
        super().__init__(
            len(dataset),
            batch_size,
            shuffle=shuffle,
            seed=seed,
            drop_last=drop_last,
            pad_last=pad_last,
            adapter=FrameworkAdapter(to, pin_memory, device, device_cache_size),
            threads=threads,
            ranks=Ranks(rank, world_size),
        )
        ragged = None if ragged is None else one_of("ragged", ragged, ("list", "pad"))
        transforms = self._transforms = native_transforms(transforms, dtype_name(dtype))
        refused = {"weights": weights, "buckets": buckets}
        self._dataset, self._sharding = dataset, Sharding.of(dataset, self._shuffle, lanes, refused)
        sizes = None if buckets is None else checked_buckets(buckets, transforms, ragged)
        layout = ("NCHW" if to == "torch" else "NHWC") if layout is None else one_of("layout", layout, LAYOUTS)
        if layout == "channels_last" and to != "torch":
            raise ValueError('layout="channels_last" is torch\'s memory format. Pass to="torch", or layout="NHWC".')
        self._adapter.check_dtype(dtype_name(dtype))
        if weights is not None and self._shuffle == "blocks":
            raise ValueError('weights draw from all the data at once, so shuffle="blocks" cannot hold. Choose one.')
        self._weights = None if weights is None else Weights(weights, dataset)
        is_drawn = bool(self._shuffle or self._weights)
        self._repeats = checked_repeats(repeats, is_drawn=is_drawn, has_buckets=bool(sizes))
        if self._sharding and self._repeats > 1:
            raise ValueError(
                "repeats= cannot be combined with an order by shards, nor with streamed data. Leave it out."
            )
        output = self._adapter, dtype_name(dtype), layout, self.batch_size
        settings = BatchSettings(transforms, fields, ragged, pad_last, *output)
        self._whole = replace(
            self._whole, with_partner=settings.mixes, lanes=self._sharding.lanes if self._sharding else 1
        )
        self._is_random = settings.is_random
        self._streamed = StreamedBatches(dataset, settings) if isinstance(dataset, StreamedDataset) else None
        if self._streamed:  # it must not fetch a shard that a state may show to be used up
            self._buckets, self._window_samples, self._plans_ahead = None, type(self)._window_samples, False
            return
        stand_ins: Candidates = FromItsShard(dataset) if self._sharding else None
        if self._weights and dataset._reader.skips_errors:
            stand_ins = FromAmong(self._weights.drawable())
        make = settings.making(dataset, stand_ins)
        self._buckets = Buckets(dataset, sizes, make) if sizes else None
        self._local_makers = self._buckets.makers if self._buckets else [make()]
        # Where memory is the limit, plans are small, and yet making them takes a good part of the time.
        is_light = self._maker.host.is_bound_by_memory and not sizes
        self._window_samples = type(self)._window_samples * (4 if is_light else 1)
        # A transform of the user's own may be changed between epochs.
        is_constant = all(are_built_in(recipe.chain.transforms) for recipe in self._maker.recipes)
        has_even_steps = not (settings.mixes and self._whole.lanes > 1)
        self._plans_ahead = is_light and is_constant and has_even_steps and not self._maker.device

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @property
    def _makers(self) -> list[BatchMaker]:
        """For streamed data, one that is made for the occasion."""
        return [self._streamed.any_maker()] if self._streamed else self._local_makers

    @property
    def _maker(self) -> BatchMaker:
        return self._makers[0]

    @property
    def skipped(self) -> dict[int, str]:
        """The id of each sample that `on_error="skip"` has passed over on this rank so far, with the reason."""
        if self._streamed:
            return self._streamed.skipped.copy()
        return {sample: why for maker in self._makers for sample, why in maker.host.planner.skipped.copy().items()}

    def explain(self) -> str:
        """Say, as text, which stages run where and why."""
        order = "a full shuffle in each epoch" if self._shuffle else "as in the data set"
        if self._shuffle == "blocks":
            order = f"blocks of {self._blocks.samples} shuffled, and then windows of {self._blocks.in_a_window} blocks"
        order = "drawn by weight, with replacement" if self._weights else str(self._sharding or order)
        order += f"; each sample comes {self._repeats} times" * (self._repeats > 1)
        schedule, steps, maker = self._schedule(), None, self._maker
        if self._buckets:
            buckets = self._bucket_order(self._seed, 0, schedule).buckets
            last = buckets[schedule.steps(len(schedule) - 1, 1).starts // schedule.global_size]
            counts = np.bincount(np.append(buckets[:-1], last), minlength=len(self._makers))
            steps, maker = dict(zip(self._buckets.sizes, counts.tolist(), strict=True)), self._makers[counts.argmax()]
        return explain(maker, schedule, f"{order}; seed {self.seed}", self._threads(), steps)

    def show(self, epoch: int = 0, step: int = 0, *, bands: int | Sequence[int] | None = None) -> "Image":
        """A Pillow image of `batch(epoch, step)`, with Normalize undone. The loader's position does not change.

        It shows up to 64 samples, each under its label and the batch's other fields, or else its caption or file name.
        Masks and objects are drawn over their image, and depth maps and second images beside it.
        Ignored pixels are striped and hidden keypoints are hollow. Depth runs from yellow (near) to violet (far), and
        is black where it is 0 or 65535.
        Deep pixels have their contrast stretched, unless an IntensityWindow has chosen it.

        Args:
            bands: One to show in grey, two in green and magenta, or three as red, green and blue. By default the first
                ones, or `(3, 2, 1)` where there are more than four.
        """
        from imfeed.loader.drawing.batch_image import arguments_for_drawing, draw_batch  # it needs Pillow

        with warnings.catch_warnings(action="ignore", category=DataWarning):  # this loader has given them already
            loader = self.replace(**arguments_for_drawing(self._maker, self._transforms))
        return draw_batch(loader._maker, Loader.batch(loader, epoch, step), f"Epoch {epoch}, step {step}", bands)

    def __repr__(self) -> str:
        return f"<imfeed.Loader: {len(self.dataset):,} images in batches of {self.batch_size}>"

    @property
    def _has_one_epoch(self) -> bool:
        return not (self._shuffle or self._weights or self._is_random)

    @property
    def _keeps_order(self) -> bool:
        """Whether an epoch is the data set, in its order."""
        return not (self._shuffle or self._weights or self._buckets or self._whole.drop_last or self._whole.lanes > 1)

    def _fingerprint(self) -> str:
        weights = f"-weights-{self._weights.fingerprint}" if self._weights else ""
        return self.dataset._fingerprint + weights + f"-repeats-{self._repeats}" * (self._repeats > 1)

    def _state(self) -> State:
        state = super()._state()
        if self._sharding and (self._sharding.shuffles or self._sharding.lanes > 1):
            return replace(state, lanes=self._sharding.lanes, shards=self._sharding.fingerprint)
        if not self._buckets:
            return state
        size = (state.delivered and self._cursor.global_size) or self._schedule().global_size
        return replace(state, buckets=self._buckets.state(size, self._whole.drop_last))

    def _check_continues(self, start: Position) -> None:
        if start.delivered and self._buckets:
            self._check_resumes(replace(self._state(), epoch=start.epoch, delivered=start.delivered))

    def _check_resumes(self, saved: State) -> None:
        """Where only the labels are read differently now, the state of an earlier release fits too."""
        current, data = self._state(), self.dataset
        if self._sharding and self._arguments["lanes"] is None:
            current = replace(current, lanes=saved.lanes, shards=saved.shards and self._sharding.fingerprint)
        if self._buckets:
            current = replace(current, buckets=self._buckets.state(self._schedule().global_size, self._whole.drop_last))
        sources = () if self._streamed else data._reader.opened.parts
        call = next(filter(None, (source.provenance.earlier_call for source in sources)), None)
        if saved.fingerprint != current.fingerprint and any(source.earlier_annotations for source in sources):
            earlier = data._with_ids(data._reader.fingerprint(earlier=True))
            if saved.fingerprint == current.fingerprint.replace(data._fingerprint, earlier):
                current = replace(current, fingerprint=saved.fingerprint)
                if any(map(_is_renumbered, sources)):
                    warn(f"The state was saved when the classes had other numbers. To keep those, pass {call} to load.")
        saved.check_resumes_on(current, call)

    def _restore(self, saved: State) -> None:
        """Lanes that were not chosen are the state's, as the seed is."""
        if self._sharding and self._arguments["lanes"] is None and (lanes := saved.lanes or 1) != self._sharding.lanes:
            self._sharding, self._whole = replace(self._sharding, lanes=lanes), replace(self._whole, lanes=lanes)
            self._arguments = self._arguments | {"lanes": lanes}
            self._plans_ahead = False
        super()._restore(saved)

    def _batches(
        self, seed: int, epoch: int, schedule: Schedule, first: int, end: int
    ) -> Generator[tuple[int, Any], None, None]:
        if not (self._streamed and self._sharding):
            return super()._batches(seed, epoch, schedule, first, end)
        steps = StepRange(seed, epoch, schedule, first, end)
        return self._streamed.batches(steps, self._sharding, self._window, self._delivered)

    def _prepare(self) -> None:
        self._maker.host.prepare()

    def _useful_threads(self, cores: int) -> int:
        """Heavier work takes every core, so that none idles while the consumer waits for its GPU or for the GIL."""
        is_light = not self._streamed and all(maker.host.is_bound_by_memory for maker in self._makers)
        return super()._useful_threads(cores) if is_light else cores

    def _positions(self, places: Integers, seed: int, epoch: int) -> Integers:
        places = unrepeated(places, self._repeats)
        if self._sharding:
            positions = self._sharding.order(seed, epoch).positions(places)
        else:
            positions = (self._weights.positions if self._weights else super()._positions)(places, seed, epoch)
        # Blocks and shards are neighbours in the files, which a split data set's positions are not.
        stored = self.dataset._stored_order if self._shuffle in self._shuffles and not self._streamed else None
        return positions if stored is None else stored[positions]

    def _bucket_order(self, seed: int, epoch: int, schedule: Schedule) -> EpochOrder:
        assert self._buckets
        shuffles = self._shuffle is True or self._weights is not None  # blocks must stay together
        return self._buckets.order(seed, epoch, schedule, self._positions, shuffles=shuffles)

    def _planned_window(self, rest: StepRange, workspace: Workspace) -> PlannedWindow:
        if not self._buckets:
            return super()._planned_window(rest, workspace)
        steps, order = rest.first_steps(self._window_samples), self._bucket_order(rest.seed, rest.epoch, rest.schedule)
        samples = steps.size, steps.places, order.positions[steps.places], steps.real
        window = Window(rest.seed, rest.epoch, *samples, workspace.pool, workspace.queue)
        # By where a step starts, since a tail that is evened out with the batch before it takes that one's bucket.
        runs = window.runs(order.buckets[steps.starts // rest.schedule.global_size])
        return PlannedWindow(steps.delivered, (job for run, bucket in runs for job in self._jobs(run, bucket)))

    def _jobs(self, window: Window, bucket: int = 0) -> Jobs:
        # Drawn by weight or repeated, a sample can stand anywhere many times, so its place tells the times apart.
        if self._weights or self._repeats > 1:
            return self._makers[bucket].jobs(window, window.places)
        repeats = self.dataset._repeats
        return self._makers[bucket].jobs(window, None if repeats is None else repeats[window.positions])


def _is_renumbered(source: Source) -> bool:
    now, before = source.annotations.classes or (), (source.earlier_annotations or source.annotations).classes or ()
    return now != before and sorted(now) == sorted(before)


def _check_dataset(dataset: object) -> None:
    if not isinstance(dataset, Dataset):
        remedy = "Wrap it with imfeed.from_arrays or imfeed.from_sequence."
        if is_table(dataset):
            remedy = USE_FROM_TABLE
        elif hasattr(dataset, "keys"):
            remedy = f"Choose one of its splits, as in data[{next(iter(dataset.keys()), 'train')!r}]."
        raise TypeError(f"A Loader takes an imfeed Dataset, but got a {type(dataset).__name__}. {remedy}")
    if not len(dataset):
        raise ValueError(
            "The data set is empty, so a loader has no samples to deliver. Check how it was split or chosen."
        )
