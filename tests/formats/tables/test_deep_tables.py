"""`bit_depth="native"` for tables of pixels, against the arrays that were written."""

import pickle

import numpy as np
import pytest
from deep_values import KEPT, NATIVE, assert_holds, values_of

import imfeed

from support import extra


def arrow_table(values, **columns):
    arrow = extra("pyarrow")
    kind = arrow.from_numpy_dtype(values.dtype)
    for _ in values.shape[1:]:
        kind = arrow.list_(kind)
    return arrow.table({"image": arrow.array(values.tolist(), kind), "label": np.arange(len(values)) % 2, **columns})


def write_csv(path, values):
    rows = values.reshape(len(values), -1).tolist()
    lines = [["label", *(f"pixel{at}" for at in range(len(rows[0])))], *([1, *row] for row in rows)]
    path.write_text("\n".join(",".join(map(str, line)) for line in lines))
    return path


@pytest.mark.parametrize("stored", ["uint16", "int16", "float32", "float64", "int32"])
def test_lists_keep_their_type_in_files_and_in_memory(tmp_path, stored):
    extra("pandas")
    table = arrow_table(values := values_of(stored))
    extra("pyarrow.parquet").write_table(table, tmp_path / "a.parquet")
    extra("pyarrow.feather").write_feather(table, tmp_path / "a.arrow")
    options, expected = {"layout": "NHWC", "bands": [4, 0, 1], **NATIVE}, values[..., [4, 0, 1]].astype(KEPT[stored])
    for name in ("a.parquet", "a.arrow"):
        assert_holds(pickle.loads(pickle.dumps(imfeed.load(tmp_path / name, "train", **options))), expected)
    for held in (table, {"image": values}, {"image": list(values)}, table.to_pandas()):
        assert_holds(imfeed.from_table(held, **options), expected)


def test_polars_keeps_its_type():
    table = extra("polars").from_arrow(arrow_table(values := values_of("uint16")))
    assert_holds(imfeed.from_table(table, layout="NHWC", **NATIVE), values)


def test_arrows_tensors_and_a_split_column(tmp_path):
    arrow, values = extra("pyarrow"), values_of("uint16")
    tensors = arrow.FixedShapeTensorArray.from_numpy_ndarray(values)
    assert_holds(imfeed.from_table(arrow.table({"image": tensors}), layout="NHWC", **NATIVE), values)
    table = arrow.table({"image": tensors, "split": ["train", "test"] * 3})
    extra("pyarrow.parquet").write_table(table, tmp_path / "a.parquet")
    assert_holds(imfeed.load(tmp_path / "a.parquet", "test", layout="NHWC", **NATIVE), values[1::2])


def test_the_two_readings_of_one_file_stay_apart(tmp_path):
    values = values_of("uint8", (3, 6, 6, 1))
    path = write_csv(tmp_path / "a.csv", values)
    for _ in range(2):
        assert_holds(imfeed.load(path, "train"), values)
        assert_holds(imfeed.load(path, "train", **NATIVE), values.astype("float32"))


def test_csv_is_float32_and_may_hold_nan(tmp_path):
    values = values_of("float32", (4, 3, 4, 5))
    values[2, 1, 1, 1], values[3, 0, 0, 0] = np.nan, -np.inf
    columns, strings = write_csv(tmp_path / "a.csv", values), tmp_path / "b.csv"
    strings.write_text("label,pixels\n" + "".join(f"1,{' '.join(map(str, each.ravel()))}\n" for each in values))
    for path in (columns, strings):
        assert_holds(
            imfeed.load(path, "train", shape=(3, 4, 5), nan=7, **NATIVE), np.nan_to_num(values, nan=7, neginf=7)
        )
        with pytest.raises(imfeed.DataError, match=rf"sample 2 of .*{path.name}.*nan="):
            imfeed.load(path, "train", shape=(3, 4, 5), **NATIVE).arrays()


def test_cells_may_differ_in_size_and_be_skipped():
    images = [values_of("float32", (6 + at, 7, 5)) for at in range(3)]
    images[1][0, 0, 0] = np.nan
    data = imfeed.from_table({"image": images, "label": [0, 1, 2]}, layout="NHWC", on_error="skip", **NATIVE)
    np.testing.assert_array_equal(data[2][0], images[2], strict=True)
    assert (data.shape, data.labels.tolist()) == (None, [0, 1, 2])
    with pytest.warns(imfeed.DataWarning, match="sample 1 of the table"):
        mean = data.stats()[0]
    np.testing.assert_allclose(mean, np.vstack(images[::2]).mean((0, 1)), atol=1e-5)


def test_refusals_name_the_row_and_the_remedy(tmp_path):
    values = values_of("uint16", (3, 6, 6))
    with pytest.raises(imfeed.DataError, match='bit_depth="native"'):
        imfeed.load(write_csv(tmp_path / "a.csv", values), "train")
    with pytest.raises(imfeed.DataError, match="row 1 of the table are int16"):
        imfeed.from_table({"image": [values[0], values[1].astype("int16")]}, **NATIVE)
    arrow, rows = extra("pyarrow"), values.reshape(3, -1).tolist()
    rows[1][4] = None
    table = arrow.table({"image": arrow.array(rows, arrow.list_(arrow.uint16()))})
    extra("pyarrow.parquet").write_table(table, tmp_path / "a.parquet")
    for opened in (
        lambda: imfeed.load(tmp_path / "a.parquet", "train", **NATIVE),
        lambda: imfeed.from_table(table, **NATIVE),
    ):
        with pytest.raises(imfeed.DataError, match=r"(row|record) 1 .*missing"):
            opened()


def test_rounding_away_most_of_the_contrast_warns_each_time(tmp_path):
    path = write_csv(tmp_path / "a.csv", np.random.default_rng(0).random((4, 6, 6)) / 50)
    for _ in range(2):
        with pytest.warns(imfeed.DataWarning, match='bit_depth="native"'):
            imfeed.load(path, "train", quantize=True)
