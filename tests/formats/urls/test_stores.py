"""s3://, gs:// and hf:// sources, from stand-ins on the loopback address."""

import io
import json
from functools import partial

import numpy as np
import pytest

import imfeed
from imfeed.core.home import home

from loopback import moto_s3
from stand_ins import stand_in
from support import noise, run_python

# Shows that these clients reach for no other host.
IN_A_PROCESS = """
import json, sys
def loopback_only(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        host = arguments[1][0] if event == "socket.connect" else arguments[0]
        assert host in ("127.0.0.1", b"127.0.0.1"), f"reached for {host}"
sys.addaudithook(loopback_only)
import imfeed
for source in sys.argv[2:]:
    try:
        print(int(imfeed.load(source, "test", storage_options=json.loads(sys.argv[1])).arrays()[0].sum()))
    except FileNotFoundError as error:
        print(error)
"""


def npz(seed):
    memory = io.BytesIO()
    np.savez(memory, images=noise(3, 4, 4, 3, seed=seed))
    return memory.getvalue()


FILES = {"data/train.npz": npz(0), "data/test.npz": npz(1)}


@pytest.fixture
def s3(monkeypatch):
    with moto_s3(monkeypatch) as server:
        yield server


def test_s3(s3):
    client, endpoint, stop = s3
    client.create_bucket(Bucket="bucket")
    for key, content in (FILES | {"data/": b"", "data/.cache/test.npz": npz(2), "data2/test.npz": npz(3)}).items():
        client.put_object(Bucket="bucket", Key=key, Body=content)

    def assert_seed(source, seed, **arguments):
        data = imfeed.load(source, "test", storage_options={"endpoint_url": endpoint}, **arguments)
        np.testing.assert_array_equal(data.arrays()[0], noise(3, 4, 4, 3, seed=seed))

    for source in ("data", "data/*.npz", "data/{train,test}.npz"):
        assert_seed(f"s3://bucket/{source}", 1)
    assert not list(home().rglob("train.npz"))

    client.put_object(Bucket="bucket", Key="data/test.npz", Body=npz(4))  # of the same size
    assert_seed("s3://bucket/data", 1, download=False)
    client.put_object(Bucket="bucket", Key=f"data/{'../' * 6}test-2.npz", Body=npz(5))
    with pytest.warns(imfeed.DataWarning, match="is left out"):
        assert_seed("s3://bucket/data", 4)
    assert not list(home().parent.rglob("test-2.npz"))

    for source in ("s3://bucket/absent", "s3://absent/*.tar"):
        with pytest.raises(FileNotFoundError, match=source[:11]):
            assert_seed(source, 0)
    with pytest.raises(FileNotFoundError, match="never fetched"):  # the same bucket on another server
        imfeed.load("s3://bucket/data", "test", download=False)
    stop()
    assert_seed("s3://bucket/data/", 4)


@pytest.mark.parametrize("scheme", ["gs", "hf"])
def test_google_cloud_storage_and_the_hugging_face_hub(monkeypatch, scheme):
    with stand_in(scheme, monkeypatch, FILES) as server:
        sources = [f"{server.top}/{path}" for path in ("data", "data/*.npz", "data/test.npz", "data/absent.npz")]
        lines = run_python(IN_A_PROCESS, json.dumps(server.options), *sources).splitlines()
    assert lines == [str(noise(3, 4, 4, 3, seed=1).sum())] * 3 + [f"There is nothing at {sources[-1]}."]
    assert server.sent == ["data/test.npz"] * 3


def test_what_google_forbids_is_no_outage(monkeypatch):
    def forbidden(handler):
        return handler.reply_json({"error": {"code": 403, "message": "Ann lacks storage.objects.get."}}, 403)

    with stand_in("gs", monkeypatch, {"test_images.npz": npz(1)}) as server:
        load = partial(imfeed.load, f"{server.top}/test_images.npz", "test", storage_options=server.options)
        server.tamper = lambda handler: handler.name != "test_images.npz" and forbidden(handler)  # companions, too
        np.testing.assert_array_equal(load().arrays()[0], noise(3, 4, 4, 3, seed=1))
        server.tamper = forbidden
        with pytest.raises(PermissionError, match=r"gs://bucket/test_images\.npz was refused .HTTP 403: Ann lacks"):
            load()
        assert len(load(download=False)) == 3
        server.files["test_images.npz"], refused = npz(2), []
        server.tamper = lambda handler: handler.is_download and not refused.append(handler) and forbidden(handler)
        with pytest.raises(PermissionError, match="HTTP 403"):
            load()
        assert len(refused) == 1


@pytest.mark.parametrize("closed", ["/resolve/", "/api/"])
def test_a_gated_repository_says_what_it_needs(monkeypatch, closed):
    words = {"X_Error_Code": "GatedRepo", "X_Error_Message": "Accept the terms on its page."}
    body = json.dumps({"error": "Thanks\x1b[2J"}).encode()
    with stand_in("hf", monkeypatch, FILES) as server:
        server.tamper = lambda handler: closed in handler.path and handler.reply(body, 403, **words)
        with pytest.raises(PermissionError, match=r"HTTP 403: Accept the terms on its page.*HF_TOKEN") as caught:
            imfeed.load(server.top, storage_options=server.options)
    assert str(caught.value).isprintable()
