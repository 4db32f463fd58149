import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T

from image_files import encoded, half_a_jpeg, scenery
from support import noise, write, write_idx_split

IMAGES = scenery(60)


def found(report):
    return [(finding.kind, finding.split, finding.positions.tolist()) for finding in report.findings]


def labelled(train, test, train_classes=None, test_classes=None):
    return {
        "train": imfeed.from_arrays(IMAGES[: len(train)], train, classes=train_classes),
        "test": imfeed.from_arrays(IMAGES[-len(test) :], test, classes=test_classes),
    }


@pytest.fixture
def folder(tmp_path):
    """Clean data: two splits of two classes, with four files in each."""
    names = [f"{split}/{name}/{at}.png" for split in ("train", "test") for name in ("cat", "dog") for at in range(4)]
    for name, image in zip(names, IMAGES, strict=False):
        write(tmp_path / name, encoded(image))
    return tmp_path


def config(folder, **tables):
    return imfeed.from_config({"version": 1, "data": {"source": str(folder)}, **tables})


def test_clean_data_has_no_finding_of_any_kind(folder):
    augmented = {"transforms": [{"RandomCrop": {"size": 32, "padding": 4}}, "Normalize"]}
    for data in (imfeed.load(folder), config(folder, train=augmented, test={"transforms": ["Normalize"]})):
        report = imfeed.check(data)
        assert (report.findings, report.ok, list(report.leaks)) == ((), True, ["test"])
        assert (report.leaks["test"].dtype, report.leaks["test"].size) == (np.int64, 0)


