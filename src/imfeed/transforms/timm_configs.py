"""timm's policy strings, such as `rand-m9-mstd0.5-inc1`, as tables of operations."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from imfeed.core.arguments import one_of, real_number
from imfeed.transforms.parameters import divisor

_MOST_LAYERS = 100
_UNIFORM_ABOVE = 100

# EfficientNet's pairs and AutoAugment's for ImageNet. Each operation has its probability in tenths and its magnitude.
_V0 = """
    Equalize      8  1  ShearY        8  4  |  Color         4  9  Equalize      6  3
    Color         4  1  Rotate        6  8  |  Solarize      8  3  Equalize      4  7
    Solarize      4  2  Solarize      6  2  |  Color         2  0  Equalize      8  8
    Equalize      4  8  SolarizeAdd   8  3  |  ShearX        2  9  Rotate        6  8
    Color         6  1  Equalize     10  2  |  Invert        4  9  Rotate        6  0
    Equalize     10  9  ShearY        6  3  |  Color         4  7  Equalize      6  0
    Posterize     4  6  AutoContrast  4  7  |  Solarize      6  8  Color         6  9
    Solarize      2  4  Rotate        8  9  |  Rotate       10  7  TranslateYRel 8  9
    ShearX        0  0  Solarize      8  4  |  ShearY        8  0  Color         6  4
    Color        10  0  Rotate        6  2  |  Equalize      8  4  Equalize      0  8
    Equalize     10  4  AutoContrast  6  2  |  ShearY        4  7  SolarizeAdd   6  7
    Posterize     8  2  Solarize      6 10  |  Solarize      6  8  Equalize      6  1
    Color         8  6  Rotate        4  5
"""
_ORIGINAL = """
    Posterize     4  8  Rotate        6  9  |  Solarize      6  5  AutoContrast  6  5
    Equalize      8  8  Equalize      6  3  |  Posterize     6  7  Posterize     6  6
    Equalize      4  7  Solarize      2  4  |  Equalize      4  4  Rotate        8  8
    Solarize      6  3  Equalize      6  7  |  Posterize     8  5  Equalize     10  2
    Rotate        2  3  Solarize      6  8  |  Equalize      6  8  Posterize     4  6
    Rotate        8  8  Color         4  0  |  Rotate        4  9  Equalize      6  2
    Equalize      0  7  Equalize      8  8  |  Invert        6  4  Equalize     10  8
    Color         6  4  Contrast     10  8  |  Rotate        8  8  Color        10  2
    Color         8  8  Solarize      8  7  |  Sharpness     4  7  Invert        6  8
    ShearX        6  5  Equalize     10  9  |  Color         4  0  Equalize      6  3
    Equalize      4  7  Solarize      2  4  |  Solarize      6  5  AutoContrast  6  5
    Invert        6  4  Equalize     10  8  |  Color         6  4  Contrast     10  8
    Equalize      8  8  Equalize      6  3
