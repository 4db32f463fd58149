"""What the programs share. Each runs many checks, because importing a framework takes seconds."""

import json
import traceback
from pathlib import Path

import numpy as np

import imfeed
from imfeed import transforms as T

PIXELS = np.random.default_rng(0).integers(0, 256, (50, 8, 8, 3), dtype=np.uint8)
DATA = imfeed.from_arrays(PIXELS, np.arange(50))


def make(batch_size, count=50, **options):
    """A loader whose labels are ids."""
    options = {"transforms": [T.RandomCrop(8, padding=2)], "shuffle": True, "seed": 3, **options}
    return imfeed.Loader(DATA.take(count), batch_size, **options)


def assert_same(batches, expected):
    for batch, other in zip(batches, expected, strict=True):
        for value, wanted in zip(batch, other, strict=True):
            np.testing.assert_array_equal(np.asarray(value), np.asarray(wanted))


def run(checks, report):
    """Write each check's traceback, or None, so that each is a test of its own."""
    outcomes = {}
    for check in checks:
        try:
            outcomes[check.__name__] = check()
        except BaseException:
            outcomes[check.__name__] = traceback.format_exc()
        Path(report).write_text(json.dumps(outcomes))
