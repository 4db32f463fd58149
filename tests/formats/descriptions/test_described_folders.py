import gc
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest

import imfeed

from image_files import assert_images, write_images
from support import extra, real, write


def lay_out(root, images, **files):
    """In the name of a file, `__` stands for a slash and the last `_` for a dot."""
    for name, lines in files.items():
        stem, _, suffix = name.replace("__", "/").rpartition("_")
        write(root / f"{stem}.{suffix}", "".join(f"{line}\n" for line in lines).encode())
    return write_images(root, images.split())


def labels_of(dataset, root):
    """Each sample's label, as its name if it has one, by the sample's path."""
    labels = [None] * len(dataset) if dataset.labels is None else dataset.labels.tolist()
    names = [dataset.classes[y] if dataset.classes and y not in (None, -1) else y for y in labels]
    return {Path(path).relative_to(root).as_posix(): name for path, name in zip(dataset.paths, names, strict=True)}


def read(root, source=".", **options):
    return {split: labels_of(each, root) for split, each in imfeed.load(root / source, **options).items()}


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("train_csv", ["id,breed", "2,pug", "1,akita", "3,pug"]),
        ("trainLabels_csv", ["file;label", "2.png;pug", "1.png;akita", "3.PNG;pug"]),
        ("train_tsv", ["2.png\tpug", "1.png\takita", "3.png\tpug"]),
        ("train_txt", ["# made by hand", "train/2.png pug", "./train/1.png  akita", "train\\3.png pug"]),
        ("train_txt", ["3", "name kind", "2.png pug", "1.png akita", "3.png pug"]),
        ("lists__train_txt", ["C:\\set\\train\\2.png pug", "C:\\set\\train\\1.png akita", "C:\\set\\train\\3.png pug"]),
        ("train__dogs_csv", ["photo,kind", "/old/x/2.png,pug", "/old/x/1.png,akita", "/old/x/3.png,pug"]),
        (
            "train_jsonl",
            [json.dumps({"img": f"{at}.png", "label": y}) for at, y in enumerate(["akita", "pug", "pug"], 1)],
        ),
    ],
)
def test_a_table_labels_the_images_of_its_split_and_leaves_their_order(tmp_path, name, lines):
    submission = ["id,label", "1,pug", "2,pug"]
    images = "train/1.png train/2.png train/3.png test/1.png test/2.png"
    pixels = list(lay_out(tmp_path, images, sample_submission_csv=submission, **{name: lines}).values())
    data = imfeed.load(tmp_path)
    for train in (data["train"], pickle.loads(pickle.dumps(data["train"]))):
        assert_images(train, pixels[:3])
        assert (train.labels.tolist(), train.classes) == ([0, 1, 1], ["akita", "pug"])
    assert_images(data["test"], pixels[3:])
    assert data["test"].labels is None


def test_lists_divide_class_folders_and_only_the_first_fold_counts(tmp_path):
    folds = {"train1": "b/1 a/1", "val1": "a/2", "test1": "b/2", "train2": "a/2 b/2", "val2": "b/1", "test2": "a/1"}
    lists = {f"labels__{name}_txt": entries.split() for name, entries in folds.items()}
    pixels = lay_out(tmp_path, "images/a/1.png images/a/2.png images/b/1.png images/b/2.png", **lists)
    data = imfeed.load(tmp_path)
    assert_images(data["train"], [pixels["images/b/1.png"], pixels["images/a/1.png"]])
    assert {split: each.labels.tolist() for split, each in data.items()} == {"train": [1, 0], "valid": [0], "test": [1]}
    assert len(imfeed.load(tmp_path, "train", format="images")) == 4
    assert read(tmp_path, "labels/train2.txt") == {"train": {"images/a/2.png": "a", "images/b/2.png": "b"}}


