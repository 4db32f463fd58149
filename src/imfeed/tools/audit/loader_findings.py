"""Faults in how splits are loaded: random transforms in evaluation, and pixels on different scales."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from imfeed import transforms as T
from imfeed.core.ndarrays import Array
from imfeed.data.split_names import split_in
from imfeed.engine.chains import Chain, taken_apart
from imfeed.engine.transform import Transform
from imfeed.loader.frameworks.adapter import dtype_name
from imfeed.loader.image_loader import Loader
from imfeed.tools.audit.findings import Finding, listed
from imfeed.tools.audit.survey import READ_ERRORS
from imfeed.tools.config import Config
from imfeed.transforms.bases import WithProbability

_FOR_TRAINING = ("train", "extra", "unlabeled")
_TOLERANCE = 3e-4  # of the range of pixels, so that statistics agree with themselves rounded to four places


class LoaderSettings(NamedTuple):
    chains: list[Chain]
    mixing: Transform | None
    dtype: str
    has_statistics: bool = True

    @classmethod
    def of_loader(cls, loader: Loader) -> "LoaderSettings":
        maker = loader._maker
        mixing = maker.mixer.transform if maker.mixer else None
        return cls([recipe.chain for recipe in maker.recipes], mixing, maker.dtype)

    @classmethod
    def of_config(cls, config: Config, split: str) -> "LoaderSettings":
        dtype = dtype_name(config.settings(split).get("dtype", "float32"))
        try:
            return cls(*taken_apart(config.transforms(split)), dtype)
        except (*READ_ERRORS, ValueError):  # Normalize cannot be fitted on train, which has its own finding
            return cls(*taken_apart(config.transforms(split, fit=False)), dtype, has_statistics=False)


def loader_findings(by_split: Mapping[str, LoaderSettings]) -> Iterator[Finding]:
    """Each split is compared with the first."""
    for split, settings in by_split.items():
        transforms = [each for chain in settings.chains for each in chain.transforms]
        transforms += [settings.mixing] if settings.mixing else []
        names = list(dict.fromkeys(type(transform).__name__ for transform in transforms if _is_random(transform)))
        if names and split_in(split) not in _FOR_TRAINING:
            message = f"{listed(names)} would make its score vary from run to run. Augment only train."
            yield Finding("random_evaluation", split, message)
    known = {split: settings for split, settings in by_split.items() if settings.has_statistics}
    first = next(iter(known), "")
    for split, settings in known.items():
        references = [
            (_rescalings(chain), _black_and_white(chain, known[first].dtype)) for chain in known[first].chains
        ]
        for chain in settings.chains:
            own = _black_and_white(chain, settings.dtype)
            if not any(_rescalings(chain) == steps and _agree(own, ends) for steps, ends in references):
                theirs = _scale_text(known[first].chains[0], known[first].dtype)
                message = f"It has {_scale_text(chain, settings.dtype)}, but {first} has {theirs}."
                yield Finding("normalization", split, message)
                break


def _is_random(transform: Transform) -> bool:
    """What the user's own function does is unknown, so it does not count as random."""
    chance = getattr(transform, "p", None)
    if isinstance(transform, T.Map | T.MapSample | T.CustomTransform) or chance == 0:
        return False
    if isinstance(transform, T.Compose) or (isinstance(transform, T.RandomApply) and chance == 1):
        return any(map(_is_random, transform.transforms))
    if isinstance(transform, T.GaussianBlur):
        return bool(np.ptp(transform.sigma))
    return transform._is_random and not (chance == 1 and isinstance(transform, WithProbability))


def _black_and_white(chain: Chain, dtype: str) -> Array:
    """The values of black and white, in a row each, with one column or one for each channel."""
    ends = np.array([[0.0], [255.0 if dtype == "uint8" else 1.0]])
    for transform in chain.transforms:
        if isinstance(transform, T.Normalize):
            ends = (ends * transform.scale - np.asarray(transform.mean)) / np.asarray(transform.std)
    return ends


def _rescalings(chain: Chain) -> list[Transform]:
    return [each for each in chain.transforms if isinstance(each, T.IntensityWindow | T.Standardize)]


def _agree(ends: Array, reference: Array) -> bool:
    comparable = ends.shape == reference.shape or 1 in (ends.shape[1], reference.shape[1])
    return comparable and bool((np.abs(ends - reference) <= _TOLERANCE * np.ptp(reference, axis=0)).all())


def _scale_text(chain: Chain, dtype: str) -> str:
    steps = [
        repr(each) for each in chain.transforms if isinstance(each, T.Normalize | T.IntensityWindow | T.Standardize)
    ]
    return " then ".join(steps) or f"no Normalize, and pixels on 0..{255 if dtype == 'uint8' else 1}"
