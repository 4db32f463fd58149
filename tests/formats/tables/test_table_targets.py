"""Masks and objects in tables, in imagefolder's metadata and in WebDataset shards."""

import csv
import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import DataError, DataWarning

from archives import write_tar
from image_files import encoded
from support import extra, noise, real, write

PHOTOS, SECONDS = noise(4, 40, 60, 3), noise(4, 40, 60, 3, seed=1)
MASKS, DEPTHS = noise(4, 40, 60, seed=2) % 3, noise(4, 40, 60, seed=3).astype(np.uint16) * 99
COLOURS = np.array([(0, 0, 0), (0, 90, 0), (200, 0, 0)], np.uint8)
BOXES = [[[30, 20, 20, 15], [1, 2, 3, 4.5]], [], [[40, 25, 10, 10]], [[35, 22, 25, 18]]]
LABELS = [[2, 0], [], [1], [2]]
NAMES = ["dog", "ant", "cat"]
OBJECTS = [{"bbox": boxes, "category": labels} for boxes, labels in zip(BOXES, LABELS, strict=True)]
STRUCTS = [[{"bbox": box, "label": label} for box, label in zip(*each.values(), strict=True)] for each in OBJECTS]


def corners(boxes):
    return [[x, y, x + width, y + height] for x, y, width, height in boxes]


def assert_objects(dataset, rows=range(4), labels=LABELS):
    dataset = pickle.loads(pickle.dumps(dataset))
    found = [dataset.sample(at)["objects"] for at in range(len(dataset))]
    assert [each["boxes"].tolist() for each in found] == [corners(BOXES[row]) for row in rows]
    assert [each["labels"].tolist() for each in found] == [labels[row] for row in rows]


def assert_maps(dataset, **expected):
    dataset = pickle.loads(pickle.dumps(dataset))
    for name, arrays in expected.items():
        np.testing.assert_array_equal([dataset.sample(at)[name] for at in range(len(dataset))], arrays)


def indexed(mask):
    image = Image.fromarray(mask)
    image.putpalette(COLOURS[::-1].tobytes())
    return image


def write_jsonl(path, rows):
    return write(path, "".join(f"{json.dumps(row)}\n" for row in rows).encode())


def write_pngs(folder, arrays):
    return [write(folder / f"{at}.png", encoded(array)) for at, array in enumerate(arrays)]


@pytest.mark.parametrize("form", ["parquet", "arrow", "memory"])
@pytest.mark.parametrize("as_structs", [False, True])
def test_what_the_datasets_library_writes(tmp_path, form, as_structs):
    datasets = extra("datasets")
    box, label, image = datasets.List(datasets.Value("float32")), datasets.ClassLabel(names=NAMES), datasets.Image()
    parallel = {"bbox": datasets.List(box), "category": datasets.List(label)}
    images = {"pixel_values": PHOTOS, "depth_map": DEPTHS, "conditioning_image": SECONDS, "icon": SECONDS[:, :7, :7]}
    columns = {name: list(map(Image.fromarray, arrays)) for name, arrays in images.items()}
    columns["label"] = list(map(indexed, MASKS))
    features = dict.fromkeys(columns, image) | {
        "objects": datasets.List({"bbox": box, "label": label}) if as_structs else parallel
    }
    table = datasets.Dataset.from_dict(
        columns | {"objects": STRUCTS if as_structs else OBJECTS}, datasets.Features(features)
    )
    if form == "memory":
        with pytest.warns(DataWarning, match="left out: 'icon'"):
            dataset = imfeed.from_table(table, image_key="pixel_values")
    else:
        if form == "parquet":
            table.to_parquet(tmp_path / "train.parquet")
        else:
            table.save_to_disk(tmp_path / "train", num_shards=2)
        dataset = imfeed.load(tmp_path, "train", image_key="pixel_values")
    assert dataset.fields["objects"].classes == NAMES
    assert "icon" not in dataset.fields
    for each in (dataset, dataset.cache()):
        assert_objects(each)
        assert_maps(each, image=PHOTOS, segmentation=MASKS, depth=DEPTHS, conditioning_image=SECONDS)


