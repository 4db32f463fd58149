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
from imfeed.transforms.foreign.torchvision_classes import PRESETS, RESIZES, TORCHVISION, check_unchanged
from imfeed.transforms.user_function import Map, MapSample

_SEQUENCES = ("torchvision.Compose", "torch.Sequential", "torch.ModuleList")
_CONTAINERS = ("torchvision.RandomApply", "torchvision.RandomChoice")
_NEEDLESS = ("torchvision.Identity", "torchvision.ToPureTensor", "torchvision.ClampBoundingBoxes", "torch.Identity")
_TO_UNIT_FLOATS = ("torchvision.ToTensor", "timm.MaybeToTensor", "torchvision.ObjectDetection")
_TO_ARRAYS = ("torchvision.PILToTensor", "torchvision.ToImage", "timm.MaybePILToTensor", "timm.ToNumpy")
_FROM_PILLOW = (*_TO_UNIT_FLOATS, *_TO_ARRAYS, "timm.ToTensor")
_TO_DTYPE = ("torchvision.ToDtype", "torchvision.ConvertImageDtype", "timm.ToTensor")
_TO_PILLOW = "torchvision.ToPILImage"
_CONVERSIONS = {*_FROM_PILLOW, *_TO_DTYPE, _TO_PILLOW}
_EQUIVALENTS = TORCHVISION | TIMM
_KNOWN = {*_SEQUENCES, *_CONTAINERS, *_NEEDLESS, *_CONVERSIONS, *RESIZES, *_EQUIVALENTS}


def from_torchvision(transform: Any) -> list[Transform]:
    """The list that means the same as a transform of torchvision's (v1 or v2) or timm's, such as a `Compose`.

    It also takes a list, which may hold imfeed's own transforms among the others. What has no equivalent, a subclass
    that overrides a method included, raises a TypeError that names it.

    After `ToTensor`, a `fill`, `value` or `threshold` keeps its meaning on 0..1. A pipeline with a `Normalize` and no
    conversion is taken to start from floats on 0..1. Resizes before the conversion antialias, as Pillow's do, and
    those after it follow `antialias`.
    """
    return _Translation(transform).transforms


def native_transforms(transforms: Any, dtype: str) -> tuple[Transform, ...]:
    """The `transforms` of a loader that delivers `dtype`, translated where any is another library's."""
    if not any(map(library_name, transforms if isinstance(transforms, list | tuple) else [transforms])):
        return checked_transforms(transforms)
    translation = _Translation(transforms)
    if translation.ends_in_8_bits and dtype != "uint8":
        warn(
            f"These transforms end in 8-bit tensors on 0..255, but the loader delivers {dtype} on 0..1. Pass "
            'dtype="uint8", or end them with ToDtype(torch.float32, scale=True).'
        )
    return checked_transforms(translation.transforms)


def _in_sequence(things: Iterable[Any]) -> Iterator[Any]:
    for thing in things:
        if isinstance(thing, list | tuple) or library_name(thing) in _SEQUENCES:
            yield from _in_sequence(getattr(thing, "transforms", thing))
        else:
            yield thing


