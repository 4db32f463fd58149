"""2,048 JPEG files: shuffle, RandomResizedCrop 224 with antialiasing, flip, normalise, float32, batches of 64."""

import os
import shutil
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import limit, torch_loader
from benchmarks.harness import LIMIT, Contender, compare, endless, race

PHOTOS = Path(__file__).resolve().parents[3] / "shared" / "data" / "photos"
COUNT, BATCH, SIDE = 2048, 64, 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SCALE, BIAS = np.float32([1 / (255 * std) for std in STD]), np.float32(-np.divide(MEAN, STD))
AREA, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)


def prepare(folder: Path, count: int = COUNT) -> None:
    """Copies of real photos, in a folder for each class: how fast a JPEG decodes depends on what it shows."""
    originals = sorted(path for path in PHOTOS.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))
    for number, original in enumerate(islice(cycle(originals), count)):
        copy = folder / "photos" / original.parent.name / f"{number:04}.jpg"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy)


def is_prepared(folder: Path) -> bool:
    """Says why, if not."""
    if not (found := (folder / "photos").exists()):
        print(f"Left out, since it needs JPEG files in subfolders of {PHOTOS}.")
    return found


def labelled_files(folder: Path) -> list[tuple[str, int]]:
    classes = sorted((folder / "photos").iterdir())
    return [(str(file), label) for label, each in enumerate(classes) for file in sorted(each.iterdir())]


def imfeed_dataset(folder: Path, *, cached: bool = False) -> Any:
    import imfeed
    from imfeed.storage.home import home

    # A home of its own, so that the gigabyte of decoded pixels goes when the photos do.
    if (home() / "kernels").is_dir():
        shutil.copytree(home() / "kernels", folder / "home" / "kernels", dirs_exist_ok=True)
    os.environ["IMFEED_HOME"] = str(folder / "home")
    dataset = imfeed.load(folder / "photos", "train")
    return dataset.cache() if cached else dataset


def imfeed_loader(dataset: Any) -> Iterable[Any]:
    import imfeed
    from imfeed import transforms as T

    transforms = [T.RandomResizedCrop(SIDE), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    return endless(imfeed.Loader(dataset, BATCH, transforms=transforms, shuffle=True, layout="NCHW"))


def imfeed_uncached(folder: Path) -> Iterable[Any]:
    return imfeed_loader(imfeed_dataset(folder))


def imfeed_cached(folder: Path) -> Iterable[Any]:
    return imfeed_loader(imfeed_dataset(folder, cached=True))


def decoding(folder: Path) -> Iterable[Any]:
    return limit.decoding([path for path, _ in labelled_files(folder)])


def torchvision_batches(folder: Path, workers: int | None = None) -> Iterable[Any]:
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    files, crop, flip = labelled_files(folder), v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()

    def sample(index: int) -> tuple[Any, int]:
        path, label = files[index]
        return flip(crop(decode_image(path, "RGB"))), label

    return torch_loader.normalised(torch_loader.collated(sample, len(files), BATCH, workers), SCALE, BIAS)


def tf_data(folder: Path) -> Iterable[Any]:
    """Decodes only the crop, from a single repeating iterator. It stays in its own layout, NHWC."""
    import tensorflow as tf

    def sample(path: Any, label: Any) -> Any:
        content = tf.io.read_file(path)
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(content),
            tf.zeros((1, 0, 4)),
            min_object_covered=0,
            aspect_ratio_range=RATIO,
            area_range=AREA,
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        crop = tf.io.decode_and_crop_jpeg(content, tf.concat([corner[:2], size[:2]], 0), channels=3)
        image = tf.image.random_flip_left_right(tf.image.resize(crop, (SIDE, SIDE), antialias=True))
        return tf.reshape(tf.reshape(image, (SIDE, -1)) * scale + bias, (SIDE, SIDE, 3)), label

    scale, bias = np.tile(SCALE, SIDE), np.tile(BIAS, SIDE)
    paths, labels = map(list, zip(*labelled_files(folder), strict=True))
    files = tf.data.Dataset.from_tensor_slices((paths, labels)).shuffle(COUNT).repeat()
    return files.map(sample, os.cpu_count(), deterministic=False).batch(BATCH).prefetch(2)


def mlx_data(folder: Path) -> Iterable[Any]:
    import mlx.data

    samples = mlx.data.buffer_from_vector(
        [{"image": os.fsencode(path), "label": label} for path, label in labelled_files(folder)]
    )
    scale, bias = np.tile(SCALE, SIDE), np.tile(BIAS, SIDE)

    def normalise(batch: np.ndarray) -> np.ndarray:
        values = batch.reshape(-1, SIDE * 3) * scale
        return np.add(values, bias, out=values).reshape(batch.shape)

    while True:
        crops = samples.shuffle().to_stream().load_image("image").image_random_area_crop("image", AREA, RATIO)
        batched = crops.image_resize("image", SIDE, SIDE).image_random_h_flip("image", 0.5).batch(BATCH)
        for batch in batched.key_transform("image", normalise).prefetch(4, os.cpu_count()):
            yield batch["image"], batch["label"]


def run(folder: Path, rounds: int) -> None:
    if not is_prepared(folder):
        return
    contenders = [
        Contender("imfeed", imfeed_uncached),
        Contender(LIMIT, decoding),
        Contender("imfeed, cached", imfeed_cached),
        Contender("MLX-data", mlx_data, "mlx"),
        Contender("torchvision", torchvision_batches, "torchvision"),
        Contender("tf.data", tf_data, "tensorflow"),
    ]
    # A queue holds up to two batches a core, and a core takes about 0.15 s to make one.
    drain = 2 * (os.cpu_count() or 1) + 4
    rates = race(contenders, folder, rounds, shape=(BATCH, 3, SIDE, SIDE), seconds=1.5, drain=drain, rest=0.5)
    compare(rates, "imfeed", LIMIT, at_least=0.9)
    compare(rates, "imfeed", "MLX-data", at_least=1.15)
    compare(rates, "imfeed", "torchvision", at_least=1.5)
    compare(rates, "imfeed, cached", "torchvision", at_least=8)
