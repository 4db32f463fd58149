"""TensorFlow on two logical CPU devices."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import imfeed
from imfeed import transforms as T
from imfeed.engine.render.buffers import BufferPool
from imfeed.loader.frameworks.adapter import FrameworkAdapter

import with_keras
from common import DATA, assert_same, make, run
from manual import run_example

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


def batches_equal_numpys():
    """Batches of 7×7×7×3 lie at every alignment, and an operation on a misaligned tensor would abort."""
    for dtype, last in itertools.product(("float32", "float16", "bfloat16", "uint8"), ([], [T.CutMix()])):
        options = {"dtype": dtype, "transforms": [T.RandomCrop(7), *last], "fields": ("image", "label", "mask")}
        batches = list(make(7, to="tensorflow", **options))
        assert batches[0].image.dtype.name == dtype
        assert_same(([tf.cast(value, tf.float64) * 1 for value in batch] for batch in batches), make(7, **options))


def batches_go_to_a_device():
    for device in ("CPU:1", "/cpu:1", tf.config.list_logical_devices()[1]):
        batch = make(8, to="tensorflow", device=device).batch(0, 0)
        assert all(value.device.endswith("CPU:1") for value in batch)
        assert_same([batch], [make(8).batch(0, 0)])
    with pytest.raises(ValueError, match=r"has only.*CPU:1"):
        make(8, to="tensorflow", device="GPU:0")


def nothing_is_copied():
    for dtype in ("float32", "bfloat16"):
        steps = BufferPool(1).take((1, 16), dtype).array
        steps[:] = 1
        (tensor,) = FrameworkAdapter("tensorflow", False).each(steps, dtype)
        steps[:] = 0
        assert not np.any(tensor)


def no_buffer_is_used_again_while_tensorflow_holds_it():
    """A queue and a variable hold the memory, and Python holds no tensor."""
    queue, variable = tf.queue.FIFOQueue(60, [tf.float32]), None
    for (images,) in itertools.islice(make(50, to="tensorflow", fields="image").forever(), 60):
        variable = tf.Variable(images) if variable is None else variable
        queue.enqueue(images)
    expected = [[make(50).batch(epoch, 0).image.copy()] for epoch in range(60)]
    assert_same(([queue.dequeue()] for _ in expected), expected)
    assert_same([[variable.numpy()]], expected[:1])


def the_manual_reads_packed_records():
    images, _ = next(iter(imfeed.Loader(DATA, 3, transforms=[T.Resize(64)], dtype="uint8")))
    imfeed.pack(imfeed.from_arrays(images), "tfrecords/celeba_64x64.tfrecords")
    assert_same([run_example("tfrecords", "tf.io")["images"]], [images])


run(
    [
        batches_equal_numpys,
        batches_go_to_a_device,
        nothing_is_copied,
        no_buffer_is_used_again_while_tensorflow_holds_it,
        the_manual_reads_packed_records,
        *with_keras.CHECKS,
    ],
    "tensorflow.json",
)