def test_lists_choose_photos_and_not_their_masks(tmp_path):
    lists = {"Sets__Main__train_txt": ["x"], "Sets__Main__val_txt": ["y"], "Sets__Main__trainval_txt": ["x", "y"]}
    lay_out(tmp_path, "JPEGImages/x.jpg JPEGImages/y.jpg SegmentationClass/x.png SegmentationClass/y.png", **lists)
    assert read(tmp_path) == {"train": {"JPEGImages/x.jpg": None}, "valid": {"JPEGImages/y.jpg": None}}


def test_a_split_column_and_a_list_of_test_images_take_them_out_of_training(tmp_path):
    rows = ["file,label,split,age", "1.png,a,train,3", "2.png,b,val,4", "3.png,b,train,5"]
    lay_out(tmp_path / "one", "1.png 2.png 3.png", metadata_csv=rows)
    assert read(tmp_path / "one") == {"train": {"1.png": "a", "3.png": "b"}, "valid": {"2.png": "b"}}
    assert imfeed.load(tmp_path / "one", "train").columns["age"].tolist() == [3, 5]
    lay_out(tmp_path / "two", "a/1.png a/2.png b/1.png", test_txt=["a/2.png"])
    assert read(tmp_path / "two") == {"train": {"a/1.png": "a", "b/1.png": "b"}, "test": {"a/2.png": "a"}}


def test_lists_divide_what_another_table_labels(tmp_path):
    labels = ["file,label", "1.png,a", "2.png,b", "3.png,c"]
    lay_out(tmp_path, "1.png 2.png 3.png", train_txt=["1", "3"], test_txt=["2"], labels_csv=labels)
    assert [each.labels.tolist() for each in imfeed.load(tmp_path).values()] == [[0, 2], [1]]


def test_numbers_in_a_list_number_the_class_folders(tmp_path):
    train = ["ant/1.png 1", "bee/1.png 2", "fly/1.png 0"]
    images = "train/ant/1.png train/bee/1.png train/fly/1.png val/1.png val/2.png"
    lay_out(tmp_path, images, train_txt=train, val_txt=["2.png 0", "1.png 2"])
    data = imfeed.load(tmp_path)
    assert (data["train"].labels.tolist(), data["valid"].labels.tolist()) == ([1, 2, 0], [2, 0])
    assert data["train"].classes == data["valid"].classes == ["fly", "ant", "bee"]


def test_a_table_that_lacks_a_class_gets_the_numbers_of_the_training_folders(tmp_path):
    rows = ["v1.png\tfly\t0\t0\t5\t5", "v2.png\tbee\t1\t1\t5\t5"]
    lay_out(
        tmp_path, "train/ant/1.png train/bee/1.png train/fly/1.png val/v1.png val/v2.png", val__val_annotations_txt=rows
    )
    assert imfeed.load(tmp_path, "valid").labels.tolist() == [2, 1]
    with pytest.warns(imfeed.DataWarning, match="2 of the 3 classes"):
        imfeed.load(tmp_path / "val/val_annotations.txt", "valid")