class _Translation:
    """imfeed's pixels stay 8-bit after a ToTensor, which is faster, unless a later number is meant for 0..1."""

    def __init__(self, pipeline: Any) -> None:
        names = list(map(library_name, _in_sequence([pipeline])))
        self._missing: list[str] = []
        self._unneeded: list[Transform] = []
        self._is_normalised, self._in_container = False, False
        self._floats: Transform | None = None
        """The conversion to 0..1 that holds at this point."""
        conversions = [name for name in names if name in _CONVERSIONS] or [name for name in names if name in PRESETS]
        first = next((name for name in conversions if name in (*_FROM_PILLOW, *PRESETS, _TO_PILLOW)), _TO_PILLOW)
        self._converts, self._is_pillow = bool(conversions), first != _TO_PILLOW
        # Without any conversion, a Normalize shows that the pipeline is given floats.
        start = [self._to_floats()] if not self._converts and "torchvision.Normalize" in names else []
        translated = [*start, *self._all_translated([pipeline])]
        if self._missing:
            raise TypeError(
                f"imfeed has no equivalent of {', nor of '.join(self._missing)}. In its place, before any ToTensor or "
                "Normalize, write T.Map(lambda image, rng: transform(PIL.Image.fromarray(image))), with T for "
                "imfeed.transforms. Its draws are repeatable only if they are seeded from rng."
            )
        self.transforms = [each for each in translated if not any(each is other for other in self._unneeded)]
        self.ends_in_8_bits = self._converts and not (self._is_pillow or self._floats or self._is_normalised)
        if "timm.MaybePILToTensor" in names and not self._is_normalised:
            self.ends_in_8_bits = False  # one warning is enough
            warn(
                "This transform of timm's neither normalises nor erases, and ends in 8-bit tensors. Make it with "
                "use_prefetcher=False and normalize=True, or put imfeed's Normalize after it."
            )

    def _all_translated(self, things: Iterable[Any]) -> list[Transform]:
        results: list[Transform] = []
        for thing in things:
            try:
                results += self._translated(thing)
            except (NoEquivalent, ValueError, TypeError) as error:
                name = getattr(thing, "__name__", type(thing).__name__)
                self._missing.append(f"{name} ({str(error).rstrip('.')})" if str(error) else name)
        return results

    def _translated(self, theirs: Any) -> list[Transform]:
        if isinstance(theirs, list | tuple):
            return self._all_translated(theirs)
        if isinstance(theirs, Transform):
            return self._followed(theirs, is_translated=False)
        name = known_name(theirs, _KNOWN)
        if name in _SEQUENCES:
            return self._all_translated(getattr(theirs, "transforms", theirs))
        if name in _CONTAINERS:
            return [self._container(theirs, is_choice=name.endswith("Choice"))]
        if name in _CONVERSIONS:
            return self._converted(theirs, name)
        if name in _NEEDLESS:
            return []
        check_unchanged(theirs)
        ours = self._resize(theirs, name) if name in RESIZES else _EQUIVALENTS[name](theirs)
        self._is_pillow &= name not in PRESETS
        return self._followed(ours, is_translated=True)

    def _resize(self, theirs: Any, name: str) -> Transform:
        is_nearest = getattr(theirs.interpolation, "value", theirs.interpolation) in ("nearest", 0)
        if is_nearest and self._converts and not self._is_pillow:
            warn(
                f"On tensors, {type(theirs).__name__} with NEAREST shifts the image by up to half a pixel, and imfeed "
                "does not. Write NEAREST_EXACT, which is what it gives."
            )
        # Pillow antialiases, whatever it is told.
        return RESIZES[name](theirs, antialias=self._is_pillow or bool(theirs.antialias))

    def _followed(self, ours: Transform, *, is_translated: bool) -> list[Transform]:
        for each in with_members([ours]):
            self._is_normalised |= each._normalises
            if not self._floats or self._is_normalised:
                continue
            if self._converts and isinstance(each, Map | MapSample):
                raise NoEquivalent("it stands after ToTensor, but would be given 8-bit pixels")
            if level := _largest_level(each):
                if not is_translated or (level > 1 and not self._converts):
                    place = "after" if self._converts else "before a Normalize with no"
                    raise NoEquivalent(f"{place} ToTensor it is unclear whether its levels are on 0..1 or on 0..255")
                self._unneeded = [other for other in self._unneeded if other is not self._floats]
        return list(ours._flattened())

    def _container(self, theirs: Any, *, is_choice: bool) -> Transform:
        outer, self._in_container = self._in_container, True
        ways = [self._all_translated([each]) for each in theirs.transforms] if is_choice else []
        members = [way[0] if len(way) == 1 else Compose(way) if way else Identity() for way in ways]
        members = members if is_choice else self._all_translated(theirs.transforms) or [Identity()]
        self._in_container = outer
        return RandomChoice(members, theirs.p) if is_choice else RandomApply(members, theirs.p)

    def _converted(self, theirs: Any, name: str) -> list[Transform]:
        if self._in_container:
            raise NoEquivalent("it is left to chance")
        if self._is_pillow and name not in (*_FROM_PILLOW, _TO_PILLOW):
            raise NoEquivalent("it has no effect on Pillow images, so it must follow the conversion to tensors")
        self._is_pillow = name == _TO_PILLOW
        dtype = "float" if name in _TO_UNIT_FLOATS else "uint8" if self._is_pillow else ""
        dtype = _dtype_of_images(theirs.dtype) if name in _TO_DTYPE else dtype
        scales, is_float = getattr(theirs, "scale", name != "timm.ToTensor"), self._floats or self._is_normalised
        if getattr(theirs, "mode", None) not in (None, "L", "RGB", "RGBA"):
            raise NoEquivalent(f"it makes images of the mode {theirs.mode}")
        if not dtype or ("float" in dtype if is_float else dtype == "uint8"):
            return []
        if "float" in dtype:
            self._is_normalised = not scales
            return [self._to_floats() if scales else ToFloats(scale=False)]
        if dtype != "uint8" or self._is_normalised or not (scales and any(self._floats is x for x in self._unneeded)):
            raise NoEquivalent(f"it makes {dtype} here")
        self._floats = None
        return []

    def _to_floats(self) -> Transform:
        self._floats = ToFloats()
        self._unneeded.append(self._floats)
        return self._floats


def _dtype_of_images(dtype: Any) -> str:
    """Empty where images keep theirs."""
    if isinstance(dtype, dict):
        by_name = {getattr(key, "__name__", key): value for key, value in dtype.items()}
        dtype = next((by_name[key] for key in ("Image", "Tensor", "others") if key in by_name), None)
    return str(dtype or "").removeprefix("torch.")


def _largest_level(transform: Transform) -> float:
    """Of its numbers whose meaning depends on what white is. Noise counts as 1."""
    values = (getattr(transform, name, None) for name in ("fill", "value", "threshold"))
    levels = (level for value in values for level in as_tuple(getattr(value, "image", value)) if level)
    return max((1 if isinstance(level, str) else abs(level) for level in levels), default=0)
