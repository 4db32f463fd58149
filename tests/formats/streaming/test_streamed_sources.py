"""What `load(url, stream=True)` finds out about shards, what that costs, and what the data set then offers."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import imfeed
from imfeed import transforms as T
from imfeed.core.home import home
from imfeed.tools.cli import main

from archives import write_tar
from served_shards import CLASSES, bytes_kept, pixels, png, write_shards
from stand_ins import stand_in
from support import everything, extra, noise
from tfrecords import write_records

COUNTS = [4, 6, 3, 5, 4, 5]
TARS = [f"train-{shard:05}-of-00006.tar" for shard in range(6)]


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def stream(web, path="", split="train", **options):
    return imfeed.load(f"{web.url}/{path}", split, stream=True, **options)


def assert_whole(data, count=27):
    batches = list(imfeed.Loader(data, 5, dtype="uint8"))
    np.testing.assert_array_equal(everything(batches), list(map(pixels, range(count))))
    np.testing.assert_array_equal(everything(batches, "label"), np.arange(count) % CLASSES)


DESCRIPTIONS = {
    "open_clip": {"sizes.json": dict(zip(TARS, COUNTS, strict=True))},
    "timm": {"_info.json": {"splits": {"train": {"filenames": TARS, "shard_lengths": COUNTS}}}},
    "img2dataset": {f"{name[:-4]}_stats.json": {"successes": n} for name, n in zip(TARS, COUNTS, strict=True)},
}


@pytest.mark.parametrize("writer", DESCRIPTIONS)
def test_webdataset_metadata_gives_the_counts(web, writer):
    write_shards(web.folder, COUNTS)
    (web.folder / TARS[0]).with_suffix(".parquet").write_bytes(b"addresses and captions")
    for name, document in DESCRIPTIONS[writer].items():
        (web.folder / name).write_text(json.dumps(document))
    data = stream(web)
    assert (len(data), web.shards()) == (27, [])
    assert_whole(data)


def test_a_count_that_is_wrong_is_an_error_that_names_the_shard(web):
    write_shards(web.folder, COUNTS)
    (web.folder / "sizes.json").write_text(json.dumps(dict.fromkeys(TARS, 4)))
    with pytest.raises(imfeed.DataError, match=f"{TARS[1]} holds 6 samples .* 4 are promised by sizes.json"):
        assert_whole(stream(web))


def test_tfds_gives_splits_counts_and_classes(web):
    for split, counts in (("train", [2, 3]), ("validation", [1])):
        for shard, count in enumerate(counts):
            rows = [{"image": png(pixels(n)), "label": [n % 2]} for n in range(count)]
            write_records(web.folder / f"my_set-{split}.tfrecord-{shard:05}-of-{len(counts):05}", rows)
    splits = [{"name": "train", "shardLengths": ["2", "3"]}, {"name": "validation", "shardLengths": ["1"]}]
    (web.folder / "dataset_info.json").write_text(json.dumps({"splits": splits}))
    (web.folder / "label.labels.txt").write_text("no\nyes\n")
    data = stream(web, split=None)
    assert ({split: len(each) for split, each in data.items()}, web.shards()) == ({"train": 5, "valid": 1}, [])
    assert (data["train"].classes, data["train"][3][1]) == (["no", "yes"], 1)


@pytest.mark.parametrize("has_ranges", [True, False])
def test_parquet_footers_give_the_counts_once(web, has_ranges):
    write_shards(web.folder, [0, *COUNTS] if has_ranges else COUNTS, "parquet")
    web.ranges = has_ranges
    assert (len(stream(web)), bool(web.shards())) == (27, not has_ranges)
    web.requests.clear()
    data = stream(web)
    assert not [path for command, path in web.requests if command == "GET" and path.endswith(".parquet")]
    assert_whole(data)


def test_a_pass_is_announced_bounded_and_remembered_until_a_shard_changes(web, caplog):
    write_shards(web.folder, COUNTS)
    size, kept = 2 * (web.folder / TARS[1]).stat().st_size, []
    web.tamper = lambda _: kept.append(bytes_kept())
    with caplog.at_level(logging.WARNING, "imfeed"):
        assert len(stream(web, cache_size=size)) == len(stream(web, cache_size=size)) == 27
    assert ["Reading all 6 train shards" in message for message in caplog.messages] == [True]
    assert (web.shards(), max(kept) <= size) == (TARS, True)
    write_shards(web.folder, [*COUNTS[:5], 30])
    assert_whole(stream(web), 52)
    with pytest.raises(ValueError, match=r"needs cache_size=\d+"):
        stream(web, "train-*", cache_size="1kB")


@pytest.mark.parametrize(
    "source", ["", "train/*.tar", "train/train-{00000..00005}-of-00006.tar", "imfeed-index.json", "unlisted"]
)
def test_with_a_manifest_no_shard_is_asked_after(web, source):
    write_shards(web.folder / "train", COUNTS), write_shards(web.folder / "val", [2], split="val")
    assert "29 samples in 7 shards" in run("index", web.folder)
    if source == "unlisted":
        source, web.tamper = "", lambda handler: handler.path.endswith("/") and handler.reply(b"", 403)
    data = stream(web, source)
    assert (len(data), data.num_classes, data.classes) == (27, CLASSES, None)
    assert not [path for _, path in web.requests if path.endswith(".tar")]
    assert_whole(data)
    assert len(imfeed.load(web.folder, "train")) == 27  # and the manifest is no stray file there


def test_a_manifest_is_the_same_from_a_url_and_new_shards_are_not_missed(web):
    write_shards(web.folder, COUNTS)
    assert f"Upload it as {web.url}/imfeed-index.json" in run("index", f"{web.url}/", "--cache-size", "70kB")
    run("index", web.folder)
    manifest = json.loads(Path("imfeed-index.json").read_text())
    assert manifest == json.loads((web.folder / "imfeed-index.json").read_text())
    assert (manifest["version"], [shard["samples"] for shard in manifest["shards"]]) == (1, COUNTS)
    write_tar(web.folder / "train-99.tar", [("0.png", png(pixels(27))), ("0.cls", b"6")])
    assert_whole(stream(web), 28)


def test_the_first_version_of_the_manifest_stays_readable(web):
    (web.folder / "imfeed-index.json").write_text(
        '{"version": 1, "format": "webdataset", "options": {}, "classes": ["a", "b"], "channels": 3, "shards": ['
        '{"name": "test-0.tar", "size": 10240, "samples": 3, "crc32c": 7, "highest_label": 1}]}'
    )
    data = stream(web, "imfeed-index.json", "test")
    assert (len(data), data.classes) == (3, ["a", "b"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved | {"version": 2}, "has version 2.*Upgrade"),
        (lambda saved: saved | {"shards": []}, "lists no shard"),
        (lambda saved: saved | {"shards": saved["shards"] * 2}, "one twice"),
        (lambda saved: saved | {"classes": "ab"}, "its 'classes' is 'ab'"),
        (lambda saved: saved | {"shards": [saved["shards"][0] | {"name": "../a.tar"}]}, "it lists '../a.tar'"),
        (lambda saved: saved | {"shards": [saved["shards"][0] | {"samples": "4"}]}, "its 'samples' is '4'"),
        (lambda saved: saved | {"format": "tar"}, "its 'format' is 'tar'"),
        (lambda saved: [saved], "is damaged"),
    ],
)
def test_a_bad_manifest_is_named(web, change, message):
    run("index", write_shards(web.folder, [2]))
    path = web.folder / "imfeed-index.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    with pytest.raises(imfeed.DataError, match=f"imfeed-index.json .*{message}|{message}"):
        stream(web)


@pytest.mark.parametrize(("format", "has_manifest"), [("webdataset", False), ("parquet", False), ("parquet", True)])
@pytest.mark.parametrize("label_type", [None, "tags"])
def test_class_names_get_the_same_numbers_in_all_shards_and_splits(web, format, has_manifest, label_type):
    write_shards(web.folder, COUNTS, format, label=lambda number: "zyxwv"[number // 6])
    write_shards(web.folder, [2], format, "test", label=lambda _: "a")
    if has_manifest:
        run("index", web.folder, *["--label-type", "tags"] * bool(label_type))
    local, data = imfeed.load(web.folder, label_type=label_type), stream(web, split=None, label_type=label_type)
    for split in ("train", "test"):
        np.testing.assert_array_equal(everything(imfeed.Loader(data[split], 4), "label"), local[split].labels)
        assert data[split].classes == list("avwxyz")


def test_a_split_that_came_after_the_manifest_shares_the_numbers_of_the_others(web):
    run("index", write_shards(web.folder, [2, 2], "parquet", label=lambda number: "yz"[number // 2]))
    write_shards(web.folder, [2], "parquet", "test", label=lambda number: "ay"[number])
    data = stream(web, split=None)
    assert [everything(imfeed.Loader(data[split]), "label").tolist() for split in data] == [[1, 1, 2, 2], [0, 1]]


def test_shards_that_declare_other_classes_are_refused(web):
    arrow = extra("pyarrow")
    for shard, names in enumerate((["cat", "dog"], ["dog", "cat"])):
        features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": names}}}}
        table = arrow.table({"image": [png(pixels(0))], "label": [0]}, metadata={"huggingface": json.dumps(features)})
        extra("pyarrow.parquet").write_table(table, web.folder / f"train-{shard}.parquet")
    with pytest.raises(imfeed.DataError, match=r"'label' means another thing in .*train-1\.parquet"):
        list(imfeed.Loader(stream(web)))
    assert "differ in their classes" in run("index", web.folder, status=1)


def test_class_names_are_found_above_the_folders_of_the_splits(web):
    write_shards(web.folder / "train", COUNTS, "tfrecord")
    (web.folder / "labels.txt").write_text("\n".join("gfedcba"))
    assert stream(web).classes == imfeed.load(web.folder, "train").classes == list("gfedcba")


def test_mixing_needs_the_number_of_classes_of_the_whole(web):
    write_shards(web.folder, COUNTS, "parquet")
    data = stream(web)
    with pytest.raises(ValueError, match="does not say how many classes"):
        next(iter(imfeed.Loader(data, 2, transforms=[T.MixUp(1.0)])))
    with pytest.warns(imfeed.DataWarning, match="num_classes fetches all 6 shards"):
        assert data.num_classes == CLASSES
    assert next(iter(imfeed.Loader(data, 2, transforms=[T.MixUp(1.0)]))).label.shape == (2, CLASSES)


def test_grey_shards_among_those_with_colour_never_lose_a_colour_in_silence(web):
    for shard, channels in enumerate((1, 3, 1)):
        write_tar(web.folder / f"{shard:03}.tar", [("0.png", png(noise(4, 4, channels).squeeze())), ("0.cls", b"0")])
    local = imfeed.load(web.folder, "train").arrays()[0]
    np.testing.assert_array_equal(everything(imfeed.Loader(stream(web), dtype="uint8")), local)
    (web.folder / "sizes.json").write_text(json.dumps({f"{shard:03}.tar": 1 for shard in range(3)}))
    with pytest.raises(imfeed.DataError, match=r"001\.tar has images with 3 channels.*channels=3"):
        list(imfeed.Loader(stream(web, "*.tar")))
    np.testing.assert_array_equal(everything(imfeed.Loader(stream(web, "*.tar", channels=3), dtype="uint8")), local)


def test_a_card_on_the_hub_chooses_the_files(tmp_path, monkeypatch):
    configs = "[{config_name: a, data_files: [{split: test, path: a/*}]}, {config_name: b, data_files: b/*}]"
    card = f"---\nconfigs: {configs}\n---\n"
    write_shards(tmp_path / "a", COUNTS, "parquet", "part"), write_shards(tmp_path / "b", [1], "parquet")
    files = {path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in tmp_path.glob("*/*.parquet")}
    with stand_in("hf", monkeypatch, files | {"README.md": card.encode()}) as hub:
        data = imfeed.load(hub.top, stream=True, config_name="a", storage_options=hub.options)
        assert list(data) == ["test"]
        assert_whole(data["test"])


def test_what_would_be_read_wrongly_is_refused(web):
    arrow = extra("pyarrow")
    table = arrow.table({"image": [png(pixels(0))] * 2, "split": ["train", "test"]})
    extra("pyarrow.parquet").write_table(table, web.folder / "all.parquet")
    with pytest.raises(imfeed.DataError, match="puts its rows into train and test"):
        stream(web, "all.parquet")[0]
    write_tar(web.folder / "photos.tar", [(f"{name}/0.png", png(pixels(0))) for name in ("cat", "dog")])
    with pytest.raises(imfeed.DataError, match="archive of a folder"):
        stream(web, "photos.tar")
    with pytest.raises(imfeed.DataError, match="formats parquet and webdataset"):
        stream(web)
    np.savez(web.folder / "train.npz", images=noise(2, 4, 4))
    with pytest.raises(imfeed.DataError, match=rf"^{web.url}/train\.npz is not named as a shard is"):
        stream(web, "train.npz")
    write_shards(web.folder / "gap", COUNTS)
    (web.folder / "gap" / TARS[2]).unlink()
    with pytest.raises(imfeed.DataError, match=f"{TARS[2]} is missing"):
        stream(web, "gap/")


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("shapes", {"stream": True}, "stream=True is for URLs"),
        ("shapes", {"cache_size": 10}, "Pass stream=True too"),
        (None, {"stream": True, "cache_size": "much"}, 'a size such as "50GB"'),
        (None, {"stream": True, "download": False}, "download=False cannot hold"),
        (None, {"stream": True, "format": "numpy"}, "format of streamed data must be one of"),
        (None, {"stream": True, "lable_key": "cls"}, "Did you mean 'label_key'"),
    ],
)
def test_wrong_arguments(web, source, arguments, message):
    write_shards(web.folder, [1])
    with pytest.raises((ValueError, TypeError), match=message):
        imfeed.load(source or f"{web.url}/", **arguments)
    assert not web.shards()


def test_samples_by_position_and_what_needs_them_all(web):
    run("index", write_shards(web.folder, COUNTS))
    data, local = stream(web, cache_size="65kB"), imfeed.load(web.folder, "train")
    assert repr(data) == "<imfeed.Dataset: 27 images, streamed from 6 shards>"
    np.testing.assert_equal([data[-1], data[10], data[11]], [local[-1], local[10], local[11]])
    np.testing.assert_equal(data.sample(12), local.sample(12) | {"path": f"{web.url}/{TARS[2]}/12.png"})
    assert (data.fields, data.shape, data.dtype, len(web.shards())) == (local.fields, (8, 8, 3), np.uint8, 2)
    assert "from imfeed-index.json" in data.explain()
    np.testing.assert_equal(list(data), list(local))
    with pytest.warns(imfeed.DataWarning, match=r"reading its labels fetches all 6 shards \(\d+"):
        np.testing.assert_array_equal(data.labels, local.labels)
    with pytest.warns(imfeed.DataWarning, match="reading its columns"):
        np.testing.assert_equal(dict(data.columns), dict(local.columns))
    with pytest.warns(imfeed.DataWarning, match=f"those of a sample: the 20 of 27 images in {web.url}") as caught:
        statistics = data.stats()
    is_named = np.repeat([name in str(caught[0].message) for name in TARS], COUNTS)
    assert statistics == local.subset(is_named).stats()
    for call in (data.cache, data.arrays, lambda: data.subset([0]), lambda: imfeed.concat([data, local])):
        with pytest.raises(ValueError, match="needs all the samples at hand"):
            call()
    assert bytes_kept() <= 65_000


def test_parts_are_cut_by_shard_and_keep_their_ids(web):
    run("index", write_shards(web.folder, COUNTS))
    data, shard_of = stream(web), np.repeat(np.arange(6), COUNTS)

    def ids(part):
        batches = list(imfeed.Loader(part, 4, shuffle=True, fields=("id", "image"), dtype="uint8"))
        np.testing.assert_array_equal(everything(batches), list(map(pixels, everything(batches, "id"))))
        return sorted(everything(batches, "id"))

    for rest, held in (data.split(0.3), data.split(1), data.folds(3)[1]):
        assert sorted(ids(rest) + ids(held)) == list(range(27))
        assert set(shard_of[ids(rest)]).isdisjoint(shard_of[ids(held)])
    assert abs(len(data.split(0.3)[1]) - 8) <= 3
    assert (ids(data.split(9, shuffle=False)[1]), ids(data.take(12))) == (list(range(18, 27)), list(range(12)))
    with pytest.raises(ValueError, match="split by shard"):
        data.split(0.3, stratify=True)


def test_commands_and_configs_work_on_a_sample_that_they_name(web):
    run("index", write_shards(web.folder, COUNTS))
    source, entries = (f"{web.url}/", "--stream", "--cache-size", "1MB"), set(home().glob("cache/*"))
    assert "train: 27 images of 8×8×3\n  sample   all but the count is from the 20 of 27 images" in run("info", *source)
    report = imfeed.check(stream(web))
    assert (report.ok, report.findings[0].kind) == (True, "sampled")
    assert all("the 20 of 27" in form for form in (str(report), report.to_html(), json.dumps(report.to_dict())))
    with warnings.catch_warnings(action="always"):
        assert all("only a sample" in run(command, *source) for command in ("check", "show"))
    assert (len(set(web.shards())), set(home().glob("cache/*"))) == (4, entries)
    assert "images/s" in run("bench", *source, "--seconds=0", "--batch-size=4")
    config = {
        "version": 1,
        "data": {"source": source[0], "stream": True, "cache_size": "1MB"},
        "split": {"held_out": 5, "shuffle": False},
        "train": {"shuffle": "shards", "lanes": 2, "batch_size": 22},
    }
    assert imfeed.from_config(config)["train"].state_dict()["lanes"] == 2


@pytest.mark.parametrize("format", ["webdataset", "parquet", "tfrecord"])
def test_an_empty_shard_is_passed_over(web, format):
    run("index", write_shards(web.folder, [3, 0, 4], format))
    assert_whole(stream(web), 7)


def test_a_wrong_field_is_refused_with_the_right_ones(web):
    run("index", write_shards(web.folder, [3]))
    with pytest.raises(ValueError, match="Did you mean 'caption'"):
        next(iter(imfeed.Loader(stream(web), fields=("image", "captoin"))))
