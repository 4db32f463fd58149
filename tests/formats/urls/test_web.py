"""http:// sources, from a server on the loopback address."""

import errno
import io
import os
import sys
import tarfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import imfeed
from imfeed.core.home import home
from imfeed.formats.detect import plugins
from imfeed.io.remote import failures
from imfeed.tools.cli import main

from archives import write_zip
from loopback import QuietHandler, serving
from support import extra, finish, noise, start_python, write, write_cifar_batch, write_idx_split

extra("fsspec"), extra("aiohttp")


@pytest.fixture
def web(tmp_path, monkeypatch):
    """Serves `folder`. `sent` has the files whose bodies went out, and `tamper` may answer a GET in their place."""
    monkeypatch.setattr(failures, "PAUSES", (0, 0))
    state = SimpleNamespace(folder=tmp_path / "served", sent=[], requests=[], tamper=lambda _: False)
    state.folder.mkdir()

    class Handler(QuietHandler, SimpleHTTPRequestHandler):
        def send_head(self):
            state.requests.append((self.path, self.headers.get("Authorization")))
            return None if state.tamper(self) else super().send_head()

        def copyfile(self, source, target):
            if not isinstance(source, io.BytesIO):
                state.sent.append(Path(source.name).relative_to(state.folder).as_posix())
            super().copyfile(source, target)

    with serving(partial(Handler, directory=state.folder)) as server:
        state.url = server.url
        state.stop = lambda: (server.shutdown(), server.server_close())
        yield state


def save(path, count, seed=0, labels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, images=noise(count, 4, 4, 3, seed=seed), labels=np.arange(count) if labels is None else labels)


def image(path, channels=3):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(6, 6, channels, seed=len(str(path))).squeeze()).save(path)


def assert_same(remote, local):
    if not isinstance(local, imfeed.Dataset):
        assert list(remote) == list(local)
        for split in local:
            assert_same(remote[split], local[split])
        return
    assert remote.classes == local.classes
    for one, other in zip(remote.arrays(), local.arrays(), strict=True):
        np.testing.assert_array_equal(one, other)


def kept():
    return [path for path in home().glob("remote/[!.]*/**/*") if path.is_file()]


@pytest.mark.parametrize(
    "source",
    ["a b", "a b/", "a b/*.npz", "a b/test-8.npz", "**/t*.npz", "mnist/t10k-images-idx3-ubyte.gz", "mnist", "cifar/"],
)
def test_a_url_gives_what_the_path_gives_and_is_fetched_once(web, source):
    for seed, name in enumerate(("train-8", "train-9", "test-8")):
        save(web.folder / "a b" / f"{name}.npz", 3, seed)
    for split in ("train", "t10k"):
        write_idx_split(web.folder / "mnist", split, 4)
    write_cifar_batch(web.folder / "cifar" / "batches" / "test_batch", 2)
    for download in (True, True, False):
        assert_same(imfeed.load(f"{web.url}/{source}", download=download), imfeed.load(web.folder / source))
    assert len(web.sent) == len(set(web.sent))


def test_braces_and_lists_keep_their_order(web):
    files = [web.folder / f"{name}.npz" for name in ("train-9", "train-10", "test-9", "test-10")]
    for seed, file in enumerate(files):
        save(file, 2, seed)
    pattern = web.url + "/{train,test}-{9..10}.npz"
    assert_same(imfeed.load(pattern, "test"), imfeed.load(files[2:], "train"))
    assert sorted(web.sent) == ["test-10.npz", "test-9.npz"]
    assert_same(imfeed.load(pattern)["train"], imfeed.load(files[:2], "train"))
    mixed = [f"{web.url}/test-9.npz", files[0], f"{web.url}/train-10.npz"]
    assert_same(imfeed.load(mixed), imfeed.load([files[2], files[0], files[1]]))
    assert_same(imfeed.load([pattern]), imfeed.load(files))
    with pytest.raises(FileNotFoundError, match=r"nothing at http.*train-11\.npz"):
        imfeed.load(web.url + "/train-{9..11}.npz")


