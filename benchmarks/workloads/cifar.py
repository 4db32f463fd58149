"""50,000 × 3×32×32: shuffle, pad 4, crop and flip per sample, normalise, float32 NCHW, batches of 256."""

import pickle
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import checks, limit, peers, torch_loader
from benchmarks.against import Comparison
from benchmarks.harness import CORES, LIMIT, Contender, compare, endless, race

COUNT, BATCH = 50_000, 256
MEAN, STD = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)
SCALE, BIAS = np.float32([1 / (255 * std) for std in STD]), np.float32(-np.divide(MEAN, STD))


def prepare(folder: Path) -> None:
    """Five pickled batches in the official layout. No loader's speed depends on what the pixels show."""
    rng = np.random.default_rng(0)
    for number in range(1, 6):
        batch = {
            "data": rng.integers(0, 256, (COUNT // 5, 3072), np.uint8),
            "labels": rng.integers(0, 10, COUNT // 5).tolist(),
        }
        (folder / f"data_batch_{number}").write_bytes(pickle.dumps(batch, 4))


def arrays(folder: Path, *, interleaved: bool = False) -> tuple[np.ndarray, np.ndarray]:
    batches = [pickle.loads((folder / f"data_batch_{number}").read_bytes()) for number in range(1, 6)]
    images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
    labels = np.concatenate([batch["labels"] for batch in batches])
    return np.ascontiguousarray(images.transpose(0, 2, 3, 1)) if interleaved else images, labels


def imfeed_loader(dataset: Any, **options: Any) -> Iterable[Any]:
    import imfeed
    from imfeed import transforms as T

    transforms = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    return endless(imfeed.Loader(dataset, BATCH, transforms=transforms, shuffle=True, **options))


def imfeed_torch(folder: Path) -> Iterable[Any]:
    import imfeed

    return imfeed_loader(imfeed.load(folder, "train"), to="torch")


def imfeed_numpy(folder: Path) -> Iterable[Any]:
    import imfeed

    return imfeed_loader(imfeed.load(folder, "train"), layout="NCHW")


def imfeed_interleaved(folder: Path) -> Iterable[Any]:
    import imfeed

    return imfeed_loader(imfeed.from_arrays(*arrays(folder, interleaved=True)), to="torch")


def casting(folder: Path) -> Iterable[Any]:
    return limit.casting(arrays(folder)[0], BATCH)


def tuned_torch(folder: Path) -> Iterable[Any]:
    """A padded copy and its mirror image, viewed so that one index_select does shuffle, crop and flip."""
    import torch

    images, labels = map(torch.from_numpy, arrays(folder))
    padded = torch.nn.functional.pad(images, (4, 4, 4, 4))
    flat = torch.cat([padded, padded.flip(3)]).view(-1)
    windows = flat.as_strided((len(flat) - 2 * 1600 - 31 * 40 - 31, 3, 32, 32), (1, 1600, 40, 1))
    scale, bias = (torch.from_numpy(values).view(3, 1, 1) for values in (SCALE, BIAS))
    while True:
        order = torch.randperm(COUNT)
        mirrored, down, across = (torch.randint(bound, (COUNT,)) for bound in (2, 9, 9))
        offsets = (order + COUNT * mirrored) * 4800 + down * 40 + across
        for chosen, targets in zip(offsets.split(BATCH), labels[order].split(BATCH), strict=True):
            yield windows.index_select(0, chosen).float().mul_(scale).add_(bias), targets


def torchvision_loader(folder: Path, augment: Any, workers: int | None = None) -> Iterable[Any]:
    images, labels = arrays(folder, interleaved=True)
    batches = torch_loader.collated(lambda index: (augment(images[index]), int(labels[index])), COUNT, BATCH, workers)
    return torch_loader.normalised(batches, SCALE, BIAS)


def torchvision(folder: Path, workers: int | None = None) -> Iterable[Any]:
    import torch
    from torchvision.transforms import v2

    crop, flip = v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip()
    return torchvision_loader(folder, lambda image: flip(crop(torch.from_numpy(image).permute(2, 0, 1))), workers)


def torchvision_pillow(folder: Path) -> Iterable[Any]:
    from PIL import Image
    from torchvision import transforms as v1

    augment = v1.Compose([Image.fromarray, v1.RandomCrop(32, padding=4), v1.RandomHorizontalFlip(), v1.PILToTensor()])
    return torchvision_loader(folder, augment)


def tf_data(folder: Path) -> Iterable[Any]:
    """Whole batches through one XLA function, from a single repeating iterator. It stays in its own layout, NHWC."""
    import tensorflow as tf

    images, labels = map(tf.constant, arrays(folder, interleaved=True))

    @tf.function(jit_compile=True)
    def augment(batch: Any, down: Any, across: Any, mirrored: Any) -> Any:
        padded = tf.pad(batch, [[0, 0], [4, 4], [4, 4], [0, 0]])
        columns = across + tf.where(mirrored == 1, 31 - tf.range(32), tf.range(32))
        rows = tf.gather(padded, down + tf.range(32), axis=1, batch_dims=1)
        return tf.cast(tf.gather(rows, columns, axis=2, batch_dims=1), tf.float32) * SCALE + BIAS

    def make(chosen: Any) -> Any:
        draws = (tf.random.uniform((BATCH, 1), 0, bound, tf.int32) for bound in (9, 9, 2))
        return augment(tf.gather(images, chosen), *draws), tf.gather(labels, chosen)

    def epoch(_: Any) -> Any:
        order = tf.random.shuffle(tf.range(COUNT))[: COUNT // BATCH * BATCH]
        return tf.data.Dataset.from_tensor_slices(tf.reshape(order, (-1, BATCH)))

    return tf.data.Dataset.range(1).repeat().flat_map(epoch).map(make, tf.data.AUTOTUNE).prefetch(4)


def mlx_data(folder: Path) -> Iterable[Any]:
    import mlx.data

    images, labels = arrays(folder, interleaved=True)
    samples = mlx.data.buffer_from_vector(
        [{"image": image, "label": label} for image, label in zip(images, labels, strict=True)]
    )
    scale, bias = np.tile(SCALE, 1024), np.tile(BIAS, 1024)

    def normalise(batch: np.ndarray) -> np.ndarray:
        values = batch.reshape(len(batch), -1) * scale
        return np.add(values, bias, out=values).reshape(batch.shape)

    while True:
        padded = samples.shuffle().to_stream().pad("image", 0, 4, 4, 0).pad("image", 1, 4, 4, 0)
        batched = padded.image_random_crop("image", 32, 32).image_random_h_flip("image", 0.5).batch(BATCH)
        for batch in batched.key_transform("image", normalise).prefetch(4, CORES):
            yield batch["image"], batch["label"]


def numpy_steps(folder: Path) -> peers.Step:
    """Tuned torch's way in NumPy, where NHWC is faster."""
    images, labels = arrays(folder, interleaved=True)
    padded = np.pad(images, ((0, 0), (4, 4), (4, 4), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(np.stack([padded, padded[:, :, ::-1]]), (32, 32, 3), (2, 3, 4))
    scale, bias = (np.tile(values, (32, 32, 1)) for values in (SCALE, BIAS))
    order, rng = peers.shuffled(COUNT, BATCH), np.random.default_rng(0)

    def make(step: int) -> tuple[np.ndarray, np.ndarray]:
        chosen, (down, across) = order(step), rng.integers(9, size=(2, BATCH))
        batch = windows[rng.integers(2, size=BATCH), chosen, down, across, 0].astype(np.float32)
        return np.add(np.multiply(batch, scale, out=batch), bias, out=batch), labels[chosen]

    return make


def grain(folder: Path) -> Iterable[Any]:
    return peers.through_grain(numpy_steps(folder))


def spdl(folder: Path) -> Iterable[Any]:
    return peers.through_spdl(numpy_steps(folder), threads=2 * CORES)


def convert_for_ffcv(folder: Path) -> None:
    from ffcv.fields import RGBImageField

    peers.write_for_ffcv(folder, RGBImageField("raw"), *arrays(folder, interleaved=True))


def ffcv(folder: Path) -> Iterable[Any]:
    """It stays in its own layout, NHWC."""
    from ffcv.fields.decoders import SimpleRGBImageDecoder
    from ffcv.transforms import RandomHorizontalFlip, RandomTranslate

    stages = [SimpleRGBImageDecoder(), RandomTranslate(4), RandomHorizontalFlip(), peers.ffcv_normalise(MEAN, STD)]
    return peers.through_ffcv(folder, stages, COUNT, BATCH)


def check(folder: Path) -> Callable[[np.ndarray], None]:
    return partial(checks.padded_crops, images=arrays(folder, interleaved=True)[0], padding=4, mean=MEAN, std=STD)


OURS = [
    Contender("imfeed", imfeed_torch, "torch"),
    Contender("imfeed from interleaved arrays", imfeed_interleaved, "torch"),
    Contender("imfeed to NumPy", imfeed_numpy),
]
FFCV = Contender("FFCV", ffcv, "ffcv", convert=convert_for_ffcv)
TORCHVISION = [
    Contender("torchvision on tensors", torchvision, "torchvision"),
    Contender("torchvision on Pillow images", torchvision_pillow, "torchvision"),
]


def run(folder: Path, rounds: int) -> None:
    contenders = [
        *OURS,
        Contender(LIMIT, casting),
        Contender("tuned torch", tuned_torch, "torch"),
        *TORCHVISION,
        Contender("tf.data", tf_data, "tensorflow"),
        Contender("MLX-data", mlx_data, "mlx"),
        Contender("Grain over NumPy", grain, "grain"),
        Contender("SPDL over NumPy", spdl, "spdl"),
        FFCV,
    ]
    rates = race(contenders, folder, rounds, shape=(BATCH, 3, 32, 32), check=check(folder), drain=8)
    compare(rates, "imfeed", "tuned torch", at_least=3)
    compare(rates, "imfeed", LIMIT, at_least=0.4)
    compare(rates, "imfeed from interleaved arrays", "tuned torch", at_least=2)
    for peer in TORCHVISION:
        compare(rates, "imfeed", peer.name, at_least=100)


def against(folder: Path, comparison: Comparison) -> None:
    for contender in OURS:
        comparison.rate(contender, folder)
