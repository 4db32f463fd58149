"""Sets that other people's tools wrote, against Pillow."""

import numpy as np
import pytest
from paired_files import opened

import imfeed

from support import real


@pytest.mark.parametrize(
    ("name", "counts", "field", "change", "divisor"),
    [
        ("masks-binary", {"train": 2}, "segmentation", ("/image/", "/label/"), 255),
        ("masks-camvid", {"train": 1, "valid": 1}, "segmentation", ("/00", "annot/00"), 1),
        ("masks-suffix", {"train": 3}, "segmentation", (".jpg", "_mask.png"), 1),
        ("depth-16bit", {"train": 3}, "depth", (".color.jpg", ".depth.png"), 1),
        ("pairs-sr", {"train": 2}, "target", ("_LR.png", "_HR.png"), 1),
    ],
)
def test_each_image_has_its_partner(name, counts, field, change, divisor):
    splits = imfeed.load(real(f"targets/{name}"))
    assert {split: len(data) for split, data in splits.items()} == counts
    for data in splits.values():
        assert (data.classes, set(data.fields)) == (None, {"image", "path", field})
        for at, path in enumerate(data.paths):
            sample = data.sample(at)
            np.testing.assert_array_equal(sample["image"].squeeze(), opened(path))
            np.testing.assert_array_equal(sample[field], opened(change[1].join(path.rsplit(change[0], 1))) // divisor)


def test_roboflow_names_the_classes():
    classes = imfeed.load(real("targets/masks-suffix"), "train").fields["segmentation"].classes
    assert (len(classes), classes[:3]) == (18, ["background", "Car", "Cow statue"])


def test_colours_in_tiles_whose_stems_repeat():
    data = imfeed.load(real("targets/masks-colour"), "train")
    assert (len(data), data.classes) == (4, None)
    masks = [opened(path.replace("/images/", "/masks/").replace(".jpg", ".png"), "RGB") for path in data.paths]
    masks = [mask.astype(int) @ [65536, 256, 1] for mask in masks]
    colours = np.unique(np.concatenate([np.unique(mask) for mask in masks]))
    for at, mask in enumerate(masks):
        np.testing.assert_array_equal(data.sample(at)["segmentation"], colours.searchsorted(mask))


def test_a_broken_mask_is_refused_with_its_cause():
    data = imfeed.load(real("targets/broken-mask"), "valid")
    with pytest.raises(imfeed.DataError, match=r"_mask\.png cannot be decoded.*line endings"):
        list(imfeed.Loader(data, 1, fields=("image", "segmentation")))
