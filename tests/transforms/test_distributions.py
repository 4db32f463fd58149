"""What the transforms draw, judged by their pixels alone."""

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import assert_same_distribution, extra, noise

# Off centre, uneven in colour and short of black and white, so that every operation shows.
IMAGE = np.full((3, 24, 30), 40, np.uint8)
IMAGE[:, 3:14, 16:27] = noise(3, 11, 11) // 4 + np.uint8([170, 120, 60])[:, None, None]
IMAGE += noise(3, 24, 30, seed=1) // 16


def ours(transform, count):
    return imfeed.augment(np.tile(IMAGE, (count, 1, 1, 1)), [transform], step=0, layout="NCHW")


@pytest.mark.parametrize("p", [0, 0.3, 1])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, ()) for name in ("RandomGrayscale", "RandomInvert", "RandomEqualize", "RandomAutocontrast")),
        *(("RandomSolarize", (128,)), ("RandomPosterize", (3,)), ("RandomAdjustSharpness", (2,))),
        *(("RandomErasing", ()), ("Cutout", (4,))),
    ],
)
def test_a_transform_applies_as_often_as_it_is_told(name, arguments, p):
    changed = (ours(getattr(T, name)(*arguments, p=p), 3000) != IMAGE).any(axis=(1, 2, 3))
    assert changed.mean() == pytest.approx(p, abs=0.03 if 0 < p < 1 else 0)


def statistics(images):
    """Each channel's mean, the roughness, and the place and spread of the brightness."""
    values = images.astype(float)
    weights = values.sum(axis=1) ** 2 + 1e-9
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    rows, columns = np.indices(IMAGE.shape[1:])
    moments = [(weights * term).sum(axis=(1, 2)) for term in (rows, columns, rows * columns)]
    return [*values.mean(axis=(2, 3)).T, np.abs(np.diff(values)).mean(axis=(1, 2, 3)), *moments]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ColorJitter", (0.4, 0.4, 0.4, 0.1)),
        ("ColorJitter", (1.5, None, (0.2, 0.5), (0.1, 0.4))),
        ("RandomRotation", ((-20, 70),)),
        ("RandomAffine", (15, (0.1, 0.3), (0.7, 1.1), (-10, 30, 5, 20))),
        ("GaussianBlur", (7,)),
        ("RandAugment", ()),
        ("RandAugment", (3, 20)),
        ("TrivialAugmentWide", ()),
        ("AutoAugment", ()),
    ],
    ids=str,
)
def test_results_are_distributed_as_torchvisions(v2, name, arguments):
    peer, image = getattr(v2, name)(*arguments), extra("torch").from_numpy(IMAGE)
    expected = np.stack([peer(image).numpy() for _ in range(600)])
    for found, theirs in zip(statistics(ours(getattr(T, name)(*arguments), 2000)), statistics(expected), strict=True):
        assert_same_distribution(found, theirs, slack=0.02)
