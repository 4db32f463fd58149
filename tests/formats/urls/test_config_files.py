"""What is fetched of a Hugging Face repository."""

import io
from functools import partial

import numpy as np
import pytest

import imfeed

from image_files import encoded
from kinds import same
from stand_ins import stand_in
from support import extra, noise, write

pa, pq = extra("pyarrow"), extra("pyarrow.parquet")


def table(*images, label=0):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"image": images, "label": [label] * len(images)}), sink)
    return sink.getvalue().to_pybytes()


def picture(seed):
    return encoded(noise(5, 6, 3, seed=seed))


def card(*names, pattern="{name}/{split}-*"):
    configs = [
        {
            "config_name": name,
            "data_files": [
                {"split": split, "path": pattern.format(name=name, split=split)} for split in ("train", "test")
            ],
        }
        for name in names
    ]
    return {"README.md": f"---\nconfigs: {configs}\n---\n".encode()}


def shards(*folders):
    names = [f"{folder}/{split}-0.parquet" for folder in folders for split in ("train", "test")]
    return {name: table(picture(seed), label=seed) for seed, name in enumerate(names)}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """`fetches` loads the repository, compares it with a local one, and gives the files that were fetched for it."""

    def fetches(split=None, **options):
        server.sent.clear()
        for name, content in server.files.items():
            write(tmp_path / "local" / name, content)
        remote, local = (
            load(split=split, **options) for load in (server.load, partial(imfeed.load, tmp_path / "local"))
        )
        assert split or list(remote) == list(local)
        for one, other in [(remote, local)] if split else zip(remote.values(), local.values(), strict=True):
            assert same(one.arrays(), other.arrays())
            assert one.classes == other.classes
        return sorted(set(server.sent) - {"README.md"})

    with stand_in("hf", monkeypatch, {}) as server:
        server.load, server.fetches = partial(imfeed.load, server.top, storage_options=server.options), fetches
        yield server


def test_a_choice_of_configs_is_asked_for_before_any_data_is_fetched(hub):
    hub.files |= card("a", "b") | shards("a", "b")
    with pytest.raises(imfeed.DataError, match=r"^hf://datasets/owner/name/README\.md has the configs 'a', 'b'"):
        hub.load()
    with pytest.raises(ValueError, match="has no config 'c'"):
        hub.load(config_name="c")
    hub.files["README.md"] = b"---\nconfigs: [{\n---\n"
    with pytest.raises(imfeed.DataError, match=r"of hf://datasets/owner/name/README\.md is not valid YAML"):
        hub.load()
    assert set(hub.sent) == {"README.md"}


def test_only_the_chosen_config_and_split_are_fetched(hub):
    figures = {f"figures/{seed}.png": picture(seed) for seed in range(7)}
    hub.files |= card("default", "b") | shards("default", "b") | figures | {"raw/all.zip": b"?"}
    assert hub.fetches("test", config_name="b") == ["b/test-0.parquet", *figures]
    assert hub.fetches("test", config_name="b", download=False) == []
    with pytest.raises(FileNotFoundError, match=r"lacks .*default/test-0\.parquet"):
        hub.load("test", download=False)
    assert hub.fetches() == ["default/test-0.parquet", "default/train-0.parquet"]
    assert hub.fetches(config_name="b") == ["b/train-0.parquet"]
    hub.files |= card("a", "b") | shards("a")
    assert hub.fetches("train", config_name="a") == ["a/train-0.parquet"]


def test_the_warnings_of_a_local_repository_are_given(hub):
    hub.files |= card("default", "b") | shards("b") | {"b/more.parquet": table(picture(9))}
    with pytest.warns(imfeed.DataWarning) as caught:
        hub.load()
    assert [str(each.message)[:12] for each in caught] == ["No file of t", "No config in"]


@pytest.mark.parametrize("pattern", ["{name}/{split}/**", "{split}/{name}/**"])
def test_configs_of_image_files(hub, pattern):
    names = [
        pattern.format(name=name, split=split).replace("**", f"{kind}/1.png")
        for name in "ab"
        for split, kind in (("train", "ant"), ("train", "bee"), ("test", "bee"))
    ]
    hub.files |= card("a", "b", pattern=pattern) | {name: picture(seed) for seed, name in enumerate(names)}
    assert set(hub.fetches("test", config_name="b")) <= set(names[3:])
    assert set(hub.fetches(config_name="b")) <= set(names[3:])


@pytest.mark.filterwarnings("ignore::imfeed.DataWarning")
def test_a_picture_beside_arrays_does_not_bring_the_other_splits(hub):
    for seed, split in enumerate(("train", "test")):
        np.savez(memory := io.BytesIO(), images=noise(2, 4, 4, 3, seed=seed), labels=[0, 1])
        hub.files[f"data/{split}.npz"] = memory.getvalue()
    hub.files |= {"README.md": b"![](sample.png)", "sample.png": picture(0)}
    assert hub.fetches("test") == ["data/test.npz", "sample.png"]


def test_images_that_tables_list_are_fetched(hub):
    hub.files |= {"train-0.parquet": table("1.png"), "test-0.parquet": table("2.png", label=1)}
    hub.files |= {"1.png": picture(1), "2.png": picture(2)} | card("a", pattern="{split}-*")
    assert {"2.png", "test-0.parquet"} <= set(hub.fetches("test"))