@pytest.mark.parametrize("options", [{}, {"format": "csv"}])
@pytest.mark.parametrize(("last", "train", "valid"), [("0, 1", [1, 0], [0]), ("1, 1", [[0, 1], [1, 0]], [[1, 1]])])
def test_flags_give_classes_unless_any_split_has_two_in_a_row(tmp_path, options, last, train, valid):
    write(tmp_path / "train/_classes.csv", b"filename, sea, dune\n1.png, 0, 1\n2.png, 1, 0\n")
    write(tmp_path / "valid/_classes.csv", f"filename, dune, sea\n1.png, {last}\n".encode())
    write_images(tmp_path, ["train/1.png", "train/2.png", "valid/1.png"])
    data = imfeed.load(tmp_path, **options)
    assert (data["train"].labels.tolist(), data["valid"].labels.tolist()) == (train, valid)
    assert data["valid"].classes == ["sea", "dune"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_metadata_is_read_as_hugging_face_reads_it(tmp_path, suffix):
    datasets, pandas = extra("datasets"), extra("pandas")
    for split, names in {"train": ["p1/b.png", "p0/a.png", "p0/c.png"], "test": ["z.png", "y.png"]}.items():
        write_images(tmp_path / "set" / split, names, seed=len(names))
        rows = [
            {"file_name": name, "label": at % 2, "text": f"é, {name}", "age": at / 2} for at, name in enumerate(names)
        ]
        frame = pandas.DataFrame(rows)
        content = frame.to_csv(index=False) if suffix == "csv" else frame.to_json(orient="records", lines=True)
        write(tmp_path / "set" / split / f"metadata.{suffix}", content.encode())
    with warnings.catch_warnings(action="ignore"):
        theirs = datasets.load_dataset(str(tmp_path / "set"), cache_dir=str(tmp_path / "cache"))
        theirs = {split: list(rows) for split, rows in theirs.items()}
        gc.collect()  # it leaves the files of metadata open
    ours = imfeed.load(tmp_path / "set")
    assert set(ours) == set(theirs)
    for split, rows in theirs.items():
        samples = {sample["text"]: sample for sample in map(ours[split].sample, range(len(ours[split])))}
        assert len(samples) == len(rows)
        for row in rows:
            np.testing.assert_array_equal(samples[row["text"]]["image"], np.asarray(row["image"]))
            assert (samples[row["text"]]["label"], samples[row["text"]]["age"]) == (row["label"], row["age"])


def test_the_label_options_work_from_the_top_folder(tmp_path):
    rows = ["shot,thumb,dx,age,seen", "1.png,2.png,mel,40,a b", "2.png,1.png,nv,55.5,b"]
    lay_out(tmp_path, "part1/1.png part2/2.png", study_csv=rows)

    def labels(**options):
        return imfeed.load(tmp_path, "train", **{"image_key": "shot", **options}).labels.tolist()

    assert labels(label_key="dx") == [0, 1]
    assert labels(label_key="dx", classes=["nv", "bcc", "mel"]) == [2, 0]
    assert labels(label_key="dx", image_key="thumb") == [1, 0]
    assert labels(label_key="age", label_type="value") == [40, 55.5]
    assert labels(label_key="seen", label_type="tags") == [[1, 1], [0, 1]]
    with pytest.raises(TypeError, match=r"label_key='sex' .* no table"):
        labels(label_key="sex")


@pytest.mark.filterwarnings("ignore:.*(guesses|log).csv")
def test_other_tables_change_neither_splits_nor_labels(tmp_path):
    lay_out(tmp_path / "one", "a/1.png b/2.png", guesses_csv=["file,label", "1.png,b", "2.png,b"])
    assert read(tmp_path / "one") == {"train": {"a/1.png": "a", "b/2.png": "b"}}
    results = {"test_predictions_csv": ["file,label", "1.png,b"], "train_csv": ["epoch,loss", "1,7", "2,5"]}
    lay_out(tmp_path / "two", "1.png 2.png", **results)
    with warnings.catch_warnings(action="ignore"):
        assert read(tmp_path / "two") == {"train": {"1.png": None, "2.png": None}}


def test_a_submission_that_is_named_gives_the_test_images(tmp_path):
    lay_out(tmp_path, "train/1.png train/2.png test/1.png test/2.png", sample_submission_csv=["id,label", "2,0", "1,0"])
    assert list(read(tmp_path, "sample_submission.csv")["test"]) == ["test/2.png", "test/1.png"]


def test_copies_of_lists_and_names_of_classes_are_no_cause_for_a_warning(tmp_path):
    files = {
        "meta__train_txt": ["hot_dog/1", "pie/1"],
        "meta__test_txt": ["pie/2"],
        "meta__labels_txt": ["Hot dog", "Pie"],
    }
    lay_out(tmp_path, "images/hot_dog/1.png images/pie/1.png images/pie/2.png", meta__test_json=["{}"], **files)
    assert read(tmp_path)["test"] == {"images/pie/2.png": "pie"}


@pytest.mark.parametrize(
    ("values", "message"), [(range(100, 110), r"without sizes\.csv"), ([-5, 2] * 5, "without labels")]
)
def test_a_table_of_other_things_neither_labels_nor_blocks_the_images(tmp_path, values, message):
    rows = [f"p{at}.png,{value}" for at, value in enumerate(values)]
    lay_out(tmp_path, " ".join(f"p{at}.png" for at in range(10)), sizes_csv=["file,change", *rows])
    with pytest.warns(imfeed.DataWarning, match=message):
        assert imfeed.load(tmp_path, "train").labels is None


def test_a_table_with_blank_labels_gives_none(tmp_path):
    lay_out(tmp_path, "train/1.png test/2.png", train_csv=["file,label", "1.png,a"], test_csv=["file,label", "2.png,"])
    assert read(tmp_path) == {"train": {"train/1.png": "a"}, "test": {"test/2.png": None}}


X, Y = ["file,label", "1.png,x", "2.png,x"], ["file,label", "1.png,y", "2.png,y"]
NONE = {"1.png": None, "2.png": None}


@pytest.mark.parametrize(
    ("files", "message", "train"),
    [
        ({"ann_csv": X, "bob_csv": Y}, "Both .*ann.csv and .*bob.csv could label", NONE),
        ({"labels_csv": X[:2]}, r"no label for .*2\.png \(1 in all\)", {"1.png": "x", "2.png": -1}),
        ({"train_csv": X[:2]}, r"does not name are left out: .*2\.png", {"1.png": "x"}),
        ({"train_csv": [*X, "3.png,x"]}, r"'3\.png' of line 4 .* is not there", {"1.png": "x", "2.png": "x"}),
        ({"train_csv": [*X, "1.png,y"]}, "named again in line 4 .* with other values", NONE),
        ({"train_csv": [*X, "1.png"]}, "train.csv is not used.* Line 4", NONE),
        ({"train_txt": ["1", "2"], "test_txt": ["2"]}, "in two splits", NONE),
        ({"train_csv": X, "metadata_csv": Y}, "metadata.csv is not used|train.csv is not used", None),
        ({"all_csv": ["file,label,split", "1.png,x,train", "2.png,x,test"]}, "splits, which are not used", None),
    ],
)
def test_doubts_are_said(tmp_path, files, message, train):
    lay_out(tmp_path, "1.png 2.png", **files)
    with pytest.warns(imfeed.DataWarning, match=message):
        found = read(tmp_path)["train"]
    assert found == train if train else list(found) == ["1.png", "2.png"]


def test_a_name_is_never_taken_from_another_split_or_guessed_among_several(tmp_path):
    rows = ["file,label", "/old/train/1.png,x", "/old/train/2.png,y"]
    lay_out(tmp_path / "one", "train/1.png test/1.png test/2.png", train_csv=rows)
    with pytest.warns(imfeed.DataWarning, match=r"2\.png' of line 3"):
        assert read(tmp_path / "one") == {
            "train": {"train/1.png": "x"},
            "test": {"test/1.png": None, "test/2.png": None},
        }
    (tmp_path / "one/train/1.png").unlink()
    with pytest.raises(imfeed.DataError, match="2 of 2 are missing"):
        imfeed.load(tmp_path / "one/train.csv", "train")
    lay_out(tmp_path / "two", "a/1.png b/1.png", test_txt=["1.png"])
    with pytest.warns(imfeed.DataWarning, match="fits several images"):
        assert list(read(tmp_path / "two")) == ["train"]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("list.txt", ["my photos/b 1.png great dane", "my photos/a.png pug"]),
        ("list.txt", ["/gone/my photos/b 1.png great dane", "/gone/my photos/a.png pug"]),
        ("list.csv", ["path,label", "D:\\x\\my photos\\b 1.png,great dane", "D:\\x\\my photos\\a.png,pug"]),
        ("list.jsonl", ['{"file_name": "b 1.png", "label": "great dane"}', '{"label": "pug", "file_name": "a.png"}']),
    ],
)
def test_a_list_opens_by_itself_in_its_own_order(tmp_path, name, lines):
    pixels = write_images(tmp_path, ["my photos/b 1.png", "my photos/a.png"])
    data = imfeed.load(write(tmp_path / name, "\n".join(lines).encode()), "train")
    assert_images(data, pixels.values())
    assert (data.labels.tolist(), data.classes) == ([0, 1], ["great dane", "pug"])


