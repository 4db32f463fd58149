"""The kernels against the NumPy reference, and against applying the transforms one at a time."""

import mmap
import random

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T
from imfeed.data.pixels import Pixels
from imfeed.engine.plan.builder import PlanBuilder, SampleError
from imfeed.engine.plan.stages import normalises, sides_of
from imfeed.engine.plan.units import EIGHT_BIT, HELD_FLOATS
from imfeed.engine.render.cpu.fused import FusedRenderer, kernels_of
from imfeed.engine.render.output import Output, Target
from imfeed.engine.render.reference import numpy_renderer
from imfeed.engine.transform import plan_transforms
from imfeed.runtime import native
from imfeed.runtime.draws import Draws, sample_keys
from imfeed.runtime.work_queue import WorkQueue

from support import assert_close_floats, fenced, noise, run_python

MODES = ("constant", "constant", "edge", "reflect", "symmetric")
FILTERS = ("bilinear", "bicubic", "nearest", "lanczos")


def random_in_place(rng, fill, normalised):
    """A transform that works on whole images."""
    warp = {"interpolation": rng.choice(FILTERS[:3]), "fill": rng.choice((None, fill))}
    paint, p = rng.choice((fill, "random", "random_color")), rng.choice((0.5, 1))
    anywhere = [
        lambda: T.RandomRotation(180, center=rng.choice((None, (3, 5.5))), **warp),
        lambda: T.RandomAffine(40, (0.3, 0.6), (0.3, 3), (-30, 30, -50, 10), **warp),
        lambda: T.GaussianBlur((rng.choice((1, 3, 23)), rng.choice((1, 5, 9))), (0.1, 3)),
        lambda: T.RandomGrayscale(p),
        lambda: T.RandomPerspective(rng.choice((0.3, 1)), p, **warp),
        T.RandomChannelPermutation,
        lambda: T.RandomErasing(p, value=paint, count=rng.choice((1, (1, 3)))),
        lambda: T.Cutout((rng.randint(1, 30), rng.randint(1, 30)), p, paint),
    ]
    on_levels = [
        lambda: T.ColorJitter(*(rng.choice((None, most)) for most in (0.8, 0.8, 1.5, 0.5))),
        lambda: T.RandomSolarize(rng.choice((0, 1, 99.5, 128, 255)), p),
        lambda: T.RandomPosterize(rng.randint(0, 8), p),
        lambda: T.RandomEqualize(p),
        lambda: T.RandomAutocontrast(p),
        lambda: T.RandomInvert(p),
        lambda: T.RandomPhotometricDistort(p=p),
        lambda: T.RandomAdjustSharpness(rng.uniform(0, 3), p),
        lambda: T.RandAugment(rng.randint(0, 3), rng.randint(0, 30), **warp),
        lambda: T.TrivialAugmentWide(**warp),
        lambda: T.TimmAugment(rng.choice(("rand-p1-mstd3", "rand-inc1-n4", "3a", "v0", "augmix-w2")), fill=fill),
        lambda: T.TimmAugment("rand-p1-tweights", **warp),
        lambda: T.AutoAugment(rng.choice(("imagenet", "cifar10", "svhn")), **warp),
    ]
    return rng.choice(anywhere + on_levels * (not normalised))()


def random_container(rng, channels, normalised):
    """Its ways may end on different sizes."""
    members = []
    while len(members) < 2 or rng.random() < 0.3:
        if not isinstance(member := random_transform(rng, channels, normalised), T.Normalize | T.Grayscale):
            members.append(member)
    members += [T.RandomRotation(90, "bilinear", expand=True)] * (rng.random() < 0.2)
    if rng.random() < 0.4:
        kind, fill = rng.choice(FILTERS), rng.choice((0, 7))
        scales = T.RandomResize(3, 9, kind), T.RandomShortestSize((5, 20), 40, kind), T.ScaleJitter(30, (0.1, 2), kind)
        members.append(rng.choice((*scales, T.RandomZoomOut(fill, (1, 2)), T.RandomRotate90(), T.RandomRotate90(0.5))))
    return rng.choice((T.Compose, T.RandomApply, T.RandomApply, T.RandomChoice, T.RandomChoice))(members)


