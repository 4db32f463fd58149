"""Where a Trainer that is given a loader would do something else than with a data set, and not say so."""

from collections.abc import Iterator
from typing import Any

from transformers import DataCollatorWithPadding, DefaultDataCollator, Trainer, default_data_collator

from imfeed.loader.image_loader import Loader


def training_surprises(trainer: Any, loader: Loader, given_class: type) -> Iterator[str]:
    """`given_class` is the one that `for_transformers` got. Only its subclasses come before imfeed's methods."""
    if not loader._is_drawn and trainer.args.train_sampling_strategy != "sequential":
        yield (
            "The Trainer shuffles a data set, but not a loader. Give the loader shuffle=True, or say that you mean "
            'this order with train_sampling_strategy="sequential".'
        )
    for kind, method in ((type(trainer), "_get_train_sampler"), (given_class, "get_train_dataloader")):
        if _overrides(kind, method):
            yield f"{kind.__name__}.{method} is not called for a loader, whose shuffle and weights decide the order."
    mixes_classes = loader._maker.mixer is not None and loader._maker.dataset._fields.label.kind == "class"
    if mixes_classes and _guesses_its_loss(trainer):
        yield (
            "MixUp and CutMix give rows of probabilities, which Hugging Face's classifiers take for tags and train "
            "with binary cross-entropy. Before making the Trainer, set model.accepts_loss_kwargs = False and "
            "model.loss_function = lambda labels, pooled_logits, config, **_: F.cross_entropy(pooled_logits, labels). "
            'If you mean binary cross-entropy, give the model problem_type="multi_label_classification".'
        )


def has_own_collator(trainer: Any) -> bool:
    collator = trainer.data_collator
    is_usual = isinstance(collator, DefaultDataCollator | DataCollatorWithPadding)
    return not (is_usual or collator is default_data_collator)


def _overrides(kind: type, method: str) -> bool:
    return getattr(kind, method) is not getattr(Trainer, method)


def _guesses_its_loss(trainer: Any) -> bool:
    model = trainer.model
    has_own_loss = trainer.compute_loss_func or _overrides(type(trainer), "compute_loss")
    is_unstated = getattr(getattr(model, "config", None), "problem_type", "") is None
    return is_unstated and not (has_own_loss or hasattr(model, "_loss_function"))
