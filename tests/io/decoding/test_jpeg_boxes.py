"""The JPEG kernel gives the pixels of Pillow's whole decode, for any box."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from imfeed.runtime.kernels import jpeg_layout as layout

from image_files import encoded, scenery
from jpegs import SAMPLINGS, by_kernel, random_box, random_jpeg
from support import PROJECT, noise, real, run_python


def upright_by_pillow(data):
    with Image.open(io.BytesIO(data)) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def assert_boxes_are_exact(data, rng, count):
    whole = upright_by_pillow(data)
    image, index, _ = by_kernel(data)
    np.testing.assert_array_equal(image, whole)
    for number in range(count):
        top, left, bottom, right = box = random_box(rng, *whole.shape[:2])
        image, _, row = by_kernel(data, box, index if number else None)
        assert np.array_equal(image, whole[top:bottom, left:right]), box
        assert row[layout.STATUS] == (layout.DECODED if number else layout.DECODED_AND_INDEXED)
        assert row[[layout.TOP, layout.LEFT, layout.HEIGHT, layout.WIDTH]].tolist() == [top, left, *whole.shape[:2]]


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_generated_files_of_every_kind(sampling):
    rng = np.random.default_rng(SAMPLINGS.index(sampling))
    sizes = [
        *((side, 5 + side % 3) for side in range(1, 19)),
        *rng.integers(5, 70, (100, 2)).tolist(),
        (33, 1500),
        (700, 250),
    ]
    for height, width in sizes:
        assert_boxes_are_exact(random_jpeg(rng, sampling, height, width), rng, 8)


def test_real_files():
    paths = [*real("photos").glob("*/*"), *real("images/exif").glob("*.jp*g"), *real("images/jpeg").glob("*.jp*g")]
    rng, left = np.random.default_rng(0), set()
    for path in sorted(paths):
        if by_kernel(path.read_bytes())[0] is None:
            left.add(path.name)
        else:
            assert_boxes_are_exact(path.read_bytes(), rng, 8)
    assert len(paths) > 100
    assert not [name for name in left if not any(word in name for word in LEFT_TO_THE_LIBRARY)]


LEFT_TO_THE_LIBRARY = ("progressi", "cmyk", "rgb", "truncated", "410", "411", "221212", "121121")


def test_what_is_not_plain_is_left_to_the_library():
    pixels, rng = noise(24, 24, 3), np.random.default_rng(0)
    plain = encoded(pixels, "JPEG", restart_marker_blocks=1)
    steps = plain.index(b"\xff\xdb") + 5
    files = [
        encoded(pixels, "JPEG", progressive=True),
        encoded(pixels, "JPEG", keep_rgb=True),
        encoded(Image.fromarray(pixels).convert("CMYK"), "JPEG"),
        encoded(pixels),
        random_jpeg(rng, "420", 9, 4),
        plain[:-2],
        plain[:-2] + b"\0" + plain[-2:],
        plain.replace(b"\xff\xd1", b"\xff\xd2"),
        plain[:steps] + b"\xff" * 64 + plain[steps + 64 :],  # the inverse DCT overflows
        b"",
    ]
    assert by_kernel(plain + b"a video, say")[0] is not None
    assert [by_kernel(data)[0] for data in files] == [None] * len(files)
    assert (
        by_kernel(plain, channels=1)[0] is by_kernel(plain, channels=4)[0] is by_kernel(plain, (0, 0, 25, 9))[0] is None
    )


def test_an_index_serves_only_the_bytes_that_it_was_made_from():
    first, second = (encoded(noise(40, 700, 3, seed=seed), "JPEG") for seed in range(2))
    index = by_kernel(first)[1]
    spoiled = index.copy()
    spoiled[-3] ^= 1
    for data, given in ((second, index), (first, spoiled)):
        image, _, row = by_kernel(data, (30, 600, 40, 700), given)
        assert row[layout.STATUS] == layout.DECODED_AND_INDEXED
        np.testing.assert_array_equal(image, upright_by_pillow(data)[30:, 600:])


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_a_reduced_pixel_is_the_mean_of_those_that_it_stands_for(subsampling, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(scenery(1, 203)[0, :157], "JPEG", quality=95, subsampling=subsampling, exif=exif)
    whole = upright_by_pillow(data)
    for factor in (2, 4, 8):
        image, _, row = by_kernel(data, (21, 34, 130, 141), reduction=factor)
        (top, left), (height, width) = row[[layout.TOP, layout.LEFT]], image.shape[:2]
        assert (0 <= 21 - top < factor, 0 <= left + factor * width - 141 < factor) == (True, True)
        covered = whole[top : top + factor * height, left : left + factor * width]
        errors = np.abs(covered.reshape(height, factor, width, factor, 3).mean(axis=(1, 3)) - image)
        assert (errors.mean() < 0.6, errors.max() < 4) == (True, True)


@pytest.mark.parametrize("processor", ["", "generic"])
def test_damaged_files_and_indexes_between_unreadable_pages(processor):
    """`generic` compiles the portable path, for a processor without AVX2."""
    code = f"""
        import sys
        sys.path.insert(0, {str(PROJECT)!r})
        from fuzz import jpeg_kernel
        from imfeed.runtime import native
        native.KERNELS = ("jpeg_decoder",)
        jpeg_kernel.main()
    """
    counts = eval(run_python(code, "--runs", 4000, NUMBA_CPU_NAME=processor).splitlines()[-1])
    assert min(counts.values()) > 500
    assert len(counts) == 3
