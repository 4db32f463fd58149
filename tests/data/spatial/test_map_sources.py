import pickle

import numpy as np
import pytest
from PIL import Image, ImageFilter

from imfeed import DataError, DataWarning
from imfeed.data.sources.file_blobs import FileBlobs, FileGroup, ListedFiles
from imfeed.data.spatial import mask_survey, stored_maps
from imfeed.data.spatial.map_sources import MaskSet, depth_field

from support import real

BLACK, RED, GREEN, BLUE, WHITE = (0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)


def bands(*values, dtype=np.uint8):
    """Each value or colour fills 16 rows of 16."""
    return np.array(values, dtype)[:, None].repeat(16, 0).repeat(16, 1)


def indexed(values, *colours):
    image = Image.fromarray(bands(*values))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def blobs(folder, masks, suffix="png"):
    folder.mkdir(exist_ok=True)
    names = [f"{at:03}.{suffix}" for at in range(len(masks))]
    for name, mask in zip(names, masks, strict=True):
        (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(folder / name)
    return FileBlobs([FileGroup.of(folder, names)], str(folder))


def read(field, sample):
    return field.columns.parts[0].reader.read(np.array([sample])).image(0)[..., 0]


def numbers(masks, sample, split="all"):
    return read(masks.field(split), sample)[8::16, 8].tolist()


@pytest.fixture
def reads(monkeypatch):
    seen, decode = [], stored_maps.decode_values
    monkeypatch.setattr(stored_maps, "decode_values", lambda *a, **k: seen.append(1) or decode(*a, **k))
    return seen


@pytest.mark.parametrize(
    ("masks", "expected", "words"),
    [
        ([bands(0, 3), bands(255, 0)], [[0, 3], [255, 0]], "values are read as stored"),
        ([bands(0, 0), bands(255, 0)], [[0, 0], [1, 0]], "only 0 and 255"),
        ([bands(0, 128, 255)], [[0, 128, 255]], "as stored"),
        ([bands(0, 700, dtype=np.uint16), bands(2, 1)], [[0, 700], [2, 1]], "as stored"),
        ([bands(BLACK, WHITE), bands(255, 0), bands(1, 0, dtype=bool)], [[0, 1], [1, 0], [1, 0]], "only 0 and 255"),
        ([bands(BLACK, (2, 2, 2))], [[0, 2]], "as stored"),
        ([bands(RED, BLACK), bands(GREEN, BLUE), bands(0, 0)], [[3, 0], [2, 1], [0, 0]], "(255, 0, 0) → 3"),
        ([indexed([0, 2], RED, GREEN, BLUE), indexed([1], RED, GREEN, BLUE)], [[0, 2], [1]], "palette indices"),
        ([indexed([0, 255], *[BLACK] * 255, WHITE)], [[0, 255]], "palette indices"),
        ([indexed([0, 1], BLACK, RED), indexed([0, 1], BLACK, GREEN)], [[0, 2], [0, 1]], "sorted order"),
        ([indexed([0, 1], RED, BLUE), bands(GREEN, RED)], [[2, 0], [1, 2]], "sorted order"),
        ([indexed([0, 1], BLACK, RED), bands(0, 5)], [[0, 1], [0, 5]], "palette indices"),
        ([indexed([0, 1], WHITE, BLACK), bands(0, 255)], [[1, 0], [0, 1]], "only 0 and 255"),
        ([indexed([0, 1], BLACK, (7, 7, 7)), bands(0, 5)], [[0, 7], [0, 5]], "grey levels"),
    ],
)
def test_rules(tmp_path, masks, expected, words):
    found = MaskSet.of_files({"all": blobs(tmp_path, masks)})
    assert [numbers(found, at) for at in range(len(masks))] == expected
    assert words in str(found.rule)


def test_all_splits_share_the_rule_also_after_pickling(tmp_path):
    for train, val, expected in ([(0, 4), (0, 255), [0, 255]], [(BLACK, BLUE), (RED, BLACK), [2, 0]]):
        splits = {
            "train": lambda own=train: blobs(tmp_path / "a", [bands(*own)]),
            "val": blobs(tmp_path / "b", [bands(*val)]),
        }
        field = pickle.loads(pickle.dumps(MaskSet.of_files(splits).field("val")))
        assert read(field, 0)[8::16, 8].tolist() == expected


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_soft_edges_are_thresholded(tmp_path, suffix):
    disc = (np.hypot(*np.mgrid[-30:30, -30:30]) < 17) * np.uint8(255)
    soft = Image.fromarray(disc).filter(ImageFilter.GaussianBlur(suffix == "png" and 1))
    masks = MaskSet.of_files({"all": blobs(tmp_path, [soft, disc * 0], suffix)})
    np.testing.assert_array_equal(read(masks.field("all"), 0), np.array(Image.open(tmp_path / f"000.{suffix}")) >= 128)
    assert not read(masks.field("all"), 1).any()


@pytest.mark.parametrize(("values", "named"), [((0, 128, 255), "128"), ((0, 1), "1"), ((BLACK, RED), "mapping")])
def test_a_jpeg_of_classes_is_refused_without_a_mapping(tmp_path, values, named):
    files = blobs(tmp_path, [bands(*values)], "jpg")
    with pytest.raises(DataError, match=rf"000\.jpg .*{named}"):
        numbers(MaskSet.of_files({"all": files}), 0)
    mapping = {value: at for at, value in enumerate(values)}
    assert numbers(MaskSet.of_files({"all": files}, mapping=mapping), 0) == list(range(len(values)))


@pytest.mark.parametrize(
    ("usual", "odd", "named"),
    [
        (bands(0, 2), bands(BLACK, RED), r"colour \(255, 0, 0\)"),
        (bands(0, 2), bands(0, 300, dtype=np.uint16), "300"),
        (bands(0, 255), bands(0, 1, 255), "value 1"),
        (indexed([0, 1], BLACK, RED, GREEN, BLUE), indexed([0, 1], BLACK, GREEN), r"index 1 as \(0, 255, 0\)"),
    ],
)
def test_a_mask_that_contradicts_the_probes_is_named(tmp_path, monkeypatch, reads, usual, odd, named):
    monkeypatch.setattr(mask_survey, "_MANY", 17)
    masks = MaskSet.of_files({"all": blobs(tmp_path, [usual, odd, *[usual] * 58])})
    masks.field("all")
    assert not reads
    numbers(masks, 0)
    assert len(reads) < 40
    with pytest.raises(DataError, match=rf"001\.png .*{named}"):
        numbers(masks, 1)


@pytest.mark.parametrize(("usual", "rare"), [((BLACK, RED), (BLUE, RED)), ((0, 0), (255, 0))])
def test_a_full_scan_finds_the_rare_mask_and_is_cached(tmp_path, monkeypatch, reads, usual, rare):
    monkeypatch.setattr(mask_survey, "_MANY", 17)
    files = blobs(tmp_path / "masks", [bands(*usual), bands(*rare), *[bands(*usual)] * 58])
    assert numbers(MaskSet.of_files({"all": files}), 1)[0] == 1
    reads.clear()
    assert numbers(MaskSet.of_files({"all": files}), 1)[0] == 1
    assert len(reads) == 17


def test_mapping_and_classes(tmp_path):
    files = {"all": blobs(tmp_path, [bands(1, 2, 255), bands(1, 9)])}
    masks = MaskSet.of_files(files, mapping={1: 0, 2: 300, 255: -1}, ignore=-1)
    assert numbers(masks, 0) == [0, 300, -1]
    with pytest.raises(DataError, match=r"001\.png holds the value 9, which the mapping lacks"):
        numbers(masks, 1)
    masks = MaskSet.of_files(files, classes=list("abcdefghi"))
    assert numbers(masks, 0) == [1, 2, 255]
    with pytest.raises(DataError, match=r"001\.png holds the class 9, but the classes are 0 to 8"):
        numbers(masks, 1)


def test_a_format_may_say_that_values_are_classes(tmp_path):
    assert numbers(MaskSet.of_files({"all": blobs(tmp_path, [bands(0, 255)])}, as_stored=True), 0) == [0, 255]


def test_two_binary_conventions_are_doubted(tmp_path):
    with pytest.warns(DataWarning, match="only 0 and 255, but"):
        numbers(MaskSet.of_files({"all": blobs(tmp_path, [bands(0, 255), bands(0, 1)] * 2)}), 0)


def test_few_greys_on_edges_are_soft_or_doubted(tmp_path):
    disc = Image.fromarray((np.hypot(*np.mgrid[-30:30, -30:30]) < 17) * np.uint8(255))
    halved = np.array(disc.reduce(2))
    assert len(np.unique(halved)) == 5
    np.testing.assert_array_equal(read(MaskSet.of_files({"a": blobs(tmp_path, [halved])}).field("a"), 0), halved >= 128)
    lined = np.where(halved % 255, np.uint8(128), halved)
    with pytest.warns(DataWarning, match="thin grey lines"):
        np.testing.assert_array_equal(read(MaskSet.of_files({"a": blobs(tmp_path, [lined])}).field("a"), 0), lined)
    tiny = np.array([[0, 0, 0, 0, 255, 130, 140, 150]], np.uint8)
    np.testing.assert_array_equal(read(MaskSet.of_files({"a": blobs(tmp_path, [tiny])}).field("a"), 0), tiny)


def files_of(paths):
    return ListedFiles(map(str, paths), "real")


def test_real_masks_whose_palettes_differ_go_by_colour():
    paths = sorted(real("targets/masks-colour").rglob("masks/*.png"))
    colours = [np.array(Image.open(path).convert("RGB")).astype(int) @ [65536, 256, 1] for path in paths]
    every = np.unique(np.concatenate([each.ravel() for each in colours]))
    field = MaskSet.of_files({"all": files_of(paths)}).field("all")
    for at, each in enumerate(colours):
        np.testing.assert_array_equal(read(field, at), every.searchsorted(each))


@pytest.mark.parametrize(
    "pattern", ["voc-masks/**/*.png", "masks-camvid/**/trainannot/*.png", "microscopy-16bit/**/*mask*"]
)
def test_real_indices(pattern):
    paths = [path for path in real("targets").glob(pattern) if path.is_file()]
    np.testing.assert_array_equal(
        read(MaskSet.of_files({"all": files_of(paths)}).field("all"), 0), Image.open(paths[0])
    )


def test_depth_is_read_as_stored(tmp_path):
    paths = sorted(real("targets/depth-16bit").rglob("*.depth.png"))
    np.testing.assert_array_equal(read(depth_field(files_of(paths)), 2), np.array(Image.open(paths[2])), strict=True)
    with pytest.raises(DataError, match=r"000\.png has colours"):
        read(depth_field(blobs(tmp_path, [bands(RED)])), 0)