def test_a_list_in_another_encoding(tmp_path):
    write_images(tmp_path, ["1.png", "2.png"])
    write(tmp_path / "train.txt", "1.png café\n2.png thé\n".encode("cp1252"))
    with pytest.raises(imfeed.DataError, match=r"line 1 of .*text_encoding="):
        imfeed.load(tmp_path, "train")
    assert imfeed.load(tmp_path, "train", text_encoding="cp1252").classes == ["café", "thé"]


@pytest.mark.filterwarnings("ignore:.*without train_train.txt")
def test_lists_with_further_words_label_only_as_the_sole_candidate(tmp_path):
    files = {
        "train_txt": ["a", "b"],
        "val_txt": ["c"],
        "maker_train_txt": ["a Boeing", "b DHC"],
        "maker_val_txt": ["c DHC"],
    }
    files |= {"train_train_txt": ["a -1", "b 1"], "train_val_txt": ["c 1"]}
    lay_out(tmp_path, "a.png b.png c.png", **files)
    assert read(tmp_path) == {"train": {"a.png": "Boeing", "b.png": "DHC"}, "valid": {"c.png": "DHC"}}
    lay_out(tmp_path, "", model_train_txt=["a B707", "b Otter"], model_val_txt=["c Otter"])
    with pytest.warns(imfeed.DataWarning, match="could label"):
        assert imfeed.load(tmp_path, "train").labels is None