def test_urls_that_differ_only_in_their_query_are_different_files(web):
    for name in "12":
        save(web.folder / f"{name}.npz", 2, int(name))
    web.tamper = lambda handler: handler.reply((web.folder / f"{handler.path[-1]}.npz").read_bytes())
    urls = [f"{web.url}/get?id={name}" for name in "12"]
    assert_same(imfeed.load(urls), imfeed.load(sorted(web.folder.iterdir())))
    for url in urls:
        assert_same(imfeed.load(url), imfeed.load(web.folder / f"{url[-1]}.npz"))


def test_one_split_of_a_folder_of_images_is_numbered_as_all_are(web):
    for name in ("train/ant/1.png", "train/bee/test.png", "val/bee/é#1.png"):
        image(web.folder / name)
    assert_same(imfeed.load(web.url, "val"), imfeed.load(web.folder, "val"))
    assert (web.sent, imfeed.load(web.url, "valid", download=False).labels.tolist()) == (["val/bee/é#1.png"], [1])
    with pytest.raises(FileNotFoundError, match=r"lacks .*train.*download=False"):
        imfeed.load(web.url, download=False)
    assert_same(imfeed.load(web.url), imfeed.load(web.folder))
    assert len(web.sent) == 3


@pytest.mark.parametrize("folders", [("all", "all"), ("train", "test")])
@pytest.mark.parametrize("lists", ["{}.csv", "meta/{}.csv", "{}/_classes.csv"])
def test_one_split_of_a_described_folder_has_its_own_images_and_the_labels_of_all(web, folders, lists):
    rows = {"train": {"a": "ant", "b": "bee"}, "test": {"c": "bee"}}
    for split, folder in zip(rows, (tuple(rows) if "_classes" in lists else folders), strict=True):
        for name in rows[split]:
            image(web.folder / folder / f"{name}.png")
        lines = ["file,label", *(f"{name}.png,{label}" for name, label in rows[split].items())]
        write(web.folder / lists.format(split), "\n".join(lines).encode())
    test = imfeed.load(web.url, "test")
    assert (test.classes, test.labels.tolist()) == (["ant", "bee"], [1])
    assert_same(test, imfeed.load(web.folder, "test"))
    assert_same(imfeed.load(web.url), imfeed.load(web.folder))


@pytest.mark.parametrize("source", ["", "**/*.png", "{train/ant,train/bee,val/bee}/1.png"])
@pytest.mark.parametrize("with_empty_files", [False, True])
def test_images_that_are_not_fetched_count_by_name(web, source, with_empty_files):
    """Earlier versions left an empty file for each."""
    for name in ("train/ant/1.png", "train/bee/1.png", "val/bee/1.png"):
        image(web.folder / name)
    imfeed.load(f"{web.url}/{source}", "val")
    (fetched,) = (path for path in kept() if path.suffix == ".png")
    for name in ("ant", "bee") * with_empty_files:
        write(fetched.parents[2] / "train" / name / "1.png", b"")
    valid = imfeed.load(f"{web.url}/{source}", "val", download=False)
    assert (valid.labels.tolist(), valid.classes, web.sent) == ([1], ["ant", "bee"], ["val/bee/1.png"])
    assert_same(imfeed.load(f"{web.url}/{source}"), imfeed.load(web.folder))


def test_one_split_of_a_plugins_format_is_fetched_alone(web, monkeypatch):
    monkeypatch.setattr(plugins, "_registered", {})
    plugins.register_format(
        "raw", lambda files: imfeed.from_arrays(np.fromfile(files[0], np.uint8).reshape(1, 2, 2)), suffixes=".raw"
    )
    write(web.folder / "train.raw", bytes(4)), write(web.folder / "test.raw", bytes([1, 2, 3, 4]))
    assert (imfeed.load(web.url, "test")[0][0].ravel().tolist(), web.sent) == ([1, 2, 3, 4], ["test.raw"])


