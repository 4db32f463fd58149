from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import imfeed
from imfeed import transforms as T
from imfeed.fields import Tags, Value
from imfeed.loader.drawing import batch_image

from support import extra, noise, run_python

IMAGES = noise(4, 32, 32, 3)
DATA = imfeed.from_arrays(IMAGES, [0, 1, 2, -1], classes=["ant", "bee", "cat"])
IMAGENET = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@pytest.fixture
def captions(monkeypatch):
    """Shows a loader, and gives the caption of each sample."""
    drawn, draw = [], batch_image.draw_grid
    monkeypatch.setattr(batch_image, "draw_grid", lambda *parts: drawn.append(parts[2]) or draw(*parts))
    return lambda loader, *place: loader.show(*place) and [tile.caption for tile in drawn.pop()]


def assert_shows(sheet, images):
    """The last row of the sheet holds these 32×32 images from left to right, three times as large."""
    pixels = np.asarray(sheet)
    is_drawn = (pixels != pixels[0, 0]).any(axis=2)
    bottom = np.flatnonzero(is_drawn.any(axis=1))[-1] + 1
    row = pixels[bottom - 96 : bottom, is_drawn[bottom - 96 : bottom].any(axis=0)]
    np.testing.assert_array_equal(row, np.broadcast_to(np.hstack(list(images)).repeat(3, 0).repeat(3, 1), row.shape))


@pytest.mark.parametrize(
    "options",
    [
        {"transforms": [], "dtype": "uint8"},
        {"transforms": []},
        {"transforms": [IMAGENET, T.Normalize(3, 40, scale=255)]},
        {"transforms": [T.Map(lambda image, _: image), T.Compose([IMAGENET])]},
        {"dtype": "float16", "layout": "NCHW"},
        {"fields": {"pixel_values": "image", 0: "label"}},
        {"fields": ("id",)},
        {"to": "torch", "dtype": "bfloat16", "layout": "channels_last", "device": "cpu", "pin_memory": True},
        {"to": "jax"},
        {"to": "tensorflow"},
    ],
    ids=repr,
)
def test_the_pixels_are_the_batchs_with_normalize_undone(options):
    extra(options.get("to", "numpy"))
    assert_shows(imfeed.Loader(DATA, 4, **{"transforms": [IMAGENET]} | options).show(), IMAGES)