def write_parquet(path, **columns):
    arrow = extra("pyarrow")
    path.parent.mkdir(exist_ok=True)
    extra("pyarrow.parquet").write_table(arrow.table(columns), path)
    return path


def files(arrays):
    return [None if array is None else {"bytes": encoded(array), "path": None} for array in arrays]


def test_splits_share_colours_and_names(tmp_path):
    named = [{**each, "category": [NAMES[at] for at in each["category"]]} for each in OBJECTS]
    masks = np.array([*MASKS[:3], MASKS[3] % 2 * 2])
    for split, rows in (("train", slice(3)), ("valid", slice(3, 4))):
        columns = {"photo": files(PHOTOS[rows]), "annotation": files(COLOURS[masks[rows]]), "objects": named[rows]}
        write_parquet(tmp_path / f"{split}.parquet", **columns, city=["x"] * len(named[rows]))
    valid = imfeed.load(tmp_path, "valid")
    assert valid.fields["objects"].classes == ["ant", "cat", "dog"]
    assert_objects(valid, [3], {3: [1]})
    assert_maps(valid, segmentation=masks[3:])
    assert_objects(imfeed.load(tmp_path, "valid", classes=NAMES), [3])


def test_a_missing_mask_is_a_problem_and_an_existing_column_wins(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", image=files(PHOTOS[:2]), mask=files([MASKS[0], None]))
    dataset = imfeed.load(path, "train")
    assert len(list(imfeed.Loader(dataset, 2))) == 1
    with pytest.raises(DataError, match=r"no image in the mask of record 1 of .*a\.parquet"):
        imfeed.Loader(dataset, 2, fields=("image", "segmentation"))
    columns = {"image": files(PHOTOS), "label": [0] * 4, "segmentation": [5] * 4, "seg_map": files(MASKS)}
    dataset = imfeed.load(write_parquet(tmp_path / "b.parquet", **columns), "train")
    assert_maps(dataset, segmentation=[5] * 4, seg_map=MASKS)


@pytest.mark.parametrize("library", [dict, "pandas", "polars"])
def test_frames(tmp_path, library):
    names = [path.name for path in write_pngs(tmp_path, PHOTOS)]
    table = {"image": names, "objects": [{**each, "bbox": np.array(each["bbox"], float).tolist()} for each in OBJECTS]}
    table["mask_path"] = [f"masks/{path.name}" for path in write_pngs(tmp_path / "masks", MASKS)]
    if library != "polars":
        table |= {"depth": list(DEPTHS / 4), "target": list(SECONDS)}
    options = {"image_key": "image"} if "target" in table else {}
    dataset = imfeed.from_table(table if library is dict else extra(library).DataFrame(table), root=tmp_path, **options)
    assert_objects(dataset)
    assert_maps(
        dataset,
        image=PHOTOS,
        segmentation=MASKS,
        **({"depth": DEPTHS / 4, "target": SECONDS} if "depth" in table else {}),
    )


def test_a_csv_of_images_and_masks_keeps_its_states(tmp_path, monkeypatch):
    write_pngs(tmp_path / "images", PHOTOS), write_pngs(tmp_path / "masks", MASKS)
    path = write(
        tmp_path / "a.csv", ("image,mask\n" + "".join(f"images/{at}.png,masks/{at}.png\n" for at in range(4))).encode()
    )
    dataset = imfeed.load(path, "train")
    assert dataset.labels is None
    assert_maps(dataset, segmentation=MASKS)
    monkeypatch.setattr("imfeed.formats.tables.table_targets.target_columns", lambda _: {})
    with pytest.warns(DataWarning, match="looks like a file's name"):
        earlier = imfeed.load(path, "train")
    assert earlier.labels is not None
    imfeed.Loader(dataset, 2).load_state_dict(imfeed.Loader(earlier, 2).state_dict())


@pytest.mark.parametrize("box_format", ["xyxy", "cxcywh"])
def test_boxes_that_contradict_the_usual_format(box_format):
    written = corners if box_format == "xyxy" else lambda boxes: [[x + w / 2, y + h / 2, w, h] for x, y, w, h in boxes]
    table = {"image": PHOTOS, "objects": [{**each, "bbox": written(each["bbox"])} for each in OBJECTS]}
    with pytest.warns(DataWarning, match=f'Pass box_format="{box_format}"'):
        imfeed.from_table(table)
    assert_objects(imfeed.from_table(table, box_format=box_format))


def test_boxes_on_the_unit_square():
    table = {"image": PHOTOS[:1], "objects": [{"bbox": [[0.25, 0.5, 0.5, 0.25]], "category": [0]}]}
    with pytest.warns(DataWarning, match="no usual format"):
        imfeed.from_table(table)
    assert imfeed.from_table(table, box_format="xywh").sample(0)["objects"]["boxes"].tolist() == [[15, 20, 45, 30]]
    with pytest.raises(TypeError, match="box_format= is for a table with a column of objects"):
        imfeed.from_table({"image": PHOTOS}, box_format="xyxy")


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ({"bbox": [[1, 2, 3]], "category": [0]}, "four numbers"),
        ({"bbox": [[1, 2, 3, None]], "category": [0]}, "four numbers"),
        ({"bbox": [[1, 2, 3, 4]], "category": [0, 1]}, "1 boxes, but 2"),
        ({"bbox": [[1, 2, 3, 4]], "category": [-1]}, "class -1"),
        ({"bbox": [[1, 2, 3, 4]], "category": [3]}, "not among the 3 classes"),
        ({"bbox": [[1, 2, 3, 4]], "category": ["cat"]}, "names, beside"),
        (7, "not a dict"),
    ],
)
def test_a_bad_row_is_a_problem(tmp_path, cell, fault):
    write_pngs(tmp_path, PHOTOS[:2])
    write_jsonl(
        tmp_path / "metadata.jsonl",
        [{"file_name": f"{at}.png", "objects": each} for at, each in enumerate([OBJECTS[0], cell])],
    )
    dataset = imfeed.load(tmp_path, "train", classes=NAMES)
    assert_objects(dataset.take(1), [0])
    with pytest.raises(DataError, match=rf"Line 2 of .*metadata\.jsonl .*{fault}"):
        imfeed.Loader(dataset, 2, fields=("image", "objects"))


