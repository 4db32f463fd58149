"""`from_torchvision`: follows a pipeline from step to step, and keeps track of what its pixels are there."""

from collections.abc import Iterable, Iterator
from typing import Any

from imfeed.core.arguments import as_tuple
from imfeed.core.errors import warn
from imfeed.engine.transform import Transform, checked_transforms, with_members
from imfeed.transforms.containers import Compose, RandomApply, RandomChoice
from imfeed.transforms.foreign.counterparts import Identity, ToFloats
from imfeed.transforms.foreign.recognising import NoEquivalent, known_name, library_name
from imfeed.transforms.foreign.timm_classes import TIMM
from imfeed.transforms.foreign.torchvision_classes import RESIZES, TORCHVISION, alike

_SEQUENCES = ("torchvision.Compose", "torch.Sequential", "torch.ModuleList")
_CONTAINERS = ("torchvision.RandomApply", "torchvision.RandomChoice")
_NEEDLESS = ("torchvision.Identity", "torchvision.ToPureTensor", "torchvision.ClampBoundingBoxes", "torch.Identity")
_TO_UNIT_FLOATS = ("torchvision.ToTensor", "timm.MaybeToTensor")
_TO_ARRAYS = ("torchvision.PILToTensor", "torchvision.ToImage", "timm.MaybePILToTensor", "timm.ToNumpy")
_FROM_PILLOW = (*_TO_UNIT_FLOATS, *_TO_ARRAYS, "timm.ToTensor")
_TO_DTYPE = ("torchvision.ToDtype", "torchvision.ConvertImageDtype", "timm.ToTensor")
_CONVERSIONS = {*_FROM_PILLOW, *_TO_DTYPE, "torchvision.ToPILImage"}
_EQUIVALENTS = TORCHVISION | TIMM
_KNOWN = {*_SEQUENCES, *_CONTAINERS, *_NEEDLESS, *_CONVERSIONS, *RESIZES, *_EQUIVALENTS}


def from_torchvision(transform: Any) -> list[Transform]:
    """The list that means the same as a transform of torchvision's (v1 or v2) or timm's, such as a `Compose`.

    It also takes a list, which may hold imfeed's own transforms among the others. What has no equivalent, a subclass
    that overrides a method included, raises a TypeError that names it.
    """
    names = list(map(library_name, _in_sequence([transform])))
    translator = _Translator(names)
    translated = [*translator.start, *translator.translated([transform])]
    if translator.missing:
        raise TypeError(
            f"imfeed has no equivalent of {', nor of '.join(translator.missing)}. In its place, before any ToTensor or "
            "Normalize, write T.Map(lambda image, rng: transform(PIL.Image.fromarray(image))), with T for "
            "imfeed.transforms. Its draws are repeatable only if they are seeded from rng."
        )
    if "timm.MaybePILToTensor" in names and not translator.is_normalised:
        warn(
            "This transform of timm's neither normalises nor erases, since it leaves that to timm's prefetcher. Make "
            "it with use_prefetcher=False, or put imfeed's Normalize after it."
        )
    return [each for each in translated if not any(each is unneeded for unneeded in translator.unneeded)]


def native_transforms(transforms: Any) -> tuple[Transform, ...]:
    """A loader's `transforms`, translated where any is another library's."""
    listed = transforms if isinstance(transforms, list | tuple) else [transforms]
    return checked_transforms(from_torchvision(transforms) if any(map(library_name, listed)) else transforms)


def _in_sequence(things: Iterable[Any]) -> Iterator[Any]:
    for thing in things:
        if isinstance(thing, list | tuple) or library_name(thing) in _SEQUENCES:
            yield from _in_sequence(getattr(thing, "transforms", thing))
        else:
            yield thing