def random_transform(rng, channels, normalised):
    def size():
        return rng.randint(1, 45), rng.randint(1, 70)

    def padding():
        return [rng.choice((0, 1, 4, 19)) for _ in range(4)]

    def parameters(low, high):
        return [rng.uniform(low, high) for _ in range(rng.choice((1, channels)))]

    fill = rng.choice((0, 0, 7, [rng.randrange(256) for _ in range(channels)]))
    if rng.random() < 0.1:
        return random_container(rng, channels, normalised)
    if rng.random() < 0.4:
        return random_in_place(rng, fill, normalised)
    return rng.choice(
        [
            lambda: T.Pad(padding(), fill, rng.choice(MODES)),
            lambda: T.RandomCrop(size(), padding(), True, fill, rng.choice(MODES)),
            lambda: T.RandomCrop(size(), None, True, fill),
            lambda: T.Compose([T.Pad(3, None), T.Pad([rng.randint(-3, 3) for _ in range(4)], fill, rng.choice(MODES))]),
            lambda: T.RandomCrop(size(), rng.choice((None, padding())), "end", fill, rng.choice(MODES)),
            lambda: T.Letterbox(size(), fill, rng.choice(("center", "end")), rng.choice(FILTERS)),
            lambda: T.CenterCrop(size()),
            lambda: T.RandomHorizontalFlip(),
            lambda: T.RandomVerticalFlip(),
            lambda: T.Normalize(parameters(0, 1), parameters(0.2, 1)[:1]),
            lambda: T.Resize(rng.choice((size(), rng.randint(4, 30))), rng.choice(FILTERS)),
            lambda: T.RandomResizedCrop(size(), interpolation=rng.choice((*FILTERS, "random"))),
            lambda: T.RandomRoll(),
            lambda: T.Crop(0, 0, 1, 1) if rng.random() < 0.1 else T.RandomRoll(),
            lambda: T.Grayscale(rng.choice((1, 3))),
        ]
    )()


def random_case(seed):
    """Images in some order in memory, of one size or several, with transforms that end on one size."""
    rng = random.Random(seed)
    channels, count, varied = rng.choice((1, 3, 4)), rng.randint(1, 5), rng.random() < 0.3
    size = (rng.randint(1, 50), rng.randint(1, 90)) if seed % 25 else (150, 170)
    order = rng.choice([(0, 1, 2), (0, 1, 2), (2, 0, 1), (2, 0, 1), (1, 0, 2)])
    step = rng.choice((1, 1, 1, -1))
    images = []
    for index in range(count):
        height, width = (rng.randint(1, 50), rng.randint(1, 60)) if varied else size
        stored = noise(height, width, channels, seed=seed + index).transpose(order).copy()
        images.append(stored.transpose(np.argsort(order))[::step, ::step])
    transforms = []
    for _ in range(rng.randint(0, 5)):
        transforms.append(random_transform(rng, channels, any(isinstance(each, T.Normalize) for each in transforms)))
        channels = getattr(transforms[-1], "num_output_channels", channels)
    if varied or any(hasattr(each, "transforms") for each in transforms):
        transforms.append(rng.choice((T.CenterCrop((9, 33)), T.RandomResizedCrop(20))))
    return rng, images, tuple(transforms)


def units_of(pixels):
    return EIGHT_BIT if pixels.dtype == np.uint8 else HELD_FLOATS


def planned(transforms, pixels, keys, to_float):
    builder = PlanBuilder(*sides_of(pixels.layouts), pixels.channels, units=units_of(pixels))
    return plan_transforms(transforms, builder, keys).finish(to_float=to_float)


def fused(plan, pixels, output, shape):
    target = Target.empty(shape, output.dtype)
    renderer, cut = FusedRenderer(plan, pixels, output), len(pixels) // 2
    renderer.render(cut, len(pixels) - cut, target, cut)
    if cut:
        renderer.render(0, cut, target)
    return target.array


def assert_renders_alike(result, expected, plan, case):
    """Bit for bit, unless floats are filtered, where the order of the additions shows."""
    if {"float_resample", "float_in_place"}.isdisjoint(kernels_of(plan, "uint8")):
        np.testing.assert_array_equal(result, expected, case)
    else:
        assert_close_floats(result, expected, case)


