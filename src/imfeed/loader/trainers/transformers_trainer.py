"""What a Hugging Face Trainer needs to fit, evaluate, predict and resume on loaders."""

import functools
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, TrainingArguments

from imfeed.core.errors import DataWarning
from imfeed.loader.epochs import EpochLoader
from imfeed.loader.image_loader import Loader
from imfeed.loader.trainers.accelerated import AcceleratedLoader
from imfeed.loader.trainers.transformers_advice import has_own_collator, training_surprises

_STATE_FILE = "imfeed_loader.json"


class TrainingLoader(AcceleratedLoader):
    """The Trainer counts epochs and steps itself, and says where each pass starts."""

    steps_done = 0

    def set_epoch(self, epoch: int) -> None:
        self.loader._seek(epoch, self.steps_done)
        self.steps_done = 0


def taking_loaders(trainer_class: Any) -> Any:
    if issubclass(trainer_class, LoaderTrainer):
        return trainer_class
    return _subclass(trainer_class)


@functools.cache
def _subclass(trainer_class: type) -> type:
    members = {"__module__": __name__, "_given_class": trainer_class}
    return type(trainer_class.__name__, (LoaderTrainer, trainer_class), members)


class LoaderTrainer:
    """Stands before a Trainer class among the bases. Data sets that are no loaders go the usual way."""

    accelerator: Any
    args: Any
    eval_dataset: Any
    gather_function: Callable[[Any], Any]
    model: Any
    state: Any
    train_dataset: Any
    _given_class: type
    _training_loader: TrainingLoader | None = None
    _weights_from: str | None = None

    @property
    def _base(self) -> Any:
        return super()

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Loader):
            self._training_loader = None
            return self._base.get_train_dataloader()
        if self.args.auto_find_batch_size:
            raise ValueError("auto_find_batch_size cannot change a loader's batch_size. Leave it out.")
        loader = self._taken(self.train_dataset, "per_device_train_batch_size")
        for surprise in training_surprises(self, loader, self._given_class):
            warnings.warn(surprise, stacklevel=2)
        self._train_batch_size = loader.batch_size
        given = TrainingLoader(loader, self.accelerator, least_tail=0)
        if not getattr(self, "is_in_train", False) or self._training_loader is None:
            self._training_loader = given  # and not one that a callback asks for
        return given

    def train(self, *arguments: Any, **options: Any) -> Any:
        self._training_loader = None
        return self._base.train(*arguments, **options)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, TrainingLoader):
            return self._base.get_resumed_dataloader(dataloader, num_batches)
        dataloader.steps_done = num_batches
        return dataloader

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        given = self.eval_dataset if eval_dataset is None else eval_dataset
        given = self.eval_dataset[given] if isinstance(given, str) else given
        return self._scoring(given) if isinstance(given, Loader) else self._base.get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Loader):
            return self._base.get_test_dataloader(test_dataset)
        if not test_dataset._keeps_order:
            raise ValueError(
                "predict returns its rows in the data set's order, which this loader does not keep. "
                "Leave out shuffle, weights, buckets and drop_last."
            )
        return self._scoring(test_dataset)

    def _scoring(self, loader: Loader) -> AcceleratedLoader:
        """The Trainer weighs each step's loss by the batch size, so a last step that is shared is filled up to it."""
        loader = self._taken(loader, "per_device_eval_batch_size")
        least_tail = loader.batch_size if loader._schedule().world_size > 1 else 1
        scoring = AcceleratedLoader(loader, self.accelerator, least_tail)
        scoring.loader._seek(loader._cursor.upcoming.epoch, 0)
        return scoring

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(dataloader, AcceleratedLoader):
            return self._base.evaluation_loop(dataloader, *arguments, **options)
        self.gather_function = functools.partial(_gathered, self.accelerator, self.gather_function)
        result = self._base.evaluation_loop(dataloader, *arguments, **options)
        if skipped := getattr(dataloader.loader, "skipped", None):
            warnings.warn(
                f"The rows and scores of {len(skipped):,} sample(s) are those of stand-ins, since they cannot be read. "
                f"Drop them from the data set. The first has id {min(skipped)}: {skipped[min(skipped)]}",
                DataWarning,
                stacklevel=3,
            )
        return result

    def prediction_step(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        loss, logits, labels = self._base.prediction_step(model, inputs, *arguments, **options)
        is_ours = getattr(self.gather_function, "func", None) is _gathered
        return loss, logits, _marked(labels) if is_ours else labels

    def _taken(self, loader: Loader, size_argument: str) -> Loader:
        """The loader with dicts for batches. The arguments get its batch size, which the Trainer reckons with."""
        if loader._whole.pad_last:
            raise ValueError("The Trainer would count padding as samples, and needs none. Leave out pad_last.")
        if has_own_collator(self):
            warnings.warn("A loader makes whole batches, so data_collator is not called for it.", stacklevel=4)
        # Without DDP, one process divides its batch among all GPUs.
        size, stated = max(loader.batch_size // max(self.args.n_gpu, 1), 1), getattr(self.args, size_argument)
        taken = vars(self.args).setdefault("_imfeed_batch_sizes", {})
        if stated not in (size, getattr(TrainingArguments, size_argument), taken.get(size_argument)):
            warnings.warn(f"{size_argument} is {stated}, but the loader's batch_size of {size} counts.", stacklevel=4)
        setattr(self.args, size_argument, size)
        taken[size_argument] = size
        return _with_dicts(loader)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        self._base._save_optimizer_and_scheduler(output_dir)
        if self._training_loader is not None and self.args.should_save:
            Path(output_dir, _STATE_FILE).write_text(json.dumps(self._training_loader.state_dict()), encoding="utf-8")

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        """The saved state brings the seed, and refuses other data."""
        self._base._load_optimizer_and_scheduler(checkpoint)
        if not checkpoint or self._training_loader is None or self.args.ignore_data_skip:
            return
        if (path := Path(checkpoint, _STATE_FILE)).exists():
            self._training_loader.load_state_dict(json.loads(path.read_bytes()))
            self._check_steps_mean_the_same(self._training_loader.loader)

    def _check_steps_mean_the_same(self, loader: EpochLoader) -> None:
        """The Trainer goes on from its count of updates alone."""
        saved, accumulated = loader._cursor.upcoming, self.args.gradient_accumulation_steps
        epoch, updates = divmod(self.state.global_step, -(-len(loader) // accumulated))
        delivered = loader._schedule().delivered_after(updates * accumulated)
        if saved != (epoch, delivered):
            raise ValueError(
                f"The checkpoint is {saved.delivered:,} samples into epoch {saved.epoch}, but its step count now means "
                f"{delivered:,} into epoch {epoch}. Keep the product of batch_size, processes and "
                "gradient_accumulation_steps as it was, or pass ignore_data_skip=True to start that epoch afresh."
            )

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        self._weights_from = resume_from_checkpoint
        self._base._load_from_checkpoint(resume_from_checkpoint, model)

    def _load_best_model(self) -> None:
        self._weights_from = self.state.best_model_checkpoint
        self._base._load_best_model()

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        """Models such as ViT save weights under older names, and the Trainer goes on without them, with a log line."""
        if load_result.missing_keys and load_result.unexpected_keys and isinstance(self.model, PreTrainedModel):
            saved, report = type(self.model).from_pretrained(
                self._weights_from, output_loading_info=True, ignore_mismatched_sizes=True
            )
            renamed = set(load_result.missing_keys) - set(report["missing_keys"])
            weights = {name: value for name, value in saved.state_dict().items() if name in renamed}
            self.model.load_state_dict(weights, strict=False)
            missing = [name for name in load_result.missing_keys if name not in weights]
            load_result = type(load_result)(missing, sorted(report["unexpected_keys"]))
        self._base._issue_warnings_after_load(load_result)


class _PerSample(list[Any]):
    """Labels with an entry for each sample, such as its objects. A list among a model's outputs is no such thing."""


def _marked(labels: Any) -> Any:
    if isinstance(labels, tuple):
        return tuple(map(_marked, labels))
    return _PerSample(labels) if isinstance(labels, list) else labels


def _gathered(accelerator: Any, usual: Callable[[Any], Any], value: Any) -> Any:
    """Accelerate drops a last step's repeats by cutting every tensor, which would cut off a sample's boxes."""
    if isinstance(value, _PerSample):
        return accelerator.gather_for_metrics(list(value), use_gather_object=True)
    if isinstance(value, tuple) and any(isinstance(each, _PerSample) for each in value):
        return tuple(_gathered(accelerator, usual, each) for each in value)
    return usual(value)


def _with_dicts(loader: Loader) -> Loader:
    choice = loader._maker.collator.choice
    if choice.keys is not None:
        return loader
    if choice.names not in (("image", "label"), ("image",)):
        example = {"pixel_values": "image", "labels": choice.names[-1]}
        raise ValueError(
            f"The Trainer passes a batch to the model by name, so give fields as a dict, such as {example}."
        )
    has_labels = "label" in choice.names and "label" in loader.dataset.fields
    return loader.replace(fields={"pixel_values": "image"} | ({"labels": "label"} if has_labels else {}), to="torch")
