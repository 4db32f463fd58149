"""The peers on photos."""

import math
import os
import random
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers, torch_loader
from benchmarks.harness import CORES
from benchmarks.workloads.photos.files import AREA, BATCH, BIAS, COUNT, MEAN, RATIO, SCALE, SIDE, STD, labelled_files


def torchvision(folder: Path, workers: int | None = None) -> Iterable[Any]:
    from torchvision.io import decode_image

    return _through_torch(folder, partial(decode_image, mode="RGB"), workers)


def torchcodec(folder: Path) -> Iterable[Any]:
    from torchcodec.decoders import decode_jpeg

    return _through_torch(folder, decode_jpeg, None)


def _through_torch(folder: Path, decode: Callable[[str], Any], workers: int | None) -> Iterable[Any]:
    from torchvision.transforms import v2

    files, crop, flip = labelled_files(folder), v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()

    def sample(index: int) -> tuple[Any, int]:
        path, label = files[index]
        return flip(crop(decode(path))), label

    return torch_loader.normalised(torch_loader.collated(sample, len(files), BATCH, workers), SCALE, BIAS)


def tf_data(folder: Path, antialias: bool) -> Iterable[Any]:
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
        image = tf.image.random_flip_left_right(tf.image.resize(crop, (SIDE, SIDE), antialias=antialias))
        return tf.reshape(tf.reshape(image, (SIDE, -1)) * scale + bias, (SIDE, SIDE, 3)), label

    scale, bias = np.tile(SCALE, SIDE), np.tile(BIAS, SIDE)
    paths, labels = map(list, zip(*labelled_files(folder), strict=True))
    files = tf.data.Dataset.from_tensor_slices((paths, labels)).shuffle(COUNT).repeat()
    return files.map(sample, CORES, deterministic=False).batch(BATCH).prefetch(2)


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
        for batch in batched.key_transform("image", normalise).prefetch(4, CORES):
            yield batch["image"], batch["label"]


def dali(folder: Path, antialias: bool) -> Iterable[Any]:
    """On the CPU. It decodes only the crop, and its batches are lent, not copied out."""
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=BATCH, num_threads=CORES, device_id=None, seed=0)
    def batches() -> Any:
        contents, labels = fn.readers.file(file_root=str(folder / "photos"), shuffle_after_epoch=True)
        crops = fn.decoders.image_random_crop(contents, device="cpu", random_area=AREA, random_aspect_ratio=RATIO)
        images = fn.resize(crops, size=(SIDE, SIDE), antialias=antialias)
        mean, std = ([255 * value for value in values] for values in (MEAN, STD))
        return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=mean, std=std), labels

    pipeline = batches()
    pipeline.build()
    while True:
        images, labels = pipeline.run()
        yield peers.Lent(images), labels


def random_crop(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    for _ in range(10):
        area, ratio = height * width * random.uniform(*AREA), math.exp(random.uniform(*map(math.log, RATIO)))
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if rows <= height and columns <= width:
            break
    else:
        rows, columns = min(height, round(width / RATIO[0])), min(width, round(height * RATIO[1]))
    top, left = random.randint(0, height - rows), random.randint(0, width - columns)
    return image[top : top + rows, left : left + columns]


def opencv_steps(folder: Path, antialias: bool) -> peers.Step:
    """simplejpeg decodes, which is faster than OpenCV and than SPDL's FFmpeg. To antialias, OpenCV averages areas."""
    import cv2
    import simplejpeg

    cv2.setNumThreads(0)
    files, order = labelled_files(folder), peers.shuffled(COUNT, BATCH)
    scale, bias = (np.tile(values, (SIDE, 1)) for values in (SCALE, BIAS))

    def make(step: int) -> tuple[np.ndarray, np.ndarray]:
        paths, labels = zip(*(files[index] for index in order(step)), strict=True)
        batch = np.empty((BATCH, SIDE, SIDE, 3), np.float32)
        for path, floats in zip(paths, batch, strict=True):
            crop = random_crop(simplejpeg.decode_jpeg(Path(path).read_bytes()))
            shrinks = antialias and max(crop.shape) > SIDE
            image = cv2.resize(crop, (SIDE, SIDE), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
            floats[...] = cv2.flip(image, 1) if random.random() < 0.5 else image
            floats *= scale
            floats += bias
        return batch, np.array(labels)

    return make


def grain(folder: Path, antialias: bool) -> Iterable[Any]:
    return peers.through_grain(opencv_steps(folder, antialias))


def spdl(folder: Path, antialias: bool) -> Iterable[Any]:
    return peers.through_spdl(opencv_steps(folder, antialias), threads=CORES)


def convert_for_ffcv(folder: Path) -> None:
    """With the files' own bytes, where FFCV's field would compress the pixels again."""
    import simplejpeg
    from ffcv.fields.rgb_image import IMAGE_MODES, RGBImageField

    class KeptJpeg(RGBImageField):
        def encode(self, destination: Any, path: str, malloc: Any) -> None:
            content = np.fromfile(path, np.uint8)
            destination["mode"] = IMAGE_MODES["jpg"]
            destination["height"], destination["width"] = simplejpeg.decode_jpeg_header(content)[:2]
            destination["data_ptr"], storage = malloc(len(content))
            storage[:] = content

    peers.write_for_ffcv(folder, KeptJpeg(), *zip(*labelled_files(folder), strict=True))


def ffcv(folder: Path) -> Iterable[Any]:
    """It always averages areas, and decodes with the fast, less exact DCT. It stays in its own layout, NHWC."""
    from ffcv.fields import RGBImageField
    from ffcv.fields.decoders import RandomResizedCropRGBImageDecoder
    from ffcv.transforms import RandomHorizontalFlip

    stages = [RandomResizedCropRGBImageDecoder((SIDE, SIDE)), RandomHorizontalFlip(), peers.ffcv_normalise(MEAN, STD)]
    return peers.through_ffcv(folder, stages, COUNT, BATCH, custom_fields={"image": RGBImageField})
