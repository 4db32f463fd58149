"""Transforms from other libraries inside a loader, with draws that the loader's seed still decides.

python examples/own_transforms.py [SOURCE]
"""

import os
import sys
import threading

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")

import albumentations
import numpy as np
import torch
from PIL import Image
from torchvision.transforms.v2 import functional

import imfeed
from imfeed import transforms as T

_threads_own = threading.local()


def elastic(image: np.ndarray, rng: np.random.Generator) -> Image.Image:
    """torchvision's random classes draw from torch's global generator, so draw here and call the function instead."""
    coarse = torch.from_numpy(rng.uniform(-0.1, 0.1, (2, 4, 4))).float()
    displacement = functional.resize(coarse, image.shape[:2]).permute(1, 2, 0)[None]
    pillow_image = Image.fromarray(image if image.shape[2] > 1 else image[..., 0])
    return functional.elastic(pillow_image, displacement)


def motion_blur(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An Albumentations pipeline holds its generator, so each thread has a pipeline of its own."""
    if not hasattr(_threads_own, "pipeline"):
        _threads_own.pipeline = albumentations.Compose([albumentations.MotionBlur(blur_limit=5, p=0.5)])
    _threads_own.pipeline.set_random_seed(int(rng.integers(2**32)))
    return _threads_own.pipeline(image=image)["image"]


def make_loader(dataset: imfeed.Dataset, **options: object) -> imfeed.Loader:
    transforms = [T.Resize((32, 32)), T.Map(elastic), T.Map(motion_blur), T.Normalize(0.5, 0.5)]
    return imfeed.Loader(dataset, 64, transforms=transforms, shuffle=True, **options)


if __name__ == "__main__":
    loader = make_loader(imfeed.load(sys.argv[1] if len(sys.argv) > 1 else "shapes", "train"))
    print(loader.explain())
    print("first batch:", next(iter(loader)).image.shape)