def test_a_name_with_a_number_in_it_is_not_cut_in_silence(tmp_path):
    lay_out(tmp_path, "a.png b.png", train_txt=["a.png Boeing 707", "b.png Boeing 737"])
    with pytest.warns(imfeed.DataWarning, match="label_key="):
        assert imfeed.load(tmp_path, "train").labels is None


def test_a_list_whose_own_images_are_missing_does_not_take_the_training_images(tmp_path):
    lay_out(tmp_path, "train/1.png train/2.png", train_csv=["id,label", "1,a", "2,b"], test_csv=["id", "1", "2"])
    with pytest.warns(imfeed.DataWarning, match=r"test\.csv is not used"):
        assert list(read(tmp_path)) == ["train"]


def test_a_list_beside_masks_finds_the_photos(tmp_path):
    lay_out(tmp_path, "images/a.jpg annotations/trimaps/a.png", annotations__test_txt=["a 3"])
    assert read(tmp_path, "annotations/test.txt") == {"test": {"images/a.jpg": 3}}


def test_cub(tmp_path):
    files = {"images_txt": ["1 001.Auk/x.png", "2 002.Tit/y.png", "3 002.Tit/z.png"], "classes_txt": ["1 001.Auk"]}
    files |= {"image_class_labels_txt": ["3 2", "1 1", "2 2"], "train_test_split_txt": ["2 0", "1 1", "3 1"]}
    lay_out(tmp_path / "CUB", "images/001.Auk/x.png images/002.Tit/y.png images/002.Tit/z.png", **files)
    data = imfeed.load(tmp_path)
    assert labels_of(data["train"], tmp_path / "CUB/images") == {"001.Auk/x.png": "001.Auk", "002.Tit/z.png": "002.Tit"}
    assert data["test"].labels.tolist() == [1]


def test_flowers(tmp_path):
    savemat = extra("scipy.io").savemat
    pixels = list(write_images(tmp_path, [f"jpg/image_{at:05}.jpg" for at in range(1, 5)]).values())
    savemat(tmp_path / "imagelabels.mat", {"labels": np.array([[77, 1, 102, 1]], np.uint8)})
    savemat(tmp_path / "setid.mat", {"trnid": [[3, 2]], "valid": [[4]], "tstid": [[1]]})
    data = imfeed.load(tmp_path)
    assert_images(data["train"], [pixels[2], pixels[1]])
    assert [each.labels.tolist() for each in data.values()] == [[101, 0], [0], [76]]


