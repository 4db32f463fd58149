"""What every transform is, and how a list of them becomes a plan."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

from imfeed.core.arguments import suggestion
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.runtime.draws import Draws, Keys

CONVERSIONS = (
    "ToTensor",
    "ToTensorV2",
    "PILToTensor",
    "ToImage",
    "ToPILImage",
    "ToPureTensor",
    "ToDtype",
    "ConvertImageDtype",
)
LEAVE_OUT = "Leave it out: the loader's to= and dtype= make tensors on 0..1."
WRAP = "For other code, write Map(fn), where fn(image, rng) takes and returns an H×W×C uint8 array."


class Unabridged(tuple[float, ...]):
    """Values that are shown in full even when they are equal, since a single number would mean something else."""


class Transform(ABC):
    """The base of imfeed's transforms, for type annotations. A transform writes numbers and never touches pixels."""

    _is_random: ClassVar[bool] = False
    _normalises: ClassVar[bool] = False
    _makes_floats: ClassVar[bool] = False
    """True where it does so other than as Normalize does."""
    _sees: ClassVar[str | None] = None
    """`objects` or `samples`, where it must have those whether or not the loader's `fields` name them."""

    @abstractmethod
    def _plan(self, plan: PlanBuilder, draws: Draws) -> None: ...

    def _check(self, field: str, check: Callable[..., Any], *limits: Any) -> None:
        """Replace a field by its checked, canonical form."""
        object.__setattr__(self, field, check(f"{type(self).__name__}'s {field}", getattr(self, field), *limits))

    def _flattened(self) -> tuple["Transform", ...]:
        """What stands in a list in this transform's place."""
        return (self,)

    def _views(self) -> tuple[tuple["Transform", ...], ...]:
        """The transforms of each view, where this one makes several."""
        return ()

    def _mixings(self) -> list[Any]:
        """The MixUps and CutMixes that this transform chooses among, if it does nothing else."""
        return []

    @cached_property
    def _text(self) -> str:
        own: tuple[Field[Any], ...] = fields(self) if is_dataclass(self) else ()
        changed = (
            f"{field.name}={_brief(value)}"
            for field in own
            if field.repr
            if (value := getattr(self, field.name)) not in (field.default, (field.default,)) or field.default is MISSING
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __repr__(self) -> str:
        return self._text

    def __call__(self, *_: object) -> None:
        raise TypeError(
            f"{type(self).__name__} is not applied by calling it. Pass it to imfeed.Loader(transforms=[...]), "
            "or to imfeed.augment(images, [...], step=step) for a batch that you hold."
        )


Transforms: TypeAlias = Transform | Iterable[Transform] | None


def _brief(value: object) -> str:
    if isinstance(value, tuple):
        items = ", ".join(map(_brief, value))
        if all(isinstance(item, Transform) for item in value):
            return f"[{items}]"
        return _brief(value[0]) if len(set(value)) == 1 and not isinstance(value, Unabridged) else f"({items})"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def checked_transforms(transforms: Transforms) -> tuple[Transform, ...]:
    if transforms is None:
        return ()
    if isinstance(transforms, set | frozenset):
        raise TypeError("transforms is a set, which has no order. Give a list.")
    listed = tuple(transforms) if isinstance(transforms, Iterable) else (transforms,)
    for transform in listed:
        if not isinstance(transform, Transform):
            raise TypeError(f"transforms holds {transform!r}, which is not an imfeed transform. {_remedy(transform)}")
    return tuple(member for transform in listed for member in transform._flattened())


def with_members(transforms: Iterable[Transform]) -> Iterator[Transform]:
    for transform in transforms:
        yield transform
        yield from with_members(getattr(transform, "transforms", ()))


def are_built_in(transforms: Iterable[Transform]) -> bool:
    return all(type(each).__module__.startswith("imfeed.") for each in with_members(transforms))


def seen_by(transforms: Iterable[Transform]) -> set[str]:
    """The `_sees` of these transforms and of their members."""
    return {each._sees for each in with_members(transforms) if each._sees}


def _remedy(stranger: object) -> str:
    name = type(stranger).__name__
    if isinstance(stranger, type) and issubclass(stranger, Transform):
        return f"Call it: {stranger.__name__}(...)."
    if name in CONVERSIONS:
        return LEAVE_OUT
    # Other libraries share names but not arguments: Albumentations' RandomCrop(32, 32) would pad by 32 here.
    if type(stranger).__module__.startswith("torchvision.") and name in _names_below(Transform):
        return f"Write imfeed.transforms.{name}, with the same arguments."
    if type(stranger).__module__.startswith(("torchvision.", "timm.")):
        return "Translate it with imfeed.transforms.from_torchvision."
    return f"Give a plain list of members of imfeed.transforms. {WRAP}"


def missing_name(name: str, known: Iterable[str]) -> AttributeError:
    """For a recipe in which only the import was changed."""
    constants = {"InterpolationMode": '"bilinear"', "AutoAugmentPolicy": '"cifar10"'}
    if name in CONVERSIONS:
        remedy = LEAVE_OUT
    elif name in constants:
        remedy = f"Write a name, such as {constants[name]}, or use torchvision's constant."
    else:
        remedy = f"{suggestion(name, known)} {WRAP}".lstrip()
    return AttributeError(f"imfeed.transforms has no {name}. {remedy}")


def _names_below(base: type[Any]) -> set[str]:
    return {name for kind in base.__subclasses__() for name in (kind.__name__, *_names_below(kind))}


def plan_transforms(transforms: tuple[Transform, ...], plan: PlanBuilder, keys: Keys) -> PlanBuilder:
    """A transform's draws are keyed by its class and its count among its kind, so inserting another changes nothing."""
    plan_members(transforms, plan, Draws(keys, "", 0))
    return plan


def plan_members(transforms: Iterable[Transform], plan: PlanBuilder, draws: Draws) -> None:
    for transform in transforms:
        plan.name = repr(transform)
        transform._plan(plan, draws.of_next(type(transform).__name__))
