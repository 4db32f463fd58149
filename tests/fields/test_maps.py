import pickle

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import DataError, fields
from imfeed import transforms as T

from image_files import encoded
from support import extra, noise, real, write

COLOURS = np.array([(0, 0, 0), (0, 0, 9), (0, 200, 0), (128, 0, 0)], np.uint8)
MASKS = noise(5, 6, 8) % 4


def images(count=5):
    return imfeed.from_arrays(noise(count, 6, 8, 3, seed=1))


def values(dataset, name="segmentation"):
    return np.array([dataset.sample(at)[name] for at in range(len(dataset))])


def segmented(source, **options):
    return images().with_fields(segmentation=fields.Segmentation(source, **options))


def with_palette(mask):
    image = Image.fromarray(mask)
    image.putpalette(COLOURS[::-1].tobytes())
    return image


def save(folder, arrays, pattern="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / pattern.format(at) for at in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path)
    return paths


@pytest.mark.parametrize(
    "form",
    [
        lambda masks: masks,
        lambda masks: masks.astype(np.int64),
        lambda masks: masks.astype(">f4"),
        lambda masks: masks[:, None],
        lambda masks: np.asfortranarray(masks)[..., None],
        lambda masks: masks.tolist(),
        lambda masks: iter(masks),
        lambda masks: COLOURS[masks],
        lambda masks: COLOURS[masks].transpose(0, 3, 1, 2).astype(int),
        lambda masks: list(map(with_palette, masks)),
        lambda masks: imfeed.from_arrays(masks[::-1]).subset([4, 3, 2, 1, 0]),
        lambda masks: extra("torch").from_numpy(masks).long(),
    ],
)
def test_forms_in_memory(form):
    dataset = segmented(form(MASKS))
    for each in (dataset, dataset, pickle.loads(pickle.dumps(dataset)), dataset.cache()):
        np.testing.assert_array_equal(values(each), MASKS)


def test_binary_arrays():
    flags = MASKS > 1
    for source in (flags, flags * np.uint8(255), flags * 255, flags * 1.0, list(map(Image.fromarray, flags))):
        assert values(segmented(source)).tolist() == flags.astype(int).tolist()
    assert "segmentation: the masks hold only 0 and 255" in segmented(flags * 255).explain()


def test_a_memory_map_and_files_by_position(tmp_path):
    np.save(tmp_path / "all.npy", MASKS)
    paths = save(tmp_path / "masks", list(map(with_palette, MASKS)))
    opened = imfeed.load(tmp_path / "masks", "train")
    joined = imfeed.concat([opened.take(2), opened.drop([0, 1]).cache()])
    for source in (np.load(tmp_path / "all.npy", mmap_mode="r"), paths, np.array(list(map(str, paths))), joined):
        np.testing.assert_array_equal(values(segmented(source)), MASKS)


def test_a_folder_is_matched_by_stem_and_views_share_its_colours(tmp_path):
    masks = [COLOURS[np.full((6, 8), at % 4)] for at in range(12)]
    save(tmp_path / "all", noise(12, 6, 8, 3))
    dataset = imfeed.load(tmp_path / "all", "train")
    save(tmp_path / "all", masks[:11], "{}_mask.png")
    wanted = [int(path.rpartition("/")[2][:-4]) for path in dataset.paths]
    for at in (wanted.index(10), wanted.index(3)):
        view = dataset.subset([at]).with_fields(segmentation=fields.Segmentation(tmp_path / "all"))
        assert (values(view) == wanted[at] % 4).all()
    whole = dataset.with_fields(segmentation=fields.Segmentation(str(tmp_path / "all")))
    assert len(list(imfeed.Loader(whole, 4))) == 3
    with pytest.raises(DataError, match=r"11\.png has no file of its name"):
        imfeed.Loader(whole, 4, fields=("image", "segmentation"))


def test_real_masks_whose_stems_repeat():
    top = real("targets/masks-colour")
    paths = sorted(top.rglob("images/*.jpg"))
    dataset = imfeed.load(paths, "train").with_fields(segmentation=fields.Segmentation(top))
    masks = [path.parents[1] / "masks" / f"{path.stem}.png" for path in paths]
    colours = [np.array(Image.open(path).convert("RGB")).astype(int) @ [65536, 256, 1] for path in masks]
    every = np.unique(np.concatenate([each.ravel() for each in colours]))
    for at, each in enumerate(colours):
        np.testing.assert_array_equal(dataset.sample(at)["segmentation"], every.searchsorted(each))


def test_amending_keeps_what_is_not_given():
    dataset = segmented(MASKS, classes=["a", "b", "c"], ignore=3).subset([3, 1]).cache()
    renamed = dataset.with_fields(segmentation=fields.Segmentation(classes=["x", "y", "z"]))
    assert (renamed.fields["segmentation"].classes, renamed.fields["segmentation"].ignore) == (["x", "y", "z"], 3)
    merged = renamed.with_fields(segmentation=fields.Segmentation(mapping={0: 0, 1: 1, 2: 1, 3: 255}, ignore=255))
    assert merged.fields["segmentation"].classes is None
    moved = merged.with_fields(segmentation=fields.Segmentation(ignore=-100))
    np.testing.assert_array_equal(values(moved), np.array([0, 1, 1, -100])[MASKS[[3, 1]]])
    with pytest.raises(DataError, match=r"segmentation\[3\] holds the class 2"):
        dataset.with_fields(segmentation=fields.Segmentation(classes=["a", "b"])).sample(0)


@pytest.mark.parametrize("ignore", [-100, 7, 300])
def test_padding_gets_ignore_whatever_the_dtype(ignore):
    loader = imfeed.Loader(segmented(MASKS, ignore=ignore), 5, transforms=[T.Pad(1)], fields=("image", "segmentation"))
    padded = np.pad(MASKS.astype(int), [(0, 0), (1, 1), (1, 1)], constant_values=ignore)
    np.testing.assert_array_equal(next(iter(loader)).segmentation, padded)


def test_a_field_may_be_read_as_another_kind(tmp_path):
    dataset = images().with_fields(x=fields.Image(save(tmp_path, list(map(with_palette, MASKS)))))
    as_masks = dataset.with_fields(x=fields.Segmentation())
    np.testing.assert_array_equal(values(as_masks, "x"), MASKS)
    np.testing.assert_array_equal(values(as_masks.with_fields(x=fields.Image()), "x"), COLOURS[::-1][MASKS])
    binary = images().with_fields(x=fields.Segmentation((MASKS > 1) * 255))
    np.testing.assert_array_equal(values(binary.with_fields(x=fields.Depth()), "x"), (MASKS > 1) * 255)


def test_depth(tmp_path):
    depths = noise(5, 6, 8) / 7
    depths[0, 0, 0] = np.nan
    for at, depth in enumerate(depths):
        np.save(tmp_path / f"{at}_depth.npy", depth)
    dataset = imfeed.load(save(tmp_path / "rgb", noise(5, 6, 8, 3)), "train")
    for source in (depths, tmp_path):
        found = values(dataset.with_fields(depth=fields.Depth(source)), "depth")
        np.testing.assert_array_equal(found, depths.astype(np.float32), strict=True)


@pytest.mark.parametrize("normalize", [(0.25, [0.5, 0.25, 1]), T.Normalize(63.75, [127.5, 63.75, 255], scale=255)])
def test_second_images_with_their_own_normalize(tmp_path, normalize):
    seconds = noise(5, 12, 16, 3)
    chw = seconds.transpose(0, 3, 1, 2) / np.float32(255)
    for source in (seconds, chw, list(seconds), save(tmp_path, seconds), imfeed.from_arrays(seconds)):
        dataset = (
            images().with_fields(target=fields.Image(source)).with_fields(target=fields.Image(normalize=normalize))
        )
        loader = imfeed.Loader(
            dataset, 5, transforms=[T.Normalize(0.5, 0.5)], fields=("image", "target"), layout="NHWC"
        )
        np.testing.assert_allclose(next(iter(loader)).target, (seconds / 255 - 0.25) / [0.5, 0.25, 1], atol=1e-5)


@pytest.mark.parametrize("exif_rotate", [False, True])
def test_files_are_turned_as_the_images_are(tmp_path, exif_rotate):
    exif = Image.Exif()
    exif[274] = 3
    path = write(tmp_path / "1.png", encoded(MASKS[0], "PNG", exif=exif))
    dataset = imfeed.load([path], "train", exif_rotate=exif_rotate)
    sample = dataset.with_fields(a=fields.Segmentation([path]), b=fields.Image([path]), c=fields.Depth([path])).sample(
        0
    )
    assert all((np.atleast_3d(sample[name]) == sample["image"]).all() for name in "abc")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fields.Segmentation(MASKS[:4]), "5 samples, but x has 4"),
        (lambda: fields.Segmentation(MASKS[:, 0]), "must be H×W"),
        (lambda: fields.Segmentation(np.eye(4)[MASKS]), "argmax"),
        (lambda: fields.Segmentation(np.eye(3, dtype=np.uint8)[MASKS % 3]), "argmax"),
        (lambda: fields.Segmentation(MASKS / 3), r"x\[0\] holds 0.33"),
        (lambda: fields.Segmentation({"a": 1}), "but got a dict"),
        (lambda: fields.Segmentation(3), "but got a int"),
        (lambda: fields.Segmentation("no-such-folder"), "does not exist"),
        (lambda: fields.Segmentation("."), "no file names"),
        (lambda: fields.Segmentation(["gone.png"] * 5), "None of the files"),
        (lambda: fields.Segmentation(MASKS, mapping=[1, 2]), "must be a dict"),
        (lambda: fields.Segmentation(MASKS, mapping={0: "sky"}), "Names go in classes="),
        (lambda: fields.Segmentation(MASKS, mapping={0: 0, (1, 2, 3): 1}), "all whole numbers, or all colours"),
        (lambda: fields.Segmentation(MASKS, ["a"], {0: 1}), "class 1, but the classes are 0 to 0"),
        (lambda: fields.Segmentation(MASKS, ignore=0.5), "whole number"),
        (lambda: fields.Segmentation(), "to amend"),
        (lambda: fields.Depth(COLOURS[MASKS]), "has colours"),
        (lambda: fields.Image(MASKS / 7), "not exact 8-bit"),
        (lambda: fields.Image([MASKS[0], *COLOURS[MASKS[1:]]]), "1 and 3 channels"),
        (lambda: fields.Image(MASKS, normalize=(120, 60)), "scale=255"),
        (lambda: fields.Image(MASKS, normalize=(0, 0)), "above 0"),
        (lambda: fields.Image(MASKS, normalize=0.5), r"\(mean, std\)"),
    ],
)
def test_refusals(make, message):
    with pytest.raises((TypeError, ValueError, FileNotFoundError, DataError), match=message):
        images().with_fields(x=make()).sample(0)


def test_joining_masks_whose_colours_have_other_numbers_is_doubted():
    parts = [segmented(COLOURS[MASKS]), segmented(COLOURS[MASKS % 2 * 3])]
    with pytest.warns(imfeed.DataWarning, match="number the colours of segmentation differently"):
        imfeed.concat(parts).sample(0)
    mapping = fields.Segmentation(mapping={tuple(colour): at for at, colour in enumerate(COLOURS)})
    np.testing.assert_array_equal(values(imfeed.concat(parts).with_fields(segmentation=mapping))[5:], MASKS % 2 * 3)