@pytest.mark.parametrize("number", [1.5, np.nan, np.inf, 1e300])
def test_flowers_whose_labels_are_not_whole(tmp_path, number):
    savemat = extra("scipy.io").savemat
    write_images(tmp_path, [f"jpg/image_{at:05}.jpg" for at in range(1, 4)])
    savemat(tmp_path / "imagelabels.mat", {"labels": [[1, number, 2]]})
    savemat(tmp_path / "setid.mat", {"trnid": [[3]], "valid": [[2]], "tstid": [[1]]})
    with pytest.warns(imfeed.DataWarning) as told:
        assert len(imfeed.load(tmp_path, "train")) == 3
    assert any("labels are not whole numbers" in str(each.message) for each in told)


def test_oxford_pets(tmp_path):
    lists = {
        "annotations__trainval_txt": ["great_dane_1 2 2 1", "Sphynx_1 1 1 1"],
        "annotations__test_txt": ["Sphynx_2 1 1 1"],
    }
    images = "images/great_dane_1.jpg images/Sphynx_1.jpg images/Sphynx_2.jpg annotations/trimaps/Sphynx_1.png"
    lay_out(tmp_path, images, **lists)
    assert read(tmp_path) == {
        "train": {"images/great_dane_1.jpg": "great_dane", "images/Sphynx_1.jpg": "Sphynx"},
        "test": {"images/Sphynx_2.jpg": "Sphynx"},
    }


@pytest.mark.parametrize("source", ["kaggle", "synsets", "devkit"])
def test_imagenets_validation_labels(tmp_path, source):
    write_images(
        tmp_path,
        [*(f"train/n0{at}/1.JPEG" for at in (1, 2, 3)), *(f"val/ILSVRC2012_val_0000000{at}.JPEG" for at in (1, 2))],
    )
    if source == "kaggle":
        rows = [
            "ImageId,PredictionString",
            "ILSVRC2012_val_00000002,n02 1 2 3 4 ",
            "ILSVRC2012_val_00000001,n03 1 2 3 4 n03 5 6 7 8",
        ]
        lay_out(tmp_path, "", LOC_val_solution_csv=rows, LOC_train_solution_csv=[rows[0], "n01/1,n01 1 2 3 4"])
    elif source == "synsets":
        lay_out(tmp_path, "", imagenet_2012_validation_synset_labels_txt=["n03", "n02"])
    else:
        lay_out(tmp_path, "", data__ILSVRC2012_validation_ground_truth_txt=["1", "3"])
        synsets = np.array([(1, "n03"), (2, "n01"), (3, "n02")], [("ILSVRC2012_ID", object), ("WNID", object)])
        extra("scipy.io").savemat(tmp_path / "data/meta.mat", {"synsets": synsets})
    assert [each.labels.tolist() for each in imfeed.load(tmp_path).values()] == [[0, 1, 2], [2, 1]]


def saved_state(dataset):
    loader = imfeed.Loader(dataset, 1, shuffle=True, fields=("id",))
    steps = iter(loader)
    next(steps)
    return loader.state_dict(), [int(batch[0][0]) for batch in steps]


def test_a_state_saved_without_the_tables_resumes_where_the_images_are_the_same(tmp_path):
    lay_out(
        tmp_path, "1.png 2.png 3.png 4.png", labels_csv=["file,label", *(f"{at}.png,{at % 2}" for at in (4, 3, 2, 1))]
    )

    def view(**options):
        return imfeed.concat([imfeed.load(tmp_path, "train", **options).split(1)[0]] * 2)

    state, rest = saved_state(view(format="images"))
    loader = imfeed.Loader(view(), 1, shuffle=True, fields=("id",))
    assert loader.state_dict()["fingerprint"] != state["fingerprint"]
    loader.load_state_dict(state)
    assert [int(batch[0][0]) for batch in loader] == rest
    write_images(tmp_path, ["1.png"], seed=9)
    with pytest.raises(ValueError, match="other data"):
        imfeed.Loader(view(), 1, shuffle=True).load_state_dict(state)