def test_other_splits_are_fetched_where_they_settle_labels_or_channels(web):
    save(web.folder / "named" / "train.npz", 2, labels=np.array(["ant", "bee"]))
    save(web.folder / "named" / "test.npz", 1, 1, labels=np.array(["bee"]))
    assert imfeed.load(f"{web.url}/named/", "test").labels.tolist() == [1]
    image(web.folder / "grey" / "train" / "ant" / "1.png")
    image(web.folder / "grey" / "test" / "ant" / "1.png", channels=1)
    assert imfeed.load(f"{web.url}/grey/", "test").shape == (6, 6, 3)
    with pytest.raises(KeyError, match="has 'train', 'test'"):
        imfeed.load(f"{web.url}/named/*", "valid")


def test_tables_and_shards_number_their_text_labels_by_all_splits(web):
    arrow, parquet = extra("pyarrow"), extra("pyarrow.parquet")
    for split, names in (("train", ["ant", "bee"]), ("test", ["bee"])):
        image(png := web.folder / split / "a.png")
        for folder, labels in (("text", names), ("numbers", list(range(len(names))))):
            (web.folder / folder).mkdir(exist_ok=True)
            table = arrow.table({"image": [png.read_bytes()] * len(names), "label": labels})
            parquet.write_table(table, web.folder / folder / f"{split}.parquet")
        with tarfile.open(web.folder / f"{split}-0.tar", "w") as shard:
            for name in names:
                shard.add(png, f"{name}.png")
                shard.add(write(web.folder / "label", b'{"label": "%s"}' % name.encode()), f"{name}.json")
    assert imfeed.load(f"{web.url}/numbers/", "test").labels.tolist() == [0]
    assert web.sent == ["numbers/test.parquet"]
    for source in ("text/", "*.tar"):
        assert imfeed.load(f"{web.url}/{source}", "test").labels.tolist() == [1]


def test_an_archive_with_one_class_keeps_its_label(web):
    image(png := web.folder / "a.png")
    for split, names in (("train", ["ant", "bee"]), ("test", ["bee"])):
        write_zip(web.folder / f"{split}.zip", [(f"{name}/1.png", png.read_bytes()) for name in names])
    assert imfeed.load(f"{web.url}/*.zip", "test").labels.tolist() == [1]


def test_changes_are_noticed_and_the_copy_serves_offline(web, caplog):
    for seed, name in enumerate(("train-1", "train-2", "test")):
        save(web.folder / f"{name}.npz", 2, seed)
    before = imfeed.load(web.url, "train")
    expected = before.arrays()[0]
    save(web.folder / "train-1.npz", 5)
    (web.folder / "train-2.npz").unlink()
    assert len(imfeed.load(web.url, "train", download=False)) == 4
    assert_same(imfeed.load(web.url), imfeed.load(web.folder))
    np.testing.assert_array_equal(before.arrays()[0], expected)
    web.stop()
    assert_same(imfeed.load(web.url), imfeed.load(web.folder))
    assert "Using the copy" in caplog.text
    with pytest.raises(ConnectionError, match=r"test\.npz could not be fetched"):
        imfeed.load(f"{web.url}/test.npz")
    with pytest.raises(FileNotFoundError, match="never fetched"):
        imfeed.load(f"{web.url}/test.npz", download=False)


def test_bad_answers_are_tried_again_and_never_kept(web):
    save(file := web.folder / "a.npz", 9)
    whole, url = file.read_bytes(), f"{web.url}/a.npz"
    half = {"body": whole[:300], "length": len(whole)}
    answers = [
        (half, ConnectionError, "could not be fetched"),
        ({"body": whole[:300]}, ConnectionError, "300 bytes came"),
        ({"body": b"\n<!DOCTYPE html>Sign in"}, imfeed.DataError, "HTML page"),
        ({"body": b"?", "status": 503}, ConnectionError, "HTTP 503"),
        ({"body": b"?", "status": 403}, PermissionError, "refused"),
    ]
    for answer, error, cause in answers:
        web.tamper = lambda handler, answer=answer: handler.command == "GET" and handler.reply(**answer)
        with pytest.raises(error, match=cause):
            imfeed.load(url)
        assert kept() == []
    faults = [half, {"body": b"?", "status": 429}]
    web.tamper = lambda handler: handler.command == "GET" and faults and handler.reply(**faults.pop())
    assert_same(imfeed.load(url), imfeed.load(file))

    save(file, 12)
    web.tamper = lambda handler: handler.command == "GET" and handler.reply(**half)
    with pytest.raises(ConnectionError):
        imfeed.load(url)
    assert len(imfeed.load(url, "train", download=False)) == 9


