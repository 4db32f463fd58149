import tracemalloc

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed.tools.audit import duplicates

from image_files import by_pillow, encoded, scenery
from support import noise, real


def recompressed(image, quality=85):
    return by_pillow(encoded(image.squeeze(), "JPEG", quality=quality), "L" if image.shape[2] == 1 else "RGB")


def resized(image, *sizes):
    pillow_image = Image.fromarray(image.squeeze())
    for size in sizes:
        pillow_image = pillow_image.resize((size, size) if isinstance(size, int) else size, Image.Resampling.BILINEAR)
    return np.atleast_3d(pillow_image)


COPIES = {
    "exact": np.copy,
    "mirrored": np.fliplr,
    "recompressed": recompressed,
    "both": lambda image: recompressed(np.fliplr(image)),
    "smaller": lambda image: resized(image, 20),
    "larger": lambda image: recompressed(resized(image, 64)),
    "shrunk and enlarged": lambda image: resized(image, 24, len(image)),
}


def check(**splits):
    return imfeed.check({name: imfeed.from_sequence(list(images)) for name, images in splits.items()})


def pairs(report, kind):
    return {
        (finding.split, finding.twin_split): list(zip(finding.positions.tolist(), finding.twins.tolist(), strict=True))
        for finding in report.findings
        if finding.kind == kind
    }


