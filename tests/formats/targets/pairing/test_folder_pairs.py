"""Images get the masks, depth maps and second images of their names, and classes stay classes."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from paired_files import TOP, assert_samples, index_mask, lay_out, names_in, photo, save

import imfeed
from imfeed import transforms as T

from image_files import assert_images, encoded
from support import write


@pytest.mark.parametrize(
    ("images", "partners"),
    [
        ("images/{}.jpg", {"segmentation": "masks/{}.png"}),
        ("image/{}.png", {"segmentation": "label/{}.png"}),
        ("Set/IMG/{}.JPG", {"segmentation": "Set/GT/{}.PNG"}),
        ("JPEGImages/480p/{}.jpg", {"segmentation": "Annotations/480p/{}.png"}),
        ("PNGImages/Ped{}.png", {"segmentation": "PedMasks/Ped{}_mask.png"}),
        ("xrays/{}.png", {"segmentation": "masks/{}.png"}),
        ("Original/{}.png", {"segmentation": "Ground Truth/{}.png"}),
        ("input/{}.png", {"segmentation": "target/{}.png"}),
        ("images/{}.jpg", {"segmentation": "masks/{}.jpg.png"}),
        ("images/2{}_training.tif", {"segmentation": "labels/2{}_manual1.gif"}),
        ("images/img_{}.png", {"segmentation": "masks/mask_{}.png"}),
        ("segmentation/images/{}.jpg", {"segmentation": "segmentation/labels/{}.png"}),
        ("train_frames/img/{}.jpg", {"segmentation": "train_masks/img/{}.png"}),
        ("Task1-2_Training_Input/{}.jpg", {"segmentation": "Task1_Training_GroundTruth/{}_segmentation.png"}),
        ("{}.jpg", {"segmentation": "masks/{}.png"}),
        ("{}.jpg", {"segmentation": "{}_mask.png"}),
        ("{}_sat.jpg", {"segmentation": "{}_mask.png"}),
        ("mask-{}.jpg", {"segmentation": "mask-{}_mask.png"}),
        ("img_{}.tif", {"segmentation": "mask_{}.tif"}),
        ("case{}/image.png", {"segmentation": "case{}/mask.png"}),
        ("rgb/{}.jpg", {"depth": "depth/{}.png"}),
        ("f-{}.color.jpg", {"depth": "f-{}.depth.png"}),
        ("rgb_{}.jpg", {"depth": "sync_depth_{}.png"}),
        ("color/{}.jpg", {"depth": "depth_gt/{}.png", "segmentation": "label/{}.png"}),
        ("{}_rgb.png", {"depth": "{}_depth.png", "segmentation": "{}_seg.png"}),
        ("input/{}.png", {"target": "target/{}.png"}),
        ("input/{}.png", {"target": "gt/{}.png", "segmentation": "mask/{}.png"}),
        ("blur/{}.png", {"target": "sharp/{}.png"}),
        ("low/{}.png", {"target": "high/{}.png"}),
        ("noisy/{}.png", {"target": "clean/{}.png"}),
        ("noisy/{}.png", {"target": "original/{}.png"}),
        ("rain/rain-{}.png", {"target": "norain/norain-{}.png"}),
        ("rain-{}.png", {"target": "norain-{}.png"}),
        ("scene{}/NOISY_SRGB_010.PNG", {"target": "scene{}/GT_SRGB_010.PNG"}),
    ],
)
def test_partners_become_fields(images, partners):
    expected = lay_out(images, **partners)
    (data,) = imfeed.load(TOP).values()
    assert_samples(data, expected)
    assert data.classes is None


@pytest.mark.parametrize(
    ("images", "target"),
    [
        ("LR/{}.png", "HR/{}.png"),
        ("low_res/{}.png", "high_res/{}.png"),
        ("{}_LR.png", "{}_HR.png"),
        ("LR_bicubic/X2/000{}x2.png", "HR/000{}.png"),
    ],
)
def test_the_smaller_of_a_pair_is_the_image(images, target):
    expected = lay_out(images, target=target, scale=2)
    data = imfeed.load(TOP, "train")
    assert_samples(data, expected)
    (batch,) = imfeed.Loader(data, 3, fields=("image", "target"), dtype="uint8", transforms=[T.CenterCrop(8)])
    np.testing.assert_array_equal(batch.target, [each["target"][8:24, 8:24] for each in expected.values()])


@pytest.mark.parametrize(
    ("images", "field", "partners"),
    [
        ("S/images/{}.jpg", "segmentation", "S/masks/{}.png"),
        ("images/S/{}.jpg", "segmentation", "annotations/S/{}.png"),
        ("img_dir/S/{}.jpg", "segmentation", "ann_dir/S/{}.png"),
        ("S/{}.png", "segmentation", "Sannot/{}.png"),
        ("S/{}.png", "segmentation", "S_labels/{}_L.png"),
        ("S_images/{}.jpg", "segmentation", "S_masks/{}.png"),
        ("S/{}.jpg", "segmentation", "masks/S/{}.png"),
        ("S/{}.jpg", "segmentation", "S/{}_mask.png"),
        ("images/S/cityS/{}.jpg", "segmentation", "labels/S/cityS/{}.png"),
        ("DIV2K_S_LR_bicubic/X4/{}x4.png", "target", "DIV2K_S_HR/{}.png"),
        ("S/GOPRS/blur/{}.png", "target", "S/GOPRS/sharp/{}.png"),
    ],
)
@pytest.mark.parametrize("test_has_partners", [True, False])
def test_splits_whose_stems_repeat(images, field, partners, test_has_partners):
    def spelt(pattern, name):
        return pattern.replace("cityS", f"city{len(name)}").replace("GOPRS", f"gopr{len(name)}").replace("S", name)

    expected = {}
    for number, (split, name) in enumerate({"train": "train", "valid": "val", "test": "test"}.items()):
        own = {field: spelt(partners, name)} if test_has_partners or split != "test" else {}
        expected[split] = lay_out(spelt(images, name), seed=10 * number, **own)
    data = imfeed.load(TOP)
    assert list(data) == list(expected)
    for split, own in expected.items():
        assert_samples(data[split], own)
        assert data[split].classes is None


@pytest.mark.parametrize(("train", "test"), [("our485/", "eval15/low"), ("", "test")])
def test_the_one_folder_of_pairs_beside_a_test_split_is_for_training(train, test):
    expected = lay_out(train + "low/{}.png", target=train + "high/{}.png")
    others = lay_out(test + "/{}.png", seed=10)
    data = imfeed.load(TOP)
    assert_samples(data["train"], expected)
    assert_samples(data["test"], others)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("C/images/{}.png", "C/masks/{}.png"),
        ("images/C/{}.png", "masks/C/{}.png"),
        ("C/{}.png", "C/masks/{}.png"),
        ("C/x ({}).png", "C/x ({})_mask.png"),
        ("train/rgb/C/{}.png", "train/seg/C/{}.png"),
    ],
)
@pytest.mark.parametrize("classes", [["ill", "well"], ["high", "low"]])
def test_class_folders_keep_their_labels(images, masks, classes):
    expected = {}
    for number, name in enumerate(classes):
        expected |= lay_out(images.replace("C", name), segmentation=masks.replace("C", name), seed=10 * number)
    data = imfeed.load(TOP, "train")
    assert_samples(data, expected)
    assert (data.classes, data.labels.tolist()) == (classes, [0, 0, 0, 1, 1, 1])


def test_one_folder_of_masks_serves_several_splits():
    train = lay_out("images/train/{}.jpg", segmentation="masks/{}.png")
    valid = lay_out("images/val/{}.jpg", segmentation="masks/{}.png", stems="4 5", seed=4)
    assert_samples(imfeed.load(TOP, "train"), train)
    assert_samples(imfeed.load(TOP, "valid"), valid)


def test_what_masks_mean_is_decided_for_all_splits_together():
    lay_out("train/images/{}.png", segmentation="train/masks/{}.png")
    lay_out("val/images/{}.png", stems="1")
    save("val/masks/1.png", mask := (index_mask(0) > 2).astype(np.uint8) * 255)
    np.testing.assert_array_equal(imfeed.load(TOP, "valid").sample(0)["segmentation"], mask)


def test_a_missing_mask_is_a_problem_and_shifts_nothing():
    expected = lay_out("a/images/{}.png", segmentation="a/masks/{}.png")
    expected |= lay_out("b/images/{}.png", segmentation="b/masks/{}.png", seed=10)
    (TOP / "a/masks/2.png").unlink()
    data = imfeed.load(TOP, "train")
    assert len(next(iter(imfeed.Loader(data, 6))).image) == 6
    with pytest.raises(imfeed.DataError, match=r"a/images/2\.png has no mask"):
        imfeed.Loader(data, 6, fields=("image", "segmentation"))
    skipping = imfeed.load(TOP, "train", on_error="skip")
    with pytest.warns(imfeed.DataWarning, match=r"a/images/2\.png"):
        (batch,) = imfeed.Loader(skipping, 6, fields=("segmentation", "mask"))
    del expected["a/images/2.png"]
    np.testing.assert_array_equal(batch.segmentation[batch.mask], [each["segmentation"] for each in expected.values()])


@pytest.mark.parametrize(
    ("images", "masks", "orphan"),
    [
        ("images/{}.png", "masks/{}.png", "masks/9.png"),
        ("images/{}.png", "masks/{}.png", "masks/old/9.png"),
        ("{}.jpg", "{}_mask.png", "9_mask.png"),
        ("Tile 1/images/{}.png", "Tile 1/masks/{}.png", "Tile 2/masks/1.png"),
    ],
)
def test_masks_without_an_image_are_told_of(images, masks, orphan):
    expected = lay_out(images, segmentation=masks)
    save(orphan, index_mask(9))
    with pytest.warns(imfeed.DataWarning, match=f"belong to no image.*{orphan}"):
        assert_samples(imfeed.load(TOP, "train"), expected)


@pytest.mark.parametrize("folder", ["masks", "labels", "depth"])
def test_masks_with_other_names_are_never_paired_by_position(folder):
    expected = lay_out("images/{}.png")
    for number, name in enumerate("abc"):
        save(f"{folder}/{name}.png", index_mask(number))
    with pytest.warns(imfeed.DataWarning, match=rf"belong to no image.*{folder}/a\.png \(3 in all"):
        assert_samples(imfeed.load(TOP, "train"), expected)


@pytest.mark.parametrize(
    ("images", "masks", "second"),
    [
        ("x ({}).png", "x ({})_mask.png", "x (2)_mask_1.png"),
        ("images/{}.png", "masks/{}.png", "masks/2.tif"),
        ("images/{}.png", "masks/liver/{}.png", "masks/tumour/2.png"),
    ],
)
def test_several_masks_for_one_image_are_a_problem(images, masks, second):
    expected = lay_out(images, segmentation=masks)
    save(second, index_mask(9))
    data = imfeed.load(TOP, "train")
    np.testing.assert_array_equal(data.sample(2)["segmentation"], expected[images.format(3)]["segmentation"])
    with pytest.raises(imfeed.DataError, match="has 2 masks, such as"):
        data.sample(1)


def test_two_images_of_one_stem_do_not_share_a_mask():
    lay_out("images/{}.png", segmentation="masks/{}.png")
    save("images/2.jpg", photo(9))
    with pytest.raises(imfeed.DataError, match=r"masks/2\.png may be the mask of .* also of another"):
        imfeed.Loader(imfeed.load(TOP, "train"), 1, fields=("segmentation",))


def test_further_kinds_of_masks_are_told_of_until_one_is_chosen():
    first = lay_out("images/{}.png", segmentation="masks/{}.png")
    second = {name: {**each, "segmentation": 4 - each["segmentation"]} for name, each in first.items()}
    for name, each in second.items():
        save(name.replace("images", "masks_v2"), each["segmentation"])
    with pytest.warns(imfeed.DataWarning, match='several masks.*"segmentation": "masks_v2"'):
        assert_samples(imfeed.load(TOP, "train"), first)
    assert_samples(imfeed.load(TOP, "train", pairs={"segmentation": "masks_v2"}), second)
    assert_samples(imfeed.load(TOP, "train", pairs={"segmentation": "masks"}), first)


@pytest.mark.parametrize(("images", "other"), [("images", "overlays"), ("blur", "blur_gamma")])
def test_other_folders_beside_the_pairs_are_left_out(images, other):
    partners = {"segmentation": "masks/{}.png"} if images == "images" else {"target": "sharp/{}.png"}
    expected = lay_out(images + "/{}.png", **partners)
    lay_out(other + "/{}.png")
    lay_out("runs/exp/{}.png")
    with pytest.warns(imfeed.DataWarning, match=f"left out, such as .*{other}"):
        assert_samples(imfeed.load(TOP, "train"), expected)
    assert_samples(imfeed.load(TOP, "train", pairs={"image": images}), expected)


def classes_of_shared_names(folders, suffix="png", *, one_scene=False):
    for number, folder in enumerate(folders.split()):
        lay_out(f"{folder}/{{}}.{suffix}", seed=0 if one_scene else 10 * number)


def assert_read_as_named(data):
    named = imfeed.load(TOP, format="images")
    assert {split: (names_in(each), each.classes, list(each.fields)) for split, each in data.items()} == {
        split: (names_in(each), each.classes, list(each.fields)) for split, each in named.items()
    }


@pytest.mark.parametrize(
    "folders",
    [
        "cat dog",
        "mask no_mask",
        "mask nomask",
        "with_mask without_mask",
        "face face_mask",
        "ski ski_mask",
        "ann bob",
        "color_pencils ski_masks wine_label",
        "low_table high_chair rain_coat wine_label",
        "photo clean",
        "cancer normal",
        "mask normal",
        "target nontarget",
        "rain snow sun",
        "trainA trainB testA testB",
        "train/A train/B",
        "mask_data/train/a mask_data/train/b mask_data/test/a",
    ],
)
def test_classes_that_share_file_names_stay_classes(folders):
    classes_of_shared_names(folders)
    assert_read_as_named(imfeed.load(TOP))


@pytest.mark.parametrize(
    ("folders", "one_scene"),
    [("low high", False), ("blur sharp", False), ("train/noisy train/clean", False), ("low medium high", True)],
)
def test_doubtful_pairs_stay_classes_with_the_call_that_pairs_them(folders, one_scene):
    classes_of_shared_names(folders, one_scene=one_scene)
    image, *_, target = (name.rpartition("/")[2] for name in folders.split())
    with pytest.warns(imfeed.DataWarning, match=f'pairs={{"image": "{image}", "target": "{target}"}}.*format="images"'):
        assert_read_as_named(imfeed.load(TOP))
    data = imfeed.load(TOP, "train", pairs={"image": image, "target": target})
    assert (len(data), data.fields["target"].kind) == (3, "image")
    names = [name.rpartition("/")[2] for name in folders.split()]
    assert imfeed.load(TOP, "train", classes=names).classes == names


@pytest.mark.parametrize(
    ("first", "second", "word"),
    [("{}.jpg", "{}_mask.jpg", "mask"), ("{}.png", "label_{}.png", "label"), ("color/{}.png", "mask/{}.png", "mask")],
)
def test_photos_that_are_named_as_masks_are_doubted(first, second, word):
    lay_out(first)
    lay_out(second, seed=10)
    with pytest.warns(imfeed.DataWarning, match=f'"segmentation": "{word}"}}'):
        assert_read_as_named(imfeed.load(TOP))


def test_small_and_large_images_of_other_names_are_doubted():
    lay_out("LR/{}.png")
    lay_out("HR/{}.png", stems="4 5 6")
    with pytest.warns(imfeed.DataWarning, match="seem to hold pairs"):
        assert_read_as_named(imfeed.load(TOP))


def test_abbreviated_splits():
    train, test = lay_out("imagesTr/{}.png", segmentation="labelsTr/{}.png"), lay_out("imagesTs/{}.png", seed=10)
    assert_samples(imfeed.load(TOP, "train"), train)
    assert_samples(imfeed.load(TOP, "test"), test)


@pytest.mark.parametrize(
    ("folders", "most"), [("cat dog normal low clean", 0), ("cat dog ski_mask", 1), ("P/images P/labels", 10)]
)
def test_few_files_are_opened_however_many_folders_there_are(folders, most, monkeypatch):
    for number in range(12 if "P" in folders else 1):
        for name in folders.replace("P", f"case{number}").split():
            save(f"{name}/{name[0] * ('P' not in folders)}1.png", index_mask(0) if "labels" in name else photo(0))
    opened, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: opened.append(path) or read_bytes(path))
    assert ("segmentation" in imfeed.load(TOP, "train").fields) == ("P" in folders)
    assert len(opened) == most


def test_one_of_several_scales_must_be_chosen():
    expected = lay_out("LR/X2/{}x2.png", target="HR/{}.png", scale=2)
    for number in range(3):
        save(f"LR/X4/{number + 1}x4.png", photo(number)[::2, ::2])
    with pytest.warns(imfeed.DataWarning, match='pairs={"image": "X2", "target": "HR"}'):
        assert_read_as_named(imfeed.load(TOP))
    assert_samples(imfeed.load(TOP, "train", pairs={"image": "X2", "target": "HR"}), expected)


@pytest.mark.parametrize(
    ("images", "partners", "pairs"),
    [
        ("trainA/{}.png", {"target": "trainB/{}.png"}, {"image": "A", "target": "B"}),
        ("high/{}.png", {"target": "low/{}.png"}, {"image": "high", "target": "low"}),
        ("labels/{}.png", {"target": "images/{}.png"}, {"image": "labels", "target": "images"}),
        ("images/{}.png", {"segmentation": "1st_manual/{}.png"}, {"segmentation": "1st_manual"}),
        ("images/{}.png", {"depth": "gt/{}.png"}, {"depth": "gt"}),
        ("volume-{}.png", {"segmentation": "liver-{}.png"}, {"image": "volume", "segmentation": "liver"}),
        ("{}.jpg", {"segmentation": "{}.png"}, {"segmentation": ".png"}),
        ("{}_c1.png", {"target": "{}_c2.png"}, {"image": "c1", "target": "c2"}),
        ("{}.png", {"segmentation": "{}_L.png"}, {"segmentation": "_L"}),
        ("left/{}.png", {"target": "right/{}.png", "depth": "depth/{}.png"}, {"image": "left", "target": "right"}),
    ],
)
def test_pairs_says_what_names_do_not(images, partners, pairs):
    expected = lay_out(images, **partners)
    assert_samples(imfeed.load(TOP, "train", pairs=pairs), expected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"pairs": "masks"}, TypeError, "pairs must give a folder's name"),
        ({"pairs": {"mask": "masks"}}, ValueError, "Each key of pairs"),
        ({"pairs": {"image": "a/b"}}, ValueError, "is a path"),
        ({"pairs": {"image": "rgb", "target": "RGB"}}, ValueError, "another name for each"),
        ({"pairs": {"depth": "dpeth"}}, imfeed.DataError, "'dpeth', but no image"),
        ({"pairs": {"target": "other"}}, imfeed.DataError, "no partners of the same names"),
        ({"pairs": {"depth": "depth"}, "format": "images"}, TypeError, "Leave out format="),
        ({"ignore": 0}, TypeError, "ignore= is for masks"),
        ({"mapping": [1]}, TypeError, "mapping must be a dict"),
        ({"input_half": "top"}, ValueError, "input_half"),
    ],
)
@pytest.mark.filterwarnings("ignore:Files beside the pairs")
def test_wrong_options_are_refused(options, error, message):
    lay_out("rgb/{}.png", depth="depth/{}.png")
    lay_out("other/{}.png", stems="x y")
    with pytest.raises(error, match=message):
        imfeed.load(TOP, **options)


def test_options_for_masks():
    expected = lay_out("images/{}.png", segmentation="masks/{}.png")["images/1.png"]["segmentation"]
    data = imfeed.load(TOP, "train", mapping={0: 9, 1: 0, 2: 0, 3: 1, 4: 1}, ignore=9, segmentation_classes=["a", "b"])
    assert data.fields["segmentation"].classes == ["a", "b"]
    (batch,) = imfeed.Loader(data.take(1), 1, fields=("segmentation",), transforms=[T.Pad(1)])
    np.testing.assert_array_equal(
        batch.segmentation[0], np.pad(np.array([9, 0, 0, 1, 1])[expected], 1, constant_values=9)
    )


@pytest.mark.parametrize("line", ["/home/a b/set/x/{}.png /home/a b/set/gt/{}.png", r"x\{}.png,gt\{}.png"])
def test_a_list_outranks_the_names(line):
    files = lay_out("x/{}.png", segmentation="gt/{}.png")
    write(TOP / "train.txt", f"{line.format(1, 2)}\r\n{line.format(2, 1)}\r\n".encode("utf-8-sig"))
    write(TOP / "val.txt", line.format(3, 3).encode())
    swapped = {f"x/{a}.png": {**files[f"x/{b}.png"], "image": files[f"x/{a}.png"]["image"]} for a, b in ("12", "21")}
    assert_samples(imfeed.load(TOP, "train"), swapped)
    assert_samples(imfeed.load(TOP, "valid"), {"x/3.png": files["x/3.png"]})


def test_a_table_pairs_files_of_other_names():
    expected = lay_out("images/{}.png")
    for number, name in enumerate("cab"):
        expected[f"images/{number + 1}.png"]["segmentation"] = index_mask(number)
        save(f"labels/{name}.png", index_mask(number))
    rows = "".join(f"images/{number}.png,labels/{name}.png\n" for number, name in enumerate("cab", 1))
    write(TOP / "train.csv", f"image_path,mask_path\n{rows}".encode())
    data = imfeed.load(TOP, "train")
    assert_samples(data, expected)
    assert data.classes is None


def test_pairs_survive_caching_and_pickling():
    partners = {"segmentation": "S/masks/{}.png", "depth": "S/depth/{}.png", "target": "S/target/{}.png"}
    for seed, split in enumerate(("train", "test")):
        own = {field: pattern.replace("S", split) for field, pattern in partners.items()}
        expected = lay_out(split + "/input/{}.png", seed=10 * seed, **own)
        assert_samples(pickle.loads(pickle.dumps(imfeed.load(TOP, split).cache())), expected)


def test_a_state_of_the_released_reading_is_refused_with_its_call():
    lay_out("images/{}.png", segmentation="masks/{}.png")
    state = imfeed.Loader(imfeed.load(TOP, "train", format="images"), 2).state_dict()
    with pytest.raises(ValueError, match='pass format="images" to load'):
        imfeed.Loader(imfeed.load(TOP, "train"), 2).load_state_dict(state)


@pytest.mark.parametrize("source", ["top/**/*.png", "packed.zip"])
def test_a_glob_or_an_archive_leaves_masks_out(source):
    expected = lay_out("images/{}.png", segmentation="masks/{}.png")
    shutil.make_archive("packed", "zip", TOP)
    with pytest.warns(imfeed.DataWarning, match="no samples.*load the folder"):
        data = imfeed.load(source, "train")
    assert_images(data, [each["image"] for each in expected.values()])
    assert data.classes is None


def test_an_archive_that_may_hold_pairs_is_doubted():
    lay_out("blur/{}.png", target="sharp/{}.png")
    with pytest.warns(imfeed.DataWarning, match="may be the second image.*unpack"):
        assert imfeed.load(shutil.make_archive("packed", "zip", TOP), "train").classes == ["blur", "sharp"]


def test_masks_saved_as_jpeg_are_found_by_their_look():
    lay_out("images/{}.jpg", stems="1")
    write(TOP / "mask/1.jpg", encoded((mask := np.arange(256).reshape(16, 16) >= 128).astype(np.uint8) * 255, "JPEG"))
    np.testing.assert_array_equal(imfeed.load(TOP, "train").sample(0)["segmentation"], mask)
