"""The kernel for masks and depth maps against the NumPy reference, between unreadable pages."""

import random

import numpy as np
import pytest

from imfeed.data.pixels import Pixels
from imfeed.data.spatial.batch_targets import Targets
from imfeed.engine.chains import Chain
from imfeed.engine.plan.geometry import Geometry
from imfeed.engine.planning import ImageForm, planned
from imfeed.engine.render.cpu.remapping import MapRenderer
from imfeed.engine.render.output import Target, cut_up
from imfeed.engine.render.reference.numpy_remap import remapped
from imfeed.runtime.draws import sample_keys

from painted import random_moves
from support import fenced


def fenced_array(shape, dtype, at_end):
    return fenced(int(np.prod(shape)) * np.dtype(dtype).itemsize, at_end).view(dtype).reshape(shape)


@pytest.mark.parametrize(
    ("stored", "dtype", "fill"),
    [
        ("uint8", "int64", 255),
        ("uint16", "int64", -100),
        ("int32", "int64", 70000),
        ("uint16", "float32", 0),
        ("float32", "float32", 0),
        ("uint8", "uint8", 0),
    ],
)
def test_the_kernel_equals_the_reference(stored, dtype, fill):
    for seed in range(50):
        rng, maps = random.Random(f"{stored}{dtype}{seed}"), []
        for _ in range(3):
            values = fenced_array((rng.choice((1, 2, 17, 60)), rng.choice((1, 3, 40)), 1), stored, rng.random() < 0.5)
            values[:] = (
                np.random.default_rng(seed).integers(0, 2**24, values.shape) / 4 * (-1 if "32" in stored else 1) % 60000
            )
            maps.append(rng.choice((values, values[::-1, ::-1], values.swapaxes(0, 1))))
        pixels = Pixels.of_images(maps)
        sizes = pixels.size_rows()
        geometry = Geometry(Targets({}, {}, {}, {}, sizes, np.ones((3, 2)), {}))
        chain = Chain(tuple(random_moves(rng, rng.choice(("nearest", "bilinear")), repeating=True)))
        planned(chain, ImageForm.of_sizes(sizes, 3), sample_keys(seed, 0, np.arange(3)), str, geometry=geometry)
        flat = fenced_array(geometry.sizes.prod(axis=1).sum(), dtype, rng.random() < 0.5)
        MapRenderer(geometry, pixels, fill, dtype).render(Target(flat, flat.ctypes.data), streams=seed % 2 == 0)
        for index, result in enumerate(cut_up(flat, geometry.sizes.tolist())):
            np.testing.assert_array_equal(
                result, remapped(geometry.moves, index, maps[index][..., 0], fill), str(chain)
            )
