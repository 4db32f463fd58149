"""Checks of the Keras adapter, for whichever back end is set."""

import keras
import numpy as np
import pytest

import imfeed

from common import DATA, make
from manual import run_example


def keras_fits_on_the_loaders_epochs():
    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(50)])
    model.compile(keras.optimizers.SGD(0.1), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    start = model.get_weights()
    for epoch, step in np.ndindex(2, 5):
        model.train_on_batch(*make(10).batch(4 + epoch, step))
    expected = model.get_weights()[0]
    for shuffle in (False, True):
        model.set_weights(start)
        loader, valid = make(10), imfeed.for_keras(make(10, shuffle=False))
        loader.set_epoch(4)
        model.fit(imfeed.for_keras(loader), validation_data=valid, epochs=2, shuffle=shuffle, verbose=0)
        assert loader.state_dict()["epoch"] == 6
        assert np.allclose(model.get_weights()[0], expected, atol=1e-5) != shuffle
    loader = make(10, count=30)
    run_example("trainers", "for_keras(", imfeed=imfeed, model=model, train_loader=loader, valid_loader=make(10))
    assert loader.state_dict()["epoch"] == 10


def keras_counts_each_sample_once():
    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(1)])
    model.compile(loss="mse", weighted_metrics=["mae"])
    expected = model.predict(imfeed.for_keras(imfeed.Loader(DATA, 16, fields="image")), verbose=0)
    np.testing.assert_allclose(expected, keras.ops.convert_to_numpy(model(DATA.arrays()[0] / 255)), atol=1e-5)
    padded = imfeed.for_keras(imfeed.Loader(DATA, 16, pad_last=True, fields=("image", "label", "mask")))
    error = model.evaluate(padded, verbose=0, return_dict=True)["mae"]
    np.testing.assert_allclose(error, np.abs(expected.ravel() - DATA.labels).mean(), rtol=1e-5)
    with pytest.raises(ValueError, match="sample weights"):
        imfeed.for_keras(make(10, fields=("image", "label", "id")))
    resumed = make(10)
    resumed.load_state_dict(resumed.state_dict() | {"delivered": 20})
    with pytest.warns(UserWarning, match="20 samples"):
        imfeed.for_keras(resumed).on_epoch_begin()
    # As with steps_per_epoch, where a step is read ahead during validation.
    loader = make(10)
    steps = imfeed.for_keras(loader)
    for step, before in enumerate([steps.on_epoch_begin, None, steps.on_epoch_end, steps.on_epoch_begin, None]):
        if before:
            before()
        assert len(steps[step][0]) == 10
    steps.on_epoch_end()
    assert loader.state_dict()["epoch"] == 1


def keras_takes_buckets_or_refuses_them():
    data = imfeed.from_sequence([np.ones(size, np.uint8) for size in [(4, 8, 3)] * 6 + [(8, 4, 3)] * 2])
    loader = imfeed.Loader(data, 2, buckets=[(2, 4), (4, 2)], transforms=imfeed.transforms.ToBucket(), fields="image")
    if keras.backend.backend() == "tensorflow":
        with pytest.raises(ValueError, match="KERAS_BACKEND"):
            imfeed.for_keras(loader)
    else:
        model = keras.Sequential([keras.Input((None, None, 3)), keras.layers.GlobalAveragePooling2D()])
        np.testing.assert_allclose(model.predict(imfeed.for_keras(loader), verbose=0), np.full((8, 3), 1 / 255), 1e-5)


CHECKS = [keras_fits_on_the_loaders_epochs, keras_counts_each_sample_once, keras_takes_buckets_or_refuses_them]