@pytest.mark.parametrize(
    ("name", "content", "kind", "words"),
    [
        (
            "test/dog/9.png",
            encoded(IMAGES[4], "BMP"),
            "leak",
            "1 of 9 images has a duplicate in train (1 exact, 0 near)",
        ),
        ("test/dog/9.png", encoded(IMAGES[12], "JPEG"), "duplicate", "(0 exact, 1 near)"),
        ("test/dog/9.jpg", half_a_jpeg(), "unreadable", "9.jpg cannot be decoded"),
        ("test/dog/9.jpg", b"", "unreadable", "It is empty"),
        ("test/dog/9.jpg", encoded(np.full((32, 32, 3), (200, 30, 9), np.uint8), "JPEG"), "blank", "1 image"),
        ("test/dog/9.png", encoded(IMAGES[30][:20]), "odd_size", "Most images are 32×32, but 1 is 20×32"),
        ("test/dog/9.jpg", encoded(IMAGES[30][..., 0], "JPEG"), "odd_channels", "3 channels, but 1 has 1"),
        ("test/dog/9.png", encoded(noise(32, 32, 4)), "odd_channels", "1 has 4"),
        ("test/dog/9.jpg", encoded(Image.fromarray(IMAGES[30]).convert("CMYK"), "JPEG"), "odd_channels", "1 has 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_one_planted_file(folder, name, content, kind, words, on_error):
    write(folder / name, content)
    report = imfeed.check(imfeed.load(folder, on_error=on_error))
    assert found(report) == [(kind, "test", [8])]
    assert words in report.findings[0].message
    assert report.ok == (kind not in ("leak", "unreadable"))


def test_a_split_of_nothing_but_broken_files(tmp_path):
    for name in ("a.jpg", "b.jpg"):
        write(tmp_path / name, half_a_jpeg())
    assert found(imfeed.check(imfeed.load(tmp_path))) == [("unreadable", "train", [0, 1])]


def test_a_corrupt_record_does_not_hide_the_others(tmp_path):
    imfeed.pack(imfeed.from_arrays(IMAGES[[0, 1, 2, 0]], [0, 1, 1, 0]), tmp_path / "train.tfrecords")
    content = (tmp_path / "train.tfrecords").read_bytes()
    write(tmp_path / "bad" / "train.tfrecords", content.replace(IMAGES[1].tobytes(), IMAGES[9].tobytes()))
    report = imfeed.check(imfeed.load(tmp_path / "bad"))
    assert found(report) == [("unreadable", "train", [1]), ("duplicate", "train", [3])]


def test_a_sequence_that_cannot_read_one_of_its_files():
    class Files(list):
        def __getitem__(self, index):
            if index == 1:
                raise OSError("image file is truncated")
            return super().__getitem__(index)

    assert found(imfeed.check(imfeed.from_sequence(Files(IMAGES)))) == [("unreadable", "train", [1])]


@pytest.mark.parametrize(("broken", "valid"), [("train", "t10k"), ("t10k", "train")])
def test_a_split_that_cannot_be_opened(tmp_path, broken, valid):
    write_idx_split(tmp_path, valid, 100)
    (tmp_path / f"{broken}-images-idx3-ubyte").touch()
    for data in (imfeed.load(tmp_path), config(tmp_path, loader={"transforms": ["Normalize"]})):
        report = imfeed.check(data)
        assert found(report) == [("unopened", broken.replace("t10k", "test"), [])]
        assert (report.ok, "is empty" in str(report), report.leaks["test"].size) == (False, True, 0)


def test_a_speck_or_a_transparent_shape_is_not_blank_but_full_transparency_is():
    speck, shape, nothing = np.zeros((400, 400, 4), np.uint8), np.full((400, 400, 4), 255, np.uint8), noise(400, 400, 4)
    speck[..., 3], speck[7, 7, 0], shape[:9, :, 3], nothing[..., 3] = 255, 20, 0, 0
    assert found(imfeed.check(imfeed.from_sequence([speck, shape, nothing]))) == [("blank", "train", [2])]


def test_among_varying_sizes_only_extremes_are_odd():
    images = [noise(40 + 3 * at, 90 - 2 * at, 3, seed=at) for at in range(12)]
    assert found(imfeed.check(imfeed.from_sequence(images))) == []
    assert found(imfeed.check(imfeed.from_sequence([*images, noise(9, 60, 3)]))) == [("odd_size", "train", [12])]


def test_splits_that_differ_in_size_and_channels():
    report = imfeed.check({"train": imfeed.from_arrays(IMAGES), "test": imfeed.from_arrays(noise(5, 28, 28))})
    assert found(report) == [("odd_size", "test", []), ("odd_channels", "test", [])]
    assert "28×28, but those of train are 32×32" in str(report)


@pytest.mark.parametrize(("label", "conflicts"), [(0, []), (-1, []), (1, [([2], "train", [0])])])
def test_the_same_image_under_another_label(label, conflicts):
    data = labelled([0, 1], [0, 1])
    data["test"] = imfeed.concat([data["test"], imfeed.from_arrays(IMAGES[:1, :, ::-1], [label])])
    findings = [finding for finding in imfeed.check(data).findings if finding.kind == "label_conflict"]
    assert [(one.positions.tolist(), one.twin_split, one.twins.tolist()) for one in findings] == conflicts


def test_labels_are_compared_by_name_where_the_splits_number_them_differently():
    train = imfeed.from_arrays(IMAGES[:3], ["ant", "bee", "cat"])
    report = imfeed.check({"train": train, "test": imfeed.from_arrays(IMAGES[1:3], ["bee", "cat"])})
    assert [kind for kind, *_ in found(report)] == ["leak", "class_names", "missing_classes"]
    assert "Label 0 means bee here, but ant in train" in str(report)
    assert "It lacks 1 of 3 classes: ant" in str(report)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (labelled([0, 1, 2], [0, 2]), [("missing_classes", "test")]),
        (labelled([0, 2], [0, 1, 2]), [("missing_classes", "train")]),
        (labelled([0, 1], [0, 1], list("abc")), [("missing_classes", "train"), ("missing_classes", "test")]),
        (labelled([1, 10**12], [10**12, 1]), []),
        (labelled([0, 1], [-1, -1]), []),
        (labelled([0] * 20 + [1] * 2, [0, 1]), [("imbalance", "train")]),
        (labelled([0] * 19 + [1] * 2, [0, 1]), []),
    ],
)
def test_missing_classes_and_imbalance(data, expected):
    report = imfeed.check(data)
    assert ([(kind, split) for kind, split, _ in found(report)], report.ok) == (expected, True)


def test_without_train_nothing_leaks_but_sharing_is_told():
    data = imfeed.from_arrays(IMAGES)
    report = imfeed.check({"valid": data.take(5), "test": data.subset([9, 4]), "extra": data.take(0)})
    assert found(report) == [("shared", "test", [1]), ("empty", "extra", [])]
    assert (report.ok, [positions.size for positions in report.leaks.values()]) == (True, [0, 0, 0])


def test_other_spellings_of_train_count():
    data = imfeed.from_arrays(IMAGES)
    assert imfeed.check({"val": data.subset([50, 3]), "Training": data.take(5)}).leaks["val"].tolist() == [1]


def loaders(train, test, split="test", **options):
    data = labelled([0, 1], [0, 1])
    return {
        "train": imfeed.Loader(data["train"], transforms=train),
        split: imfeed.Loader(data["test"], transforms=test, **options),
    }


@pytest.mark.parametrize(
    ("transform", "is_random"),
    [
        (T.RandomHorizontalFlip(), True),
        (T.Views([], [T.RandomCrop(8)]), True),
        (T.MixUp(), True),
        (T.RandomApply([T.ColorJitter(0.2)], p=1), True),
        (T.RandomErasing(p=1), True),
        (T.GaussianBlur(3), True),
        (T.GaussianBlur(3, sigma=1), False),
        (T.RandomHorizontalFlip(p=1), False),
        (T.RandomErasing(p=0), False),
        (T.CenterCrop(8), False),
        (T.Map(lambda image, _: image), False),
    ],
    ids=repr,
)
def test_random_augmentation_in_evaluation(transform, is_random):
    assert found(imfeed.check(loaders([transform], [transform]))) == [("random_evaluation", "test", [])] * is_random
    assert found(imfeed.check(loaders([], [transform], "unlabeled"))) == []


@pytest.mark.parametrize(
    ("test", "differs"),
    [
        ([], True),
        ([T.Normalize(0.1325, 0.3105)], True),
        ([T.Normalize((0.1307, 0.1307, 0.5), 0.3081)], True),
        ([T.Normalize(0.1307, 0.3081)] * 2, True),
        ([T.Normalize([0.1307] * 3, [0.3081] * 3)], False),
        ([T.Normalize(33.3183, 78.5675, scale=255)], False),
    ],
    ids=repr,
)
def test_normalisation_that_differs(test, differs):
    report = imfeed.check(loaders([T.Normalize(0.130660, 0.308108)], test))
    assert found(report) == [("normalization", "test", [])] * differs


def test_bytes_are_on_another_scale_than_floats(folder):
    for data in (loaders([], [], dtype="uint8"), config(folder, test={"dtype": "uint8"})):
        assert "pixels on 0..255, but train has no Normalize, and pixels on 0..1" in str(imfeed.check(data))


def test_a_config_is_checked_after_its_split_and_with_its_fallbacks(folder):
    tables = {"train": {"transforms": ["Normalize"]}, "valid": {"transforms": ["RandomHorizontalFlip"]}}
    report = imfeed.check(config(folder, split={"held_out": 2, "stratify": True}, **tables))
    assert found(report) == [(k, s, []) for k in ("random_evaluation", "normalization") for s in ("valid", "test")]
    assert [len(groups) for groups in report.groups.values()] == [6, 2, 8]


def test_a_config_whose_normalize_cannot_be_fitted_is_still_checked(folder):
    write(folder / "train/dog/9.jpg", half_a_jpeg())
    report = imfeed.check(config(folder, loader={"transforms": ["RandomHorizontalFlip", "Normalize"]}))
    assert found(report) == [("unreadable", "train", [8]), ("random_evaluation", "test", [])]


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        ("cifar10", TypeError, r"imfeed\.load"),
        ({}, ValueError, "no splits"),
        ({"train": IMAGES}, TypeError, "from_arrays"),
        ({0: IMAGES}, TypeError, "must have names"),
    ],
)
def test_wrong_arguments(data, error, words):
    with pytest.raises(error, match=words):
        imfeed.check(data)


def test_a_report_knows_splits_by_the_names_that_the_data_does():
    images = scenery(3)
    report = imfeed.check({"train": imfeed.from_arrays(images[:2]), "valid": imfeed.from_arrays(images[:0:-1])})
    assert (report.leaks["val"].tolist(), report.groups["dev"].tolist()) == ([1], [2, 1])
    with pytest.raises(KeyError):
        report.leaks["test"]
