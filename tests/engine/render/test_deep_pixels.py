"""The kernels that work in floats: against the reference for every type and 1 to 20 channels, and against torch."""

import random

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T
from imfeed.data.bit_depth import DEFAULT_WHITES, BitDepth
from imfeed.data.pixels import Pixels
from imfeed.engine.chains import Chain
from imfeed.engine.plan.units import Units
from imfeed.engine.planning import planned
from imfeed.engine.render.output import Output, Target
from imfeed.engine.render.reference import numpy_renderer
from imfeed.runtime.draws import sample_keys

from support import assert_close_floats, extra, fenced, noise, run_python

FILTERS = ("bilinear", "bicubic", "nearest")


def random_values(shape, dtype, seed):
    rng = np.random.default_rng(seed)
    if dtype == "float32":
        return rng.uniform(-0.2, 1.2, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def random_transforms(rng, channels, white):
    def size():
        return rng.randint(1, 45), rng.randint(1, 70)

    def each(low, high):
        return [rng.uniform(low, high) for _ in range(rng.choice((1, channels)))]

    def warp():
        return {"interpolation": rng.choice(FILTERS), "fill": rng.choice((None, each(0, white)))}

    def border():
        return each(0, white), rng.choice(("constant", "constant", "edge", "reflect", "symmetric"))

    anywhere = [
        lambda: T.Pad([rng.choice((0, 1, 4, 19)) for _ in range(4)], *border()),
        lambda: T.RandomCrop(size(), None, True, *border()),
        lambda: T.Resize(size(), rng.choice((*FILTERS, "lanczos"))),
        lambda: T.RandomResizedCrop(size(), antialias=rng.random() < 0.7),
        T.RandomHorizontalFlip,
        T.RandomVerticalFlip,
        T.RandomRoll,
        T.RandomRotate90,
        T.RandomChannelPermutation,
        lambda: T.RandomPerspective(0.7, 0.8, **warp()),
        lambda: T.RandomRotation(180, expand=rng.random() < 0.3, **warp()),
        lambda: T.RandomAffine(40, (0.3, 0.6), (0.3, 3), (-30, 30, -50, 10), **warp()),
        lambda: T.GaussianBlur((rng.choice((1, 3, 23)), rng.choice((1, 5, 9))), (0.1, 3)),
        lambda: T.Cutout(size(), 0.8, rng.choice(("random", "random_color", each(0, white)))),
        lambda: T.GaussianNoise(0.1, 0.2, clip=False),
    ]
    on_levels = [
        lambda: T.ColorJitter(0.8, 0.8, *(1.5, 0.5) * (channels == 3)),
        lambda: T.RandomAdjustSharpness(rng.uniform(0, 3)),
        T.RandomInvert,
        T.GaussianNoise,
        *[T.RandomGrayscale, T.RandomPhotometricDistort] * (channels == 3),
    ]
    # These jump, or divide by a spread, so they come first, while both renderers still hold the same values.
    firsts = [T.RandomSolarize(white / 2), T.RandomAutocontrast(), T.IntensityWindow(each(0, white / 4), white / 2)]
    firsts += [T.Standardize(rng.random() < 0.5)]
    transforms = [rng.choice(firsts)] * (rng.random() < 0.3)
    is_normalised = any(isinstance(each, T.Standardize) for each in transforms)
    for _ in range(rng.randint(0, 4)):
        white = 1 if is_normalised or any(isinstance(each, T.IntensityWindow) for each in transforms) else white
        if rng.random() < 0.15:
            transforms.append(T.Normalize(each(-1, 2), each(0.5, 2)[:1]))
            is_normalised = True
        else:
            transform = rng.choice(anywhere + on_levels * (not is_normalised))()
            transforms.append(T.RandomApply([transform]) if rng.random() < 0.2 else transform)
    return (*transforms, rng.choice((T.CenterCrop((8, 32)), T.CenterCrop((9, 5)), T.RandomResizedCrop(16))))


@pytest.mark.parametrize("dtype", DEFAULT_WHITES)
@pytest.mark.parametrize("at_end", [False, True])
def test_fused_equals_reference_and_touches_nothing_else(dtype, at_end):
    for seed in range(200):
        rng, channels, images = random.Random(f"{dtype}{at_end}{seed}"), seed % 20 + 1, []
        order, step = rng.choice([(0, 1, 2), (0, 1, 2), (2, 0, 1), (2, 0, 1), (1, 0, 2)]), rng.choice((1, 1, 1, -1))
        for number in range(rng.randint(1, 3)):
            shape = (rng.randint(1, 40), rng.randint(1, 60) if seed % 21 else 300, channels)
            values = random_values(shape, dtype, seed + number).transpose(order)
            stored = fenced(values.nbytes, at_end).view(dtype).reshape(values.shape)
            stored[:] = values
            images.append(stored.transpose(np.argsort(order))[::step, ::step])
        white = DEFAULT_WHITES[dtype] * rng.choice((1, 1, 0.7))
        chain, keys = Chain(random_transforms(rng, channels, white)), sample_keys(seed, 0, np.arange(len(images)))
        output = Output(rng.choice(["float32", "float32", "float16", "bfloat16"]), *rng.choices((False, True), k=2))
        units = Units.of(BitDepth(dtype, white))
        ready = planned(chain, Pixels.of_images(images), keys, str, to_float=True, units=units)
        expected = numpy_renderer.render(ready.plan, images, output)
        result = fenced(expected.nbytes, at_end).view(expected.dtype).reshape(expected.shape)
        ready.renderer(output).render(0, len(images), Target(result, result.ctypes.data))
        assert_close_floats(result, expected, f"{seed}: {chain.transforms}")


def test_held_floats_get_the_operations_of_256_levels_too():
    images = random_values((4, 20, 30, 4), "float32", 0)
    for transform in (T.RandomEqualize(1), T.RandomPosterize(3, 1), T.RandomAutocontrast(1), T.TrivialAugmentWide()):
        by_reference = imfeed.augment(images.astype(np.float64), [transform], step=0)
        np.testing.assert_allclose(imfeed.augment(images, [transform], step=0), by_reference, atol=1e-5)


def test_normalize_before_a_resize_reads_the_bytes_in_one_pass_and_does_not_round():
    torch, images = extra("torch"), noise(2, 90, 120, 3)
    loader = imfeed.Loader(imfeed.from_arrays(images), 2, transforms=[T.Normalize(0.5, 0.25), T.Resize((31, 40))])
    floats = (torch.from_numpy(images).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
    expected = torch.nn.functional.interpolate(floats, (31, 40), mode="bilinear", antialias=True)
    np.testing.assert_allclose(loader.batch(0, 0).image, expected.permute(0, 2, 3, 1), atol=1e-5)
    assert "stage 2" not in loader.explain()


def test_eight_bit_images_load_no_kernel_for_floats():
    code = """
        import imfeed
        from imfeed import transforms as T
        from imfeed.runtime import native
        steps = [T.RandomResizedCrop(24), T.RandAugment(), T.Normalize(0.5, 0.5), T.Pad(2), T.Cutout(4), T.MixUp()]
        imfeed.Loader(imfeed.load("shapes", "test"), 8, transforms=steps, dtype="float16").batch(0, 0)
        print(*native._loaded)
    """
    loaded = run_python(code).split()
    assert "in_place" in loaded
    assert not [name for name in loaded if name.startswith("float_")]