def test_a_state_of_other_images_or_class_numbers_names_the_call(tmp_path):
    lay_out(tmp_path, "a/1.png a/2.png b/1.png")
    state, _ = saved_state(imfeed.load(tmp_path, "train"))
    lay_out(tmp_path, "", train_txt=["a/1.png 1", "a/2.png 1", "b/1.png 0"])
    with pytest.warns(imfeed.DataWarning, match='other numbers.*format="images"'):
        imfeed.Loader(imfeed.load(tmp_path, "train"), shuffle=True).load_state_dict(state)
    lay_out(tmp_path, "", train_txt=["a/1", "b/1"], test_txt=["a/2"])
    with pytest.raises(ValueError, match='format="images"'):
        imfeed.Loader(imfeed.load(tmp_path, "train"), shuffle=True).load_state_dict(state)
    imfeed.Loader(imfeed.load(tmp_path, "train", format="images"), shuffle=True).load_state_dict(state)


def test_real_metadata():
    data = imfeed.load(real("targets/hf-captions"), "train")
    rows = map(json.loads, real("targets/hf-captions/train/metadata.jsonl").read_text().splitlines())
    assert dict(zip((Path(path).name for path in data.paths), data.columns["text"], strict=True)) == {
        row["file_name"]: row["text"] for row in rows
    }


@pytest.mark.parametrize(("folders", "doubt"), [("case1 case2", "named like patients"), ("2 10", "sorted as text")])
def test_class_folders_are_doubted_although_a_list_names_their_images(tmp_path, folders, doubt):
    train, test = ([f"all/{name}/{at}.png" for name in folders.split()] for at in "ab")
    lay_out(tmp_path, " ".join(train + test), train_txt=train, test_txt=test)
    with pytest.warns(imfeed.DataWarning, match=doubt):
        imfeed.load(tmp_path, "train")
    assert imfeed.load(tmp_path, "test", classes=folders.split()).labels.tolist() == [0, 1]


def test_images_that_cannot_be_read_are_told_of_beside_a_table(tmp_path):
    lay_out(tmp_path, "train/a.png train/b.png", train_csv=["id,label", "a,x", "b,y"], train__c_dcm=["scan"])
    with pytest.warns(imfeed.DataWarning, match="does not read are left out: .*c.dcm"):
        assert len(imfeed.load(tmp_path, "train")) == 2


def test_differently_named_lists_in_one_split_are_told_of(tmp_path):
    lists = {
        f"{kind}_{split}_txt": [f"{kind}/{split[:2]}.png 0"] for kind in ("ink", "oil") for split in ("train", "test")
    }
    lay_out(tmp_path, "ink/tr.png ink/te.png oil/tr.png oil/te.png", **lists)
    with pytest.warns(imfeed.DataWarning, match="ink_t.* and .*oil_t.* are named differently"):
        assert len(imfeed.load(tmp_path, "train")) == 2
    assert len(imfeed.load(tmp_path / "ink_train.txt", "train")) == 1
    assert len(imfeed.load([tmp_path / "ink_train.txt", tmp_path / "oil_train.txt"], "train")) == 2


def test_the_training_list_finds_a_folder_that_is_named_for_no_split(tmp_path):
    images = "big/ant/1.png big/bee/2.png val/3.png test/4.png"
    lay_out(tmp_path, images, train_txt=["/ant/1.png 0", "/bee/2.png 1"], val_txt=["3.png 1"])
    assert read(tmp_path) == {
        "train": {"big/ant/1.png": "ant", "big/bee/2.png": "bee"},
        "valid": {"val/3.png": "bee"},
        "test": {"test/4.png": None},
    }