def test_each_view_has_its_own_normalize_undone():
    views = T.Views([IMAGENET], [T.Normalize(0.5, 0.1), T.RandomHorizontalFlip(p=1)])
    expected = [IMAGES[0], IMAGES[0, :, ::-1], IMAGES[1], IMAGES[1, :, ::-1]]
    assert_shows(imfeed.Loader(DATA, 2, transforms=[views]).show(), expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_normalize_is_undone_through_grayscale(channels):
    grey = IMAGES[..., :1]
    loader = imfeed.Loader(imfeed.from_arrays(grey.repeat(3, 3)), 4, transforms=[IMAGENET, T.Grayscale(channels)])
    assert_shows(loader.show(), grey)


def test_it_draws_the_order_and_draws_of_any_step_and_rank():
    augmentation = [T.RandomCrop(32, padding=4), T.ColorJitter(0.4)]
    options = {"shuffle": True, "seed": 5, "rank": 1, "world_size": 2}
    data = imfeed.from_arrays(noise(20, 32, 32, 3))
    expected = imfeed.Loader(data, 3, transforms=augmentation, dtype="uint8", **options).batch(2, 1).image
    assert_shows(imfeed.Loader(data, 3, transforms=[*augmentation, IMAGENET], **options).show(2, 1), expected)


def test_the_position_does_not_change():
    loader = imfeed.Loader(DATA, 1, shuffle=True, seed=None, fields=("id",))
    expected = [loader.batch(epoch, step).id.item() for epoch in range(2) for step in range(4)]
    delivered = []
    for _ in range(2):
        loader.show()
        for batch in loader:
            state = loader.state_dict()
            loader.show()
            assert loader.state_dict() == state
            delivered.append(batch.id.item())
    assert delivered == expected


@pytest.mark.parametrize(
    ("added", "fields", "expected"),
    [
        ({}, ("image", "label"), ["ant", "bee", "cat", ""]),
        ({"label": [7, 0, 0, 1]}, ("label",), ["label 7", "label 0", "label 0", "label 1"]),
        ({"label": Tags(["a, b", "b", "", "a"])}, ("image", "label"), ["a, b", "b", "no tags", "a"]),
        ({"label": Value([31.1, -2, 0, 1e-7])}, ("image", "label"), ["31.1", "-2", "0", "1e-07"]),
        ({"label": Value(np.eye(4)[:, :2])}, ("image", "label"), ["1, 0", "0, 1", "0, 0", "0, 0"]),
        ({"label": Value(np.zeros((4, 5, 2)))}, ("image", "label"), ["5×2 values"] * 4),
        ({"label": None, "caption": list("wxyz")}, ("image", "label"), list("wxyz")),
        ({"note": list("wxyz")}, {"text": "note"}, list("wxyz")),
        ({"n": [5, 6, 7, 8]}, ("id", "n", "label"), ["ant; n: 5; #0", "bee; n: 6; #1", "cat; n: 7; #2", "n: 8; #3"]),
        ({"label": None}, ("image", "label"), [""] * 4),
    ],
)
def test_captions(captions, added, fields, expected):
    assert captions(imfeed.Loader(DATA.with_fields(**added), 4, fields=fields)) == expected


def test_files_without_labels_have_their_names_and_padding_is_marked(captions):
    Path("photos").mkdir()
    for name, image in zip("abc", IMAGES, strict=False):
        Image.fromarray(image).save(f"photos/{name}.png")
    loader = imfeed.Loader(imfeed.load("photos", "train"), 2, pad_last=True, fields=("image", "label", "mask"))
    assert captions(loader, 0, 1) == ["c.png", "(masked); c.png"]


def test_a_mixed_label_has_its_shares_and_the_image_is_mixed(captions):
    loader = imfeed.Loader(DATA.take(3), 3, transforms=[T.MixUp(8), IMAGENET])
    for caption, shares in zip(captions(loader), loader.batch(0, 0).label, strict=True):
        assert caption == ", ".join(f"{DATA.classes[at]} {shares[at]:.0%}" for at in np.argsort(-shares)[:2])
    cut = imfeed.Loader(DATA.take(3), 3, transforms=[T.CutMix()], dtype="uint8")
    assert_shows(cut.replace(transforms=[T.CutMix(), IMAGENET], dtype="float32").show(), cut.batch(0, 0).image)


def test_text_is_wrapped_cut_and_written_in_what_the_font_has(monkeypatch):
    written = []
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda _, place, text, *style: written.append(text))
    data = DATA.with_fields(label=None, caption=["café\n", "猫", "first_word second_word", "m" * 10**6])
    imfeed.Loader(data, 4).show()
    assert written[2:6] == ["cafe\\n", "\\u732b", "first_word", "second_word"]
    assert (len(written), written[-1][-4:]) == (9, "m...")


def test_a_huge_batch_gives_a_small_image(captions):
    loader = imfeed.Loader(imfeed.from_arrays(noise(5000, 8, 8)), 5000)
    assert len(captions(loader)) == 64
    assert max(loader.show().size) < 1400


def test_a_warning_is_not_given_again():
    with pytest.warns(imfeed.DataWarning, match="mixes the images"):
        loader = imfeed.Loader(DATA.with_fields(n=range(4)), 4, transforms=[T.MixUp()], fields=("image", "n"))
    assert isinstance(loader.show(), Image.Image)


def test_importing_imfeed_loads_no_drawing():
    assert run_python("import sys, imfeed; print('PIL.ImageDraw' in sys.modules)").strip() == "False"