"""
_PAIRS = {
    "v0": _V0,
    "v0r": _V0.replace("Posterize", "PosterizeIncreasing"),
    "original": _ORIGINAL.replace("Posterize", "PosterizeOriginal"),
    "originalr": _ORIGINAL.replace("Posterize", "PosterizeIncreasing"),
    "3a": "Solarize 10 5 | Desaturate 10 10 | GaussianBlurRand 10 10",
}
_PLAIN = (
    "AutoContrast Equalize Invert Rotate Posterize Solarize SolarizeAdd Color Contrast Brightness Sharpness "
    "ShearX ShearY TranslateXRel TranslateYRel"
)
_AUGMIX = (
    "AutoContrast Color Contrast Brightness Sharpness Equalize Rotate Posterize Solarize "
    "ShearX ShearY TranslateXRel TranslateYRel"
)
# The sets of the key t. Where operations have weights, those follow them.
_SETS = {
    "3a": "Solarize Desaturate GaussianBlur",
    "3aw": "Solarize 6 Desaturate 6 GaussianBlur 6 Rotate 3 ShearX 2 ShearY 2 Posterize 1 AutoContrast 1 Color 1 "
    "Sharpness 1 Contrast 1 Brightness 1 Equalize 1 Invert 1",
    "weights": "Rotate 60 ShearX 40 ShearY 40 TranslateXRel 20 TranslateYRel 20 Color 5 Sharpness 5 AutoContrast 5 "
    "Solarize 1 SolarizeAdd 1 Contrast 1 Brightness 1 Equalize 1 Posterize 1 Invert 1",
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "rand": {"m": 10, "n": 2, "p": 0.5, "mstd": 0, "mmax": 10, "inc": 0, "t": ""},
    "augmix": {"m": 3, "w": 3, "d": 0, "a": 1, "b": 0, "mstd": math.inf},
    **{name: {"mstd": 0} for name in _PAIRS},
}


class PolicyOperation(NamedTuple):
    """An operation that a policy may draw."""

    name: str
    probability: float
    magnitude: float
    noise: float
    """The standard deviation of the magnitude. Infinity makes it uniform from 0."""
    highest: float = 10
    shift: float = 0.45
    """The share of a side that a translation moves by at magnitude 10."""


@dataclass(frozen=True, repr=False)
class TimmPolicy:
    """`layers` times, one of the `groups` is drawn and its operations are applied."""

    groups: tuple[tuple[PolicyOperation, ...], ...]
    layers: int | None = 1
    """None draws 1, 2 or 3."""
    weights: tuple[float, ...] | None = None
    """With them, groups are drawn without replacement."""
    mixture: tuple[int, float] | None = None
    """For AugMix, the number of such chains that are mixed with the image, and the alpha of their shares."""

    def __repr__(self) -> str:
        magnitudes = {operation.magnitude for group in self.groups for operation in group}
        strength = f" at magnitude {magnitudes.pop():g}" if len(magnitudes) == 1 else ""
        chains = f"{self.mixture[0]} chains of " if self.mixture else ""
        return f"<{chains}{self.layers or '1 to 3'} of {len(self.groups)} choices{strength}>"


def policy_of(name: str, config: Any) -> TimmPolicy:
    if isinstance(config, TimmPolicy):
        return config
    if not isinstance(config, str):
        raise TypeError(f'{name} must be a string such as "rand-m9-mstd0.5-inc1", but is {config!r}.')
    kind, *sections = config.split("-")
    given = _settings(f"{name} {config!r}", sections, _DEFAULTS[one_of(f"The first word of {name}", kind, _DEFAULTS)])
    if kind in _PAIRS:
        groups = (re.findall(r"(\w+) +(\d+) +(\d+)", group) for group in re.split(r"[|\n]", _PAIRS[kind].strip()))
        return TimmPolicy(
            tuple(
                tuple(PolicyOperation(op, int(p) / 10, int(m), given["mstd"]) for op, p, m in group) for group in groups
            )
        )
    if kind == "augmix":
        chain = tuple(
            (PolicyOperation(op, 1, given["m"], given["mstd"], shift=0.3),) for op in _increasing(_AUGMIX).split()
        )
        return TimmPolicy(chain, given["d"] or None, mixture=(given["w"], given["a"]))
    words = (_increasing(_SETS.get(given["t"], _PLAIN)) if given["t"] or given["inc"] else _PLAIN).split()
    weights = tuple(float(word) for word in words if word.isdigit())
    if weights and given["n"] > len(weights):
        raise ValueError(f"{name} {config!r} draws {given['n']} of {len(weights)} operations without replacement.")
    shared = given["p"], given["m"], math.inf if given["mstd"] > _UNIFORM_ABOVE else given["mstd"], given["mmax"] or 10
    return TimmPolicy(
        tuple((PolicyOperation(op, *shared),) for op in words if not op.isdigit()), given["n"], weights or None
    )


def _increasing(names: str) -> str:
    return re.sub(r"\b(Posterize|Solarize|Color|Contrast|Brightness|Sharpness)\b", r"\1Increasing", names)


def _settings(name: str, sections: list[str], defaults: dict[str, Any]) -> dict[str, Any]:
    """timm passes over a section that it cannot read, which would hide a mistake here."""
    given: dict[str, Any] = {}
    for section in sections:
        found = re.fullmatch(r"(t)(.*)|([a-z]+)(\d{1,30}(?:\.\d*)?)", section, re.ASCII)
        key, text = filter(lambda part: part is not None, found.groups()) if found else (None, "")
        if key not in defaults or key in given:
            remedy = " For a uniform magnitude, write mstd101." * (section == "mstdinf" and "mmax" in defaults)
            raise ValueError(
                f"{name} cannot have {section!r}. Its keys are {', '.join(defaults)}, each once and with its value."
                f"{remedy}"
            )
        given[key] = _value(f"{key} in {name}", key, text)
    return defaults | given


def _value(name: str, key: str, text: str) -> Any:
    if key == "t":
        return one_of(name, text, _SETS)
    if key == "a":
        return divisor(name, float(text))
    if key in ("p", "mstd"):
        return real_number(name, float(text), 0, 1 if key == "p" else math.inf)
    if not text.isdigit():
        raise ValueError(f"{name} must be a whole number, but is {text}.")
    return int(real_number(name, int(text), key == "w", _MOST_LAYERS if key in "nwd" else 1000))