def test_a_list_with_a_further_word_completes_those_of_the_other_splits(tmp_path):
    lists = {"sea_train_small_txt": ["a.png x", "b.png y"], "sea_val_txt": ["c.png y"], "sea_test_txt": ["d.png x"]}
    lay_out(tmp_path, "all/a.png all/b.png all/c.png all/d.png", ATTRIBUTION_txt=["A diver"], **lists)
    assert read(tmp_path) == {
        "train": {"all/a.png": "x", "all/b.png": "y"},
        "valid": {"all/c.png": "y"},
        "test": {"all/d.png": "x"},
    }


def test_a_number_stands_for_the_folder_that_has_it_with_leading_zeros(tmp_path):
    images = "train/01/a.png train/02/b.png train/03/c.png test/d.png test/e.png"
    lay_out(tmp_path, images, test_csv=["id,label", "d,2", "e,1"])
    assert read(tmp_path)["test"] == {"test/d.png": "02", "test/e.png": "01"}


def test_a_list_of_classes_that_contradicts_the_sorted_folders_is_told_of(tmp_path):
    images = "train/ant/a.png train/bee/b.png test/c.png"
    lay_out(tmp_path, images, test_csv=["id,label", "c,0"], classes_txt=["bee", "ant"])
    with pytest.warns(imfeed.DataWarning, match="classes.txt has them in another order"):
        assert read(tmp_path)["test"] == {"test/c.png": "ant"}
    assert read(tmp_path, classes=["bee", "ant"]) == {
        "train": {"train/ant/a.png": "ant", "train/bee/b.png": "bee"},
        "test": {"test/c.png": "bee"},
    }


def test_numbers_that_may_count_the_folders_from_1_are_warned_of(tmp_path):
    images = "train/ant/a.png train/bee/b.png train/fly/f.png test/c.png test/d.png"
    lay_out(tmp_path, images, test_csv=["id,label", "c,1", "d,2"])
    with pytest.warns(imfeed.DataWarning, match="the lowest is 1"):
        read(tmp_path)
    assert read(tmp_path, classes=["ant", "bee", "fly"])["test"] == {"test/c.png": "bee", "test/d.png": "fly"}


@pytest.mark.parametrize("column", ["kfold", "fold", "EncodedPixels", "rle_mask"])
def test_folds_and_masks_in_a_column_are_no_labels(tmp_path, column):
    lay_out(tmp_path, "train/a.png train/b.png", train_csv=[f"id,{column}", "b,1", "a,0"])
    data = imfeed.load(tmp_path, "train")
    assert (data.labels, data.columns[column].tolist()) == (None, [0, 1])


def test_lists_of_one_name_for_another_task_are_told_of_and_further_folds_are_not(tmp_path):
    lists = {"fold1__train_txt": ["a"], "fold1__test_txt": ["b"], "fold2__train_txt": ["b"], "fold2__test_txt": ["a"]}
    lay_out(tmp_path, "all/a.png all/b.png", **lists)
    assert list(read(tmp_path)["train"]) == ["all/a.png"]
    (tmp_path / "fold2").rename(tmp_path / "outlines")
    with pytest.warns(imfeed.DataWarning, match=r"fold1/t\w+.txt is not used"):
        assert list(read(tmp_path)["train"]) == ["all/b.png"]


def test_the_test_lists_of_further_folds_do_not_join_the_first(tmp_path):
    lists = {f"fold{at}__test_txt": [name] for at, name in enumerate("abc")}
    lists |= {f"fold{at}__train_txt": list("abc".replace(name, "")) for at, name in enumerate("abc")}
    lay_out(tmp_path, "all/a.png all/b.png all/c.png", **lists)
    assert read(tmp_path) == {"train": {"all/b.png": None, "all/c.png": None}, "test": {"all/a.png": None}}


def test_a_table_does_not_silence_the_doubt_about_splits_among_classes(tmp_path):
    names = [f"{folder}/{at}.png" for at, folder in enumerate(["ant", "bee", "cow", "doe", "elk", "test", "train"])]
    lay_out(tmp_path, " ".join(names), metadata_csv=["file_name,age", *(f"{name},3" for name in names)])
    with pytest.warns(imfeed.DataWarning, match="look like different splits"):
        assert len(imfeed.load(tmp_path, "train")) == 7