@pytest.mark.parametrize("box_format", [None, "xyxy", "cxcywh"])
@pytest.mark.parametrize("vast", [4e38, 1e308])
def test_a_box_beyond_float32_is_refused_without_an_overflow(box_format, vast):
    table = {"image": PHOTOS[:1], "objects": [{"bbox": [[vast] * 4]}]}
    with pytest.raises(DataError, match="lies far outside"):
        imfeed.from_table(table, box_format=box_format).sample(0)


def test_real_metadata():
    folder = real("targets/hf-objects")
    rows = {
        row["file_name"]: row["objects"]
        for row in map(json.loads, (folder / "train/metadata.jsonl").read_text().splitlines())
    }
    for dataset in (imfeed.load(folder, "train"), imfeed.load(folder / "train/metadata.jsonl", "train")):
        assert len(dataset) == len(rows)
        assert "taken to be xywh" in dataset.explain()
        for sample in map(dataset.sample, range(len(rows))):
            row = rows[sample["path"].rpartition("/")[2]]
            assert sample["objects"]["boxes"].tolist() == corners(row["bbox"])
            assert sample["objects"]["labels"].tolist() == row["category"]


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
@pytest.mark.parametrize("with_card", [False, True])
def test_imagefolder(tmp_path, suffix, with_card):
    masks = np.array([*MASKS[:3], MASKS[3] % 2 * 2])
    for split, own in (("train", [2, 0, 1]), ("test", [3])):
        rows = []
        for at in own:
            names = {
                "file_name": f"images/{at}.png",
                "mask_file_name": f"b/{3 - at}.png",
                "edges_file_name": f"images/e{at}.png",
            }
            for name, array in zip(names.values(), (PHOTOS[at], COLOURS[masks[at]], SECONDS[at]), strict=True):
                write(tmp_path / split / name, encoded(array))
            rows.append(
                {**names, "objects": {**OBJECTS[at], "category": [NAMES[each] for each in LABELS[at]]}, "text": str(at)}
            )
        if suffix == "jsonl":
            write_jsonl(tmp_path / split / "metadata.jsonl", rows)
        else:
            writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
            writer.writeheader(), writer.writerows(rows)
            write(tmp_path / split / "metadata.csv", text.getvalue().encode("utf-8-sig"))
    if with_card:
        paths = "".join(f"  - split: {split}\n    path: {split}/**\n" for split in ("train", "test"))
        write(tmp_path / "README.md", f"---\nconfigs:\n- config_name: default\n  data_files:\n{paths}---\n".encode())
    data = imfeed.load(tmp_path)
    for split, rows in (("test", [3]), ("train", [0, 1, 2])):
        assert data[split].labels is None
        assert_objects(data[split], rows, [[1, 2], [], [0], [1]])
        assert_maps(data[split], image=PHOTOS[rows], segmentation=masks[rows], edges=SECONDS[rows])
    mapping = {tuple(colour): 2 - at for at, colour in enumerate(COLOURS)}
    assert_maps(imfeed.load(tmp_path, "test", mapping=mapping), segmentation=2 - masks[3:])


