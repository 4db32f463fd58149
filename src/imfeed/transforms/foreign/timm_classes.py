"""The equivalent of each of timm's transforms."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from imfeed.core.arguments import as_tuple
from imfeed.engine.transform import Transform
from imfeed.transforms.containers import RandomApply, RandomChoice
from imfeed.transforms.crops import Pad
from imfeed.transforms.erasing import RandomErasing
from imfeed.transforms.foreign.counterparts import CenterCropOrPad, RandomCropOrPad, ResizeKeepRatio, TimmCutMix
from imfeed.transforms.foreign.recognising import NoEquivalent, known_name
from imfeed.transforms.foreign.torchvision_classes import alike
from imfeed.transforms.mixing import CutMix, MixUp
from imfeed.transforms.parameters import interpolation_name, size_pair
from imfeed.transforms.resizing import RandomResizedCrop
from imfeed.transforms.timm_configs import PolicyOperation, TimmPolicy
from imfeed.transforms.timm_operations import NUMBERS
from imfeed.transforms.timm_policies import TimmAugment


def _interpolation(given: Any) -> str:
    choices = ("nearest", "bilinear", "bicubic", "lanczos")
    names = sorted(interpolation_name("its interpolation", each, choices) for each in as_tuple(given))
    if len(names) > 1 and names != ["bicubic", "bilinear"]:
        raise NoEquivalent(f"it draws among the filters {', '.join(names)}")
    return "random" if len(names) > 1 else names[0]


def _operation(operation: Any) -> PolicyOperation:
    known_name(operation, ("timm.AugmentOp",))
    if operation.name not in NUMBERS or not operation.aug_fn.__module__.startswith("timm."):
        raise NoEquivalent(f"its operation {operation.name} has none")
    noise, highest = max(operation.magnitude_std, 0), operation.magnitude_max or 10
    shift = operation.hparams.get("translate_pct", 0.45)
    return PolicyOperation(operation.name, operation.prob, operation.magnitude, noise, highest, shift)


def _policy(groups: Sequence[Sequence[Any]], *settings: Any) -> Transform:
    policy = TimmPolicy(tuple(tuple(map(_operation, group)) for group in groups), *settings)
    warps = {
        (_interpolation(op.kwargs["resample"]), as_tuple(op.kwargs["fillcolor"])) for each in groups for op in each
    }
    if len(warps) != 1 or len(set(map(len, groups))) != 1:
        raise NoEquivalent("its operations differ in their fill, their interpolation or the size of their groups")
    return TimmAugment(policy, *warps.pop())


def _rand_augment(theirs: Any) -> Transform:
    weights = None if theirs.choice_weights is None else as_tuple(theirs.choice_weights)
    return _policy([[operation] for operation in theirs.ops], theirs.num_layers, weights)


def _augmix(theirs: Any) -> Transform:
    depth = theirs.depth if theirs.depth > 0 else None
    return _policy([[operation] for operation in theirs.ops], depth, None, (theirs.width, theirs.alpha))


def _erasing(theirs: Any) -> Transform:
    if theirs.num_splits > 1:
        raise NoEquivalent("it spares a part of each batch")
    ratio = math.exp(theirs.log_aspect_ratio[0]), math.exp(theirs.log_aspect_ratio[1])
    value = "random" if theirs.per_pixel else "random_color" if theirs.rand_color else 0
    area, count = (theirs.min_area, theirs.max_area), (theirs.min_count, theirs.max_count)
    return RandomErasing(theirs.probability, area, ratio, value, count=count)


def _mixup(theirs: Any) -> Transform:
    if theirs.mode == "half" or not (theirs.mixup_alpha > 0 or theirs.cutmix_alpha > 0):
        raise NoEquivalent("it halves the batch" if theirs.mode == "half" else "it has no alpha above 0")
    classes = None if getattr(theirs, "multi_label", False) else theirs.num_classes  # timm then ignores it
    shared = {"num_classes": classes, "label_smoothing": theirs.label_smoothing}
    members: list[Transform] = [MixUp(theirs.mixup_alpha, **shared)] if theirs.mixup_alpha > 0 else []
    if theirs.cutmix_minmax is not None:
        members.append(TimmCutMix(theirs.cutmix_alpha, minmax=as_tuple(theirs.cutmix_minmax), **shared))
    elif theirs.cutmix_alpha > 0:
        members.append((CutMix if theirs.correct_lam else TimmCutMix)(theirs.cutmix_alpha, **shared))
    mixing = RandomChoice(members, (1 - theirs.switch_prob, theirs.switch_prob)) if len(members) > 1 else members[0]
    probability = theirs.mix_prob * theirs.mixup_enabled
    return mixing if probability >= 1 else RandomApply([mixing], probability)


def _sized(kind: Any, theirs: Any, **given: Any) -> Transform:
    return alike(kind, theirs, size=size_pair("its size", theirs.size), **given)


TIMM: dict[str, Callable[[Any], Transform]] = {
    "timm.RandomResizedCropAndInterpolation": lambda theirs: alike(
        RandomResizedCrop, theirs, interpolation=_interpolation(theirs.interpolation), antialias=True
    ),
    "timm.ResizeKeepRatio": lambda theirs: _sized(
        ResizeKeepRatio, theirs, interpolation=_interpolation(theirs.interpolation)
    ),
    "timm.CenterCropOrPad": lambda theirs: _sized(CenterCropOrPad, theirs, fill=as_tuple(theirs.fill)),
    "timm.RandomCropOrPad": lambda theirs: _sized(RandomCropOrPad, theirs, fill=as_tuple(theirs.fill)),
    "timm.TrimBorder": lambda theirs: Pad(-theirs.border_size),
    "timm.RandAugment": _rand_augment,
    "timm.AutoAugment": lambda theirs: _policy(theirs.policy),
    "timm.AugMixAugment": _augmix,
    "timm.RandomErasing": _erasing,
    "timm.Mixup": _mixup,
    "timm.FastCollateMixup": _mixup,
}