@pytest.mark.parametrize("path", ["cifar/cifar-10-python-subset.tar.gz", "mnist"])
def test_planted_copies_of_real_images_are_found_and_the_others_left_alone(path):
    data = imfeed.load(real(path))
    train, others = data["train"].take(2000), data["test"].take(500)
    planted = [copy(train[100 * kind + at][0]) for kind, copy in enumerate(COPIES.values()) for at in range(100)]
    report = imfeed.check({"train": train, "test": imfeed.concat([imfeed.from_sequence(planted), others])})
    found = pairs(report, "leak")["test", "train"]
    recall = dict(zip(COPIES, np.bincount([at // 100 for at, twin in found if at == twin]).tolist(), strict=True))
    assert recall["exact"] == 100
    assert min(recall.values()) >= 96, recall
    unplanted = [(at - len(planted), twin) for at, twin in found if at >= len(planted)]
    assert len(unplanted) <= (0 if path == "mnist" else 5)  # CIFAR-10 has leaks of its own
    assert all(others.labels[at] == train.labels[twin] for at, twin in unplanted)


def test_thin_ones_by_different_hands_are_no_duplicates():
    digits = imfeed.load(real("mnist"), "train")
    assert pairs(imfeed.check(digits.subset(digits.labels == 1)), "duplicate") == {}


def test_copies_of_photos_in_other_sizes_and_qualities():
    photos = [image for image, _ in imfeed.load(real("photos"), "train").take(16)]
    ways = [
        lambda image: recompressed(image, 60),
        lambda image: recompressed(resized(image, (image.shape[1] // 2, image.shape[0] // 2))),
        lambda image: np.fliplr(resized(image, 224)),
        lambda image: resized(image, 64),
        lambda image: np.asarray(Image.fromarray(image).resize((256, 256), Image.Resampling.NEAREST)),
    ]
    copies = [ways[at % 5](photo) for at, photo in enumerate(photos[:12])]
    assert pairs(check(train=photos[:14], test=copies + photos[14:]), "leak") == {
        ("test", "train"): [(at, at) for at in range(12)]
    }


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_copies_in_any_layout(channels):
    images = scenery(20, channels=channels)
    planar = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    data = {"train": imfeed.from_arrays(planar[:15]), "test": imfeed.from_arrays(images[::-1, :, ::-1][:7])}
    assert pairs(imfeed.check(data), "leak") == {("test", "train"): [(5, 14), (6, 13)]}


def test_a_grey_copy_is_a_duplicate():
    images = scenery(4)
    grey = np.atleast_3d(Image.fromarray(images[2]).convert("L"))
    leaks = check(train=images, valid=[grey], test=[grey.repeat(3, axis=2)]).leaks
    assert [positions.tolist() for positions in leaks.values()] == [[0], [0]]


def test_a_logo_another_colour_or_another_faint_pattern_is_never_certain():
    image = scenery(1)[0] // 2 + 64
    marked = image.copy()
    marked[10:12, 10:12] += 50
    tinted = np.clip(image + np.array([40, -20, 0]), 0, 255).astype(np.uint8)  # of the same brightness
    ramp = np.arange(32, dtype=np.uint8)[:, None, None].repeat(32, axis=1).repeat(3, axis=2) // 3
    leak = check(train=[image, ramp], test=[marked, tinted, ramp + 8]).findings[0]
    assert (leak.positions.tolist(), leak.twins.tolist()) == ([0, 1], [0, 0])
    assert leak.certainty.tolist() == ["probable", "probable"]


def test_equal_bytes_in_another_shape_are_no_copy():
    assert not check(train=[noise(6, 8, 3)], test=[noise(8, 6, 3)]).leaks["test"].size


@pytest.mark.parametrize("shape", [(1, 1), (1, 200), (2, 2), (300, 2)])
def test_tiny_images(shape):
    images = noise(12, *shape, 3)
    assert check(train=images[:8], test=images[7:]).leaks["test"].tolist() == [0]


def test_stripes_of_one_frequency():
    wave = 128 + 120 * np.cos(np.pi * 7 * (np.arange(8) + 0.5) / 8)
    stripes = np.tile(wave.astype(np.uint8), (8, 1))[..., None]
    assert check(train=[stripes], test=[stripes + 1]).leaks["test"].tolist() == [0]


def test_each_kind_of_sharing_names_its_pairs():
    a, b, c, d, e, f = scenery(6)
    report = check(test=[e, recompressed(d), b, b], train=[a, np.fliplr(b), c, a, b], valid=[d, f])
    assert pairs(report, "leak") == {("test", "train"): [(2, 4), (3, 4)]}
    assert pairs(report, "shared") == {("valid", "test"): [(0, 1)]}
    assert pairs(report, "duplicate") == {("train", "train"): [(3, 0), (4, 1)], ("test", "test"): [(3, 2)]}
    assert {split: positions.tolist() for split, positions in report.leaks.items()} == {"test": [2, 3], "valid": []}


def test_dropping_the_leaks_and_splitting_by_groups_leave_nothing_shared():
    images = scenery(60)
    data = imfeed.from_arrays(np.concatenate([images, images[:, :, ::-1]]))
    rest, held = data.split(40)
    leaks = imfeed.check({"train": rest, "valid": held}).leaks["valid"]
    assert len(leaks) > 10
    assert imfeed.check({"train": rest, "valid": held.drop(leaks)}).ok
    rest, held = data.split(40, groups=imfeed.check(data).groups["train"])
    assert (len(held), imfeed.check({"train": rest, "valid": held}).ok) == (40, True)


@pytest.mark.parametrize("crowd", ["identical", "blank", "nearly identical", "look-alikes"])
def test_a_crowd_costs_a_few_comparisons_for_each_image(crowd, monkeypatch):
    compared, compare = [], duplicates.same_images
    monkeypatch.setattr(duplicates, "same_images", lambda *pairs: compared.append(len(pairs[0])) or compare(*pairs))
    images = np.tile(scenery(1, 16, 1) // 2 * (crowd != "blank"), (3000, 1, 1, 1))
    if crowd == "nearly identical":
        images += noise(*images.shape) % 3
    if crowd == "look-alikes":
        images = np.kron(images, np.ones((1, 2, 2, 1), np.uint8))
        images[:, 8:24:2, 8:24:2] += noise(3000, 8, 8, 1) % 2 * 60
    report = imfeed.check({"train": imfeed.from_arrays(images[:1]), "test": imfeed.from_arrays(images[1:])})
    assert len(report.leaks["test"]) == (0 if crowd == "look-alikes" else 2999)
    assert sum(compared) <= 6 * 3000


def test_only_thumbnails_are_kept(monkeypatch):
    class Generated:
        def __len__(self):
            return 1500

        def __getitem__(self, index):
            return noise(128, 128, seed=index % 1499)

    monkeypatch.setattr("imfeed.runtime.threads.usable_cores", lambda: 2)
    data, audit = imfeed.from_sequence(Generated()), imfeed.check
    audit(data.take(5))  # kernels and tables are no part of it
    tracemalloc.start()
    try:
        report, peak = audit(data), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert pairs(report, "duplicate") == {("train", "train"): [(1499, 0)]}
    assert peak < 1500 * 128 * 128 / 2


def test_the_report_does_not_depend_on_the_threads(monkeypatch):
    images = scenery(300)
    data = imfeed.from_arrays(np.concatenate([images, images ^ 1]))
    reports = []
    for cores in (1, 4):
        monkeypatch.setattr("imfeed.runtime.threads.usable_cores", lambda cores=cores: cores)
        reports.append(imfeed.check(data).to_dict())
    assert reports[0] == reports[1]
    assert len(reports[0]["findings"][0]["samples"]) == 300