def test_a_server_that_announces_no_size(web):
    save(web.folder / "a.npz", 2)
    web.tamper = lambda handler: handler.command == "HEAD" and handler.reply(b"")
    for download in (True, False):
        assert_same(imfeed.load(f"{web.url}/a.npz", download=download), imfeed.load(web.folder))


def test_a_file_of_no_size_that_cannot_be_opened_is_fetched_again(web):
    save(file := web.folder / "a.npz", 9)

    def without_length(handler, body):
        handler.send_response(200), handler.end_headers()
        return handler.wfile.write(body * (handler.command == "GET")) or True

    web.tamper = partial(without_length, body=file.read_bytes()[:300])
    with pytest.raises(imfeed.DataError):
        imfeed.load(f"{web.url}/a.npz", "train")
    web.tamper = partial(without_length, body=file.read_bytes())
    for download in (True, False):
        assert_same(imfeed.load(f"{web.url}/a.npz", download=download), imfeed.load(file))


def test_an_update_deletes_nothing_that_another_machine_may_have_mapped(web, monkeypatch):
    def load_as(machine, count):
        save(web.folder / "a.npz", count)
        monkeypatch.setattr("socket.gethostname", lambda: machine)
        assert_same(imfeed.load(web.url), imfeed.load(web.folder))

    load_as("ant", 2)
    with next(home().rglob("a.npz")).open("rb") as first:
        load_as("bee", 3)
        assert os.fstat(first.fileno()).st_nlink == 1
        for path in home().glob("remote/.machines/*/*"):
            os.utime(path, (1e9, 1e9))
        load_as("bee", 4)
        assert os.fstat(first.fileno()).st_nlink == 0


def test_a_copy_that_windows_holds_open_is_named(web, monkeypatch):
    def refuse(path, missing_ok):
        error = PermissionError(errno.EACCES, "It is being used by another process", str(path))
        error.winerror = 32
        raise error

    save(web.folder / "a.npz", 2)
    imfeed.load(web.url)
    save(web.folder / "a.npz", 3)
    unlink = Path.unlink
    monkeypatch.setattr(
        Path, "unlink", lambda path, **named: (refuse if path.name == "a.npz" else unlink)(path, **named)
    )
    with pytest.raises(OSError, match=r"cannot be replaced while .*a\.npz is open"):
        imfeed.load(web.url)
    assert len(imfeed.load(web.url, "train", download=False)) == 2


def test_an_index_page_leads_only_to_what_lies_below_it(web):
    save(web.folder / "data" / "a.npz", 2)
    save(web.folder / "b.npz", 2, 1)
    links = ["./a.npz", "../b.npz", "/b.npz", "%2e%2e%2fb.npz", "%2e%2e/", "..%5cb.npz", "?C=N;O=D", "/data/", "#top"]
    page = "".join(f'<a href="{link}">' for link in links).encode()
    web.tamper = lambda handler: handler.path == "/data/" and handler.reply(page)
    assert len(imfeed.load(f"{web.url}/data/", "train")) == 2
    assert web.sent == ["data/a.npz"]
    imfeed.load(f"{web.url}/{'%2e%2e/' * 6}b.npz")
    assert [path.parent.parent.name for path in home().parent.rglob("b.npz")] == ["files"]