@pytest.mark.parametrize("chunk", range(8))
def test_fused_equals_reference(chunk):
    for seed in range(chunk * 100, (chunk + 1) * 100):
        rng, images, transforms = random_case(seed)
        floats = any(isinstance(transform, T.Normalize) for transform in transforms)
        output = Output(rng.choice(["float32", "float16", "bfloat16"] + ["uint8"] * (not floats)), rng.random() < 0.5)
        pixels = Pixels.of_images(images)
        plan = planned(transforms, pixels, sample_keys(seed, 0, np.arange(len(images))), output.dtype != "uint8")
        expected = numpy_renderer.render(plan, images, output)
        assert_renders_alike(fused(plan, pixels, output, expected.shape), expected, plan, f"{seed}: {transforms}")


def taken(transforms, draws, wanted=True):
    """The transforms that one sample gets from a list and its containers, each with the draws that it has there."""
    for transform in transforms:
        own = draws.of_next(type(transform).__name__)
        members = getattr(transform, "transforms", ())
        chosen = range(len(members))
        if isinstance(transform, T.RandomChoice):
            chosen = [int(own.uniform(0)[0] * len(members))]
        elif isinstance(transform, T.RandomApply) and not own.chance(0, transform.p)[0]:
            chosen = []
        for number, member in enumerate(members):
            yield from taken([member], draws, wanted and number in chosen)
        if wanted and not members:
            yield transform, own


def one_at_a_time(transforms, image, key):
    """Each transform on the finished result of the one before."""
    for transform, draws in taken(transforms, Draws(key, "", 0)):
        builder = PlanBuilder(*image.shape, units=units_of(image))
        builder.name = repr(transform)
        transform._plan(builder, draws)
        plan = builder.finish(to_float=False)
        image = numpy_renderer.render(
            plan, [image], Output("float32" if normalises(plan) else image.dtype.name, False)
        )[0]
    return image / np.float32(255) if image.dtype == np.uint8 else image


@pytest.mark.parametrize("chunk", range(4))
def test_a_list_means_its_members_one_after_another(chunk):
    for seed in range(5000 + chunk * 100, 5000 + (chunk + 1) * 100):
        _, images, transforms = random_case(seed)
        keys, pixels = sample_keys(seed, 0, np.arange(len(images))), Pixels.of_images(images)
        expected = np.stack([one_at_a_time(transforms, image, keys[[i]]) for i, image in enumerate(images)])
        result = fused(planned(transforms, pixels, keys, True), pixels, Output("float32", False), expected.shape)
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4, err_msg=f"{seed}: {transforms}")


@pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")
@pytest.mark.parametrize("at_end", [False, True])
def test_kernels_touch_nothing_outside_their_images(at_end):
    for seed in range(9000, 9300):
        rng, images, transforms = random_case(seed)
        order = rng.choice([(0, 1, 2), (2, 0, 1)])
        image = fenced(images[0].size, at_end).reshape(images[0].transpose(order).shape).transpose(np.argsort(order))
        image[:] = images[0]
        pixels, output = Pixels.of_images([image]), Output("float32", rng.random() < 0.5)
        plan = planned(transforms, pixels, sample_keys(seed, 0, np.arange(1)), True)
        expected = numpy_renderer.render(plan, [image], output)
        result = fenced(expected.nbytes, at_end).view(np.float32).reshape(expected.shape)
        FusedRenderer(plan, pixels, output).render(0, 1, Target(result, result.ctypes.data))
        assert_renders_alike(result, expected, plan, f"{seed}: {transforms}")


@pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("size", [(1, 16), (2, 16), (3, 16), (28, 28), (5, 8), (7, 9), (150, 160)])
def test_writing_past_the_cache_gives_the_same_pixels(size, channels, planar):
    """The sizes leave every remainder of a pattern, fill cache lines or not, and need one band or several."""
    images = noise(35, size[0] + 1, size[1] + 3, channels)
    normalize = T.Normalize([0.1, 0.2, 0.3, 0.4][:channels], [0.9, 0.8, 0.7, 0.6][:channels])
    for geometry in (T.RandomCrop(size, padding=2), T.Resize(size)):
        pixels, output = Pixels.of_batch(images), Output("float32", planar, streams=True)
        plan = planned((geometry, T.RandomHorizontalFlip(), normalize), pixels, sample_keys(0, 0, np.arange(35)), True)
        expected = numpy_renderer.render(plan, list(images), output)
        result = fenced(expected.nbytes, at_end=True).view(np.float32).reshape(expected.shape)
        FusedRenderer(plan, pixels, output).render(0, 35, Target(result, result.ctypes.data))
        np.testing.assert_array_equal(result, expected)


def through_the_queue(plan, pixels, output, result):
    """The name of the kernel that a loader would run, after running it."""
    call = FusedRenderer(plan, pixels, output).as_one_call()
    WorkQueue(0).submit(call, 0, len(pixels), result.ctypes.data, None)()
    return next(name for name in ("crop", "gather") if native.kernel(name) is call.kernel)


@pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")
@pytest.mark.parametrize("at_end", [False, True])
def test_crops_of_planes_equal_the_reference_and_touch_nothing_else(at_end):
    for seed in range(300):
        rng = random.Random(seed)
        count, channels, height, width = rng.choice((1, 1, 40)), rng.choice((1, 3, 4)), *rng.choices(range(1, 45), k=2)
        stored = fenced(count * channels * height * width, at_end).reshape(count, channels, height, width)
        stored[:] = noise(*stored.shape, seed=seed)
        images = stored[:, :: rng.choice((1, 1, -1))].transpose(0, 2, 3, 1)
        size, fill = (rng.randint(1, 40), rng.randint(8, 70)), [rng.randrange(256) for _ in range(channels)]
        transforms = [
            T.RandomCrop(size, padding=rng.choice((1, 4, 50)), pad_if_needed=True, fill=fill),
            *rng.sample(
                [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.RandomHorizontalFlip()], rng.randint(0, 3)
            ),
            T.Normalize([0.1, 0.2, 0.3, 0.4][:channels], [0.9, 0.8, 0.7, 0.6][:channels]),
        ]
        rng.shuffle(transforms)
        inner = [T.RandomCrop((rng.randint(1, height), rng.randint(1, width)))] * (seed % 3 == 0)
        pixels, output = Pixels.of_batch(images), Output("float32", planar=True)
        plan = planned((*inner, *transforms), pixels, sample_keys(seed, 0, np.arange(count)), True)
        expected = numpy_renderer.render(plan, list(images), output)
        result = fenced(expected.nbytes, at_end).view(np.float32).reshape(expected.shape)
        assert through_the_queue(plan, pixels, output, result) == "crop"
        np.testing.assert_array_equal(result, expected, f"{seed}: {plan[0].names}")


@pytest.mark.parametrize(
    ("images", "size", "planar"),
    [
        (noise(2, 20, 20, 3), 16, True),
        (noise(2, 3, 20, 20).transpose(0, 2, 3, 1), 16, False),
        (noise(2, 20, 30, 1)[:, :, :20], 16, True),
        (noise(2, 20, 20, 1), 7, True),
        (noise(2, 20, 130, 1), (9, 129), True),
        (noise(2, 129, 128, 1), 16, True),
    ],
    ids=["interleaved", "to interleaved", "gaps", "narrow", "wide", "large"],
)
def test_other_crops_are_left_to_gather(images, size, planar):
    pixels, output = Pixels.of_batch(images), Output("float32", planar)
    plan = planned((T.RandomCrop(size, padding=2),), pixels, sample_keys(0, 0, np.arange(2)), True)
    expected = numpy_renderer.render(plan, list(images), output)
    result = np.empty(expected.shape, np.float32)
    assert through_the_queue(plan, pixels, output, result) == "gather"
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("channels", [1, 3], ids=["crop", "gather"])
def test_a_kernels_complaint_comes_back_from_the_queue(channels):
    larger, pixels = (Pixels.of_batch(noise(1, side, side, channels)) for side in (40, 9))
    plan = planned((T.RandomCrop(8, padding=1),), larger, np.zeros(1, np.uint64), True)
    with pytest.raises(RuntimeError, match="outside its image"):
        through_the_queue(plan, pixels, Output("float32", True), np.empty((channels, 8, 8), np.float32))


