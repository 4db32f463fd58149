"""Transforms from other libraries inside a loader, with draws that the loader's seed still decides.

python examples/own_transforms.py [SOURCE]
"""

import os
import sys
import threading

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")

import albumentations
import numpy as np
from PIL import Image
from torchvision.transforms.v2 import functional

import imfeed
from imfeed import transforms as T

_threads_own = threading.local()


def perspective(image: np.ndarray, rng: np.random.Generator) -> Image.Image:
    """torchvision's random classes draw from torch's global generator, so draw here and call the function instead."""
    height, width = image.shape[:2]
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)])
    moved = corners + rng.uniform(-0.15, 0.15, (4, 2)) * (width, height)
    pillow_image = Image.fromarray(image if image.shape[2] > 1 else image[..., 0])
    return functional.perspective(pillow_image, corners.tolist(), moved.tolist())


def motion_blur(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An Albumentations pipeline holds its generator, so each thread has a pipeline of its own."""
    if not hasattr(_threads_own, "pipeline"):
        _threads_own.pipeline = albumentations.Compose([albumentations.MotionBlur(blur_limit=5, p=0.5)])
    _threads_own.pipeline.set_random_seed(int(rng.integers(2**32)))
    return _threads_own.pipeline(image=image)["image"]


def make_loader(dataset: imfeed.Dataset, **options: object) -> imfeed.Loader:
    transforms = [T.Resize((32, 32)), T.Map(perspective), T.Map(motion_blur), T.Normalize(0.5, 0.5)]
    return imfeed.Loader(dataset, 64, transforms=transforms, shuffle=True, **options)


if __name__ == "__main__":
    loader = make_loader(imfeed.load(sys.argv[1] if len(sys.argv) > 1 else "shapes", "train"))
    print(loader.explain())
    print("first batch:", next(iter(loader)).image.shape)