def test_secrets_are_used_but_neither_shown_nor_stored(web, caplog):
    save(web.folder / "a.npz", 2)
    url = web.url.replace("//", "//ann:hunter2@") + "/a.npz?X-Amz-Signature=hunter2%2F"
    shown = [CliRunner().invoke(main, arguments).output for arguments in (["info", url, "--json"], ["cache"])]
    assert all("/a.npz?..." in output for output in shown)
    assert set(web.requests) == {("/a.npz?X-Amz-Signature=hunter2%2F", "Basic YW5uOmh1bnRlcjI=")}
    imfeed.load(url + "anew")
    assert web.sent == ["a.npz"]
    web.tamper = lambda handler: handler.reply(b"?", 403)
    for source in (url, url.replace("a.npz", "b.npz"), "http://ann:hunter2/x@127.0.0.1/a", "s3://a:hunter2@bucket/a"):
        with pytest.raises((PermissionError, ValueError)) as caught:
            imfeed.load(source)
        assert caught.value.__cause__ is None
        shown.append(str(caught.value))
    web.stop()
    imfeed.load(url)
    assert "hunter2" not in repr([shown, caplog.text, kept(), [path.read_bytes() for path in kept()]])


def test_four_processes_fetch_once(web):
    save(web.folder / "a.npz", 7)
    all_have_looked = threading.Barrier(4, timeout=60)

    def together(handler):
        all_have_looked.wait() if handler.command == "HEAD" else time.sleep(0.1)

    web.tamper = together
    code = "import sys, imfeed; print(len(imfeed.load(sys.argv[1], 'train')))"
    results = [finish(process) for process in [start_python(code, f"{web.url}/a.npz") for _ in range(4)]]
    assert (results, web.sent) == ([(0, "7\n", "")] * 4, ["a.npz"])


def test_configs_and_commands(web, tmp_path):
    save(web.folder / "train.npz", 6)
    options = 'storage_options = { headers = { Authorization = "Bearer x" } }'
    config = f'version = 1\ndata = {{ source = "{web.url}/*.npz", {options} }}\nloader = {{ batch_size = 2 }}\n'
    assert len(imfeed.from_config(write(tmp_path / "run[1]" / "a.toml", config.encode()))["train"]) == 3
    header = 'headers={"Authorization": "Bearer x"}'
    run = partial(CliRunner().invoke, main)
    assert "1 file in" in run(["download", f"{web.url}/train.npz", "--storage-option", header]).output
    assert {login for _, login in web.requests} == {"Bearer x"}
    assert run(["info", f"{web.url}/train.npz", "--no-download"]).exit_code == 0
    assert run(["cache", "clear"]).output.startswith("Removed 0")
    assert run(["cache", "clear", f"{web.url}/train.npz"]).output.startswith("Removed 1")
    assert f"remote   {web.url}/*.npz" in run(["cache"]).output
    run(["cache", "clear", "--downloads"])
    assert kept() == []


@pytest.mark.parametrize(("scheme", "package"), [("http", "aiohttp"), ("s3", "s3fs"), ("hf", "huggingface_hub")])
def test_a_missing_package_is_named(monkeypatch, scheme, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ModuleNotFoundError, match=f"pip install fsspec {package}"):
        imfeed.load(f"{scheme}://127.0.0.1/a.npz")


@pytest.mark.parametrize("suffix", [".png", ""])
def test_a_table_that_is_named_without_its_images_says_what_to_name(web, suffix):
    image(web.folder / "set" / "a.png"), image(web.folder / "set" / "b.png")
    write(web.folder / "set" / "train.csv", f"id,label\na{suffix},cat\nb{suffix},dog\n".encode())
    for source in (f"{web.url}/set/train.csv", f"{web.url}/set/*.csv"):
        with pytest.raises(imfeed.DataError, match='URL of the folder that holds both, with format="csv"') as caught:
            imfeed.load(source)["train"]
        assert source in str(caught.value)
        assert str(home()) not in str(caught.value)
    assert_same(imfeed.load(f"{web.url}/set/", format="csv"), imfeed.load(web.folder / "set" / "train.csv"))