@pytest.mark.parametrize("threads", [0, 1, 2, 5])
def test_any_number_of_threads_render_every_part_of_large_batches(threads):
    images = noise(2500, 3, 32, 32)
    for batch_size in (250, 1100):  # in the cache, and past it
        loader = imfeed.Loader(
            imfeed.from_arrays(images), batch_size, transforms=[T.Pad(2)], layout="NCHW", threads=threads
        )
        result = np.concatenate([batch.image for batch in loader])
        np.testing.assert_array_equal(np.rint(result * 255), np.pad(images, [(0, 0), (0, 0), (2, 2), (2, 2)]))


@pytest.mark.parametrize("transform", [T.CenterCrop(8), T.Resize((4, 4))])
def test_a_plan_for_larger_images_is_refused_not_run(transform):
    plan = planned((transform,), Pixels.of_batch(noise(1, 40, 40, 3)), np.zeros(1, np.uint64), False)
    with pytest.raises(RuntimeError, match="outside its image"):
        fused(plan, Pixels.of_batch(noise(1, 9, 9, 3)), Output("uint8", False), (1, 8, 8, 3))


def test_rows_wider_than_the_tile():
    images = noise(3, 2, 9000, 3)
    loader = imfeed.Loader(imfeed.from_arrays(images), 3, transforms=[T.RandomHorizontalFlip(1)], dtype="uint8")
    np.testing.assert_array_equal(next(iter(loader)).image, images[:, :, ::-1])


def test_common_recipes_take_one_pass():
    pixels, keys, normalize = Pixels.of_batch(noise(2, 40, 50, 3)), np.zeros(2, np.uint64), T.Normalize(0.5, 0.5)
    for transforms in (
        (T.RandomCrop(32, padding=4, padding_mode="reflect"), T.RandomHorizontalFlip(), normalize),
        (normalize, T.RandomVerticalFlip(), T.Pad(2), T.RandomCrop(32, padding=4), T.CenterCrop(20)),
        (T.RandomHorizontalFlip(), T.RandomResizedCrop(24), T.RandomVerticalFlip(), normalize),
        (T.Crop(1, 2, 30, 30), T.Resize(20), T.CenterCrop(16), normalize),
        (T.RandomRoll(), T.RandomHorizontalFlip(), normalize),
        (T.RandomCrop(32, padding=4), T.Cutout(8), normalize, T.RandomErasing(value="random")),
        (T.RandomChoice([T.RandomCrop(20), T.CenterCrop(20)]), T.RandomApply([T.RandomVerticalFlip()]), normalize),
    ):
        assert len(planned(transforms, pixels, keys, True)) == 1, transforms


def test_a_transform_that_does_not_suit_names_the_sample():
    pixels = Pixels.of_images([noise(9, 9, 1), noise(9, 3, 1)])
    with pytest.raises(SampleError, match="9×3") as caught:
        planned((T.RandomCrop(5),), pixels, np.zeros(2, np.uint64), False)
    assert caught.value.index == 1


def test_a_plain_processor_gives_the_same_bits():
    """Without vector or half-precision instructions, over the whole range of float16."""
    code = """
        import numpy as np, imfeed
        from imfeed import transforms as T
        imfeed.loader.batches.check_fits_float16 = lambda magnitude: None  # so that the kernel meets overflows
        images = np.arange(256, dtype=np.uint8).reshape(1, 8, 32)
        for std in (1e-7, 1e-5, 0.3, 7):
            transforms = [T.RandomHorizontalFlip(1), T.Normalize(0.4, std), *[T.Normalize(0, 8)] * (std > 1) * 4]
            exact, half = (
                imfeed.Loader(imfeed.from_arrays(images), transforms=transforms, dtype=dtype).batch(0, 0).image
                for dtype in ("float32", "float16")
            )
            with np.errstate(over="ignore"):
                assert (exact.astype(np.float16) == half).all(), std
            print(exact.tobytes().hex())
    """
    assert run_python(code, NUMBA_CPU_NAME="generic") == run_python(code)