def test_an_image_without_a_row_is_not_taken_for_background(tmp_path):
    write_pngs(tmp_path / "images", PHOTOS)
    write_jsonl(tmp_path / "metadata.jsonl", [{"file_name": f"{at}.png", "objects": OBJECTS[at]} for at in range(3)])
    dataset = imfeed.load(tmp_path, "train")
    assert_objects(dataset.take(3), range(3))
    with pytest.raises(DataError, match=r"has no row for .*3\.png"):
        dataset.sample(3)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("image", ["png", "rgb.png"])
@pytest.mark.parametrize("documents", [OBJECTS, STRUCTS, [{"objects": each, "n": 1} for each in STRUCTS]])
def test_webdataset(tmp_path, image, documents):
    for shard, rows in enumerate(([0, 1], [2, 3])):
        members = []
        for at in rows:
            own = {image: encoded(PHOTOS[at]), "mask.png": encoded(MASKS[at]), "depth.npy": npy(DEPTHS[at])}
            own |= {"json": json.dumps(documents[at]).encode()} | (
                {"hr.png": encoded(SECONDS[at].repeat(2, 0).repeat(2, 1))} if image == "png" else {}
            )
            members += [(f"{at}.{name}", content) for name, content in own.items()]
        write_tar(tmp_path / f"train-00{shard}.tar", members)
    for _ in range(2):  # the second time from the cache
        dataset = imfeed.load(tmp_path, "train")
        assert_objects(dataset)
        assert_maps(dataset, image=PHOTOS, segmentation=MASKS, depth=DEPTHS)
    if image == "png":
        assert_maps(dataset.cache(), hr=SECONDS.repeat(2, 1).repeat(2, 2))


def test_a_shard_names_a_missing_or_damaged_mask(tmp_path):
    masks = [("0.seg.png", encoded(MASKS[0])[:90]), ("2.seg.png", encoded(MASKS[2]))]
    crops = [(f"{at}.json", b'{"bbox": [1, 2, 3, 4], "label": 1}') for at in range(3)]
    write_tar(tmp_path / "000.tar", sorted([*((f"{at}.png", encoded(PHOTOS[at])) for at in range(3)), *masks, *crops]))
    dataset = imfeed.load(tmp_path, "train")
    assert "objects" not in dataset.fields
    assert_maps(dataset.subset([2]), segmentation=MASKS[2:3])
    for at, message in enumerate(
        [r"the seg beside 0\.png in .*000\.tar .* damaged", r"1\.png in .* has no seg member"]
    ):
        with pytest.raises(DataError, match=message):
            dataset.sample(at)
