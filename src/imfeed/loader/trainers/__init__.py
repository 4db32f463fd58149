"""Loaders in the forms that Keras, Accelerate and the Hugging Face Trainer take."""

from typing import Any, TypeVar

from imfeed.core.errors import import_extra
from imfeed.loader.epochs import EpochLoader
from imfeed.loader.trainers.keras_dataset import for_keras

__all__ = ["for_accelerate", "for_keras", "for_transformers"]

_Trainer = TypeVar("_Trainer")


def for_accelerate(loader: EpochLoader, accelerator: Any) -> Any:
    """Wrap a loader as a torch `DataLoader` for `accelerator.prepare`, which then treats it as one of its own.

    Its length is that of one process until it is prepared, so a schedule that is sized before `prepare` ends on time.
    With gradient accumulation, divide that length by the number of accumulated steps, rounding up.
    `accumulate` syncs at an epoch's end, `gather_for_metrics` counts each sample once, and `save_state` and
    `load_state` keep the position. Batches arrive on the accelerator's device.

    Unless `even_batches` is false, the last step is filled with repeats until all ranks have equally many samples:
    fewer than one repeat for each rank if the loader shuffles, and otherwise up to whole batches. A loader that does
    not shuffle is taken to be evaluating, so its state starts afresh if its pass was left early.
    """
    if not isinstance(loader, EpochLoader):
        raise TypeError(f"for_accelerate takes an imfeed.Loader, but got a {type(loader).__name__}.")
    if not isinstance(accelerator, import_extra("accelerate", "for_accelerate").Accelerator):
        raise TypeError(f"for_accelerate takes an Accelerator after the loader, but got {accelerator!r}.")
    from imfeed.loader.trainers.accelerated import PreparableLoader

    return PreparableLoader(loader, accelerator)


def for_transformers(trainer_class: type[_Trainer]) -> type[_Trainer]:
    """A subclass of a Hugging Face `Trainer` that takes loaders wherever it takes data sets.

    The loader decides the batch size, the order and the draws. With its default `fields`, a batch is the dict of
    `pixel_values` and `labels`. Batches are torch's, whatever the loader's `to` says. Resuming and
    `load_best_model_at_end` also restore the weights that a model such as ViT saves under older names.
    """
    transformers = import_extra("transformers", "for_transformers")
    import_extra("accelerate", "for_transformers")
    if not (isinstance(trainer_class, type) and issubclass(trainer_class, transformers.Trainer)):
        raise TypeError(f"for_transformers takes transformers.Trainer or a subclass, but got {trainer_class!r}.")
    if not hasattr(trainer_class, "get_resumed_dataloader"):
        raise ImportError(
            f"The Trainer of transformers {transformers.__version__} can resume only torch's own loaders. "
            "Run: pip install --upgrade transformers"
        )
    from imfeed.loader.trainers.transformers_trainer import taking_loaders

    subclass: type[_Trainer] = taking_loaders(trainer_class)
    return subclass