class _Translator:
    """imfeed's pixels stay 8-bit after a ToTensor, which is faster, unless a later number is meant for 0..1."""

    def __init__(self, names: list[str | None]) -> None:
        self.missing: list[str] = []
        self.unneeded: list[Transform] = []
        self.is_normalised, self._in_container = False, False
        self._floats: Transform | None = None
        """The conversion to 0..1 that holds at this point."""
        conversions = [name for name in names if name in _CONVERSIONS]
        self._is_pillow = bool(conversions) and conversions[0] in _FROM_PILLOW
        # Without any conversion, a Normalize shows that the pipeline is given floats.
        self.start = [self._to_floats()] if not conversions and "torchvision.Normalize" in names else []

    def translated(self, things: Iterable[Any]) -> list[Transform]:
        results: list[Transform] = []
        for thing in things:
            try:
                results += self._translated(thing)
            except (NoEquivalent, ValueError, TypeError) as error:
                name = getattr(thing, "__name__", type(thing).__name__)
                self.missing.append(f"{name} ({str(error).rstrip('.')})" if str(error) else name)
        return results

    def _translated(self, theirs: Any) -> list[Transform]:
        if isinstance(theirs, list | tuple):
            return self.translated(theirs)
        if isinstance(theirs, Transform):
            return self._followed(theirs, is_translated=False)
        name = known_name(theirs, _KNOWN)
        if name in _SEQUENCES:
            return self.translated(getattr(theirs, "transforms", theirs))
        if name in _CONTAINERS:
            return [self._container(theirs, is_choice=name.endswith("Choice"))]
        if name in _CONVERSIONS:
            return self._converted(theirs, name)
        if name in RESIZES:  # Pillow antialiases, whatever it is told
            antialias = self._is_pillow or bool(theirs.antialias)
            return [alike(RESIZES[name], theirs, antialias=antialias)]
        return [] if name in _NEEDLESS else self._followed(_EQUIVALENTS[name](theirs), is_translated=True)

    def _followed(self, ours: Transform, *, is_translated: bool) -> list[Transform]:
        for each in with_members([ours]):
            self.is_normalised |= each._normalises
            if self._floats and not self.is_normalised and _has_levels(each):
                if not is_translated:
                    raise NoEquivalent("after ToTensor it is unclear whether its levels are on 0..1 or on 0..255")
                self.unneeded = [other for other in self.unneeded if other is not self._floats]
        return list(ours._flattened())

    def _container(self, theirs: Any, *, is_choice: bool) -> Transform:
        outer, self._in_container = self._in_container, True
        ways = [self.translated([each]) for each in theirs.transforms] if is_choice else []
        members = [way[0] if len(way) == 1 else Compose(way) if way else Identity() for way in ways]
        members = members if is_choice else self.translated(theirs.transforms) or [Identity()]
        self._in_container = outer
        return RandomChoice(members, theirs.p) if is_choice else RandomApply(members, theirs.p)

    def _converted(self, theirs: Any, name: str) -> list[Transform]:
        if self._in_container:
            raise NoEquivalent("it is left to chance")
        self._is_pillow = name == "torchvision.ToPILImage"
        dtype = "float" if name in _TO_UNIT_FLOATS else "uint8" if self._is_pillow else ""
        dtype = _dtype_of_images(theirs.dtype) if name in _TO_DTYPE else dtype
        scales, is_float = getattr(theirs, "scale", name != "timm.ToTensor"), self._floats or self.is_normalised
        if getattr(theirs, "mode", None) not in (None, "L", "RGB", "RGBA"):
            raise NoEquivalent(f"it makes images of the mode {theirs.mode}")
        if not dtype or ("float" in dtype if is_float else dtype == "uint8"):
            return []
        if "float" in dtype:
            self.is_normalised = not scales
            return [self._to_floats() if scales else ToFloats(scale=False)]
        if dtype != "uint8" or self.is_normalised or not (scales and any(self._floats is x for x in self.unneeded)):
            raise NoEquivalent(f"it makes {dtype} here")
        self._floats = None
        return []

    def _to_floats(self) -> Transform:
        self._floats = ToFloats()
        self.unneeded.append(self._floats)
        return self._floats


def _dtype_of_images(dtype: Any) -> str:
    """Empty where images keep theirs."""
    if isinstance(dtype, dict):
        by_name = {getattr(key, "__name__", key): value for key, value in dtype.items()}
        dtype = next((by_name[key] for key in ("Image", "Tensor", "others") if key in by_name), None)
    return str(dtype or "").removeprefix("torch.")


def _has_levels(transform: Transform) -> bool:
    """Whether it has a number whose meaning depends on what white is."""
    values = (getattr(transform, name, None) for name in ("fill", "value", "threshold"))
    return any(any(as_tuple(getattr(value, "image", value))) for value in values)
