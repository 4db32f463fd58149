"""s3://, gs:// and hf:// sources, from stand-ins on the loopback address."""

import hashlib
import importlib.util
import io
import json
import os
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pytest

import imfeed
from imfeed.core.home import home

from support import extra, lacking, loopback_server, noise, run_python

# These clients read their settings on import, so each runs in a process of its own, which can reach no other host.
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
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    dummies = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "DEFAULT_REGION": "us-east-1"}
    files = {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in (dummies | files | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    extra("s3fs")
    server = extra("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    client = extra("boto3").client("s3", endpoint_url=endpoint)
    yield client, endpoint, server.stop
    client.close()
    server.stop()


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


def assert_opens(top, options, **environment):
    sources = [f"{top}/{path}" for path in ("data", "data/*.npz", "data/test.npz", "data/absent.npz")]
    lines = run_python(IN_A_PROCESS, json.dumps(options), *sources, **environment).splitlines()
    assert lines == [str(noise(3, 4, 4, 3, seed=1).sum())] * 3 + [f"There is nothing at {sources[-1]}."]


def described(name):
    return len(FILES[name]), hashlib.sha1(FILES[name]).hexdigest()


def test_google_cloud_storage():
    def item(name):
        size, tag = described(name)
        return {"kind": "storage#object", "bucket": "bucket", "name": name, "size": str(size), "etag": tag}

    def respond(handler):
        url = urlsplit(handler.path)
        name, query = unquote(url.path.partition("/o/")[2]), parse_qs(url.query)
        if not name:
            items = [item(each) for each in FILES if each.startswith(query.get("prefix", [""])[0])]
            handler.reply(json.dumps({"kind": "storage#objects", "items": items}).encode())
        elif name not in FILES:
            handler.reply(b"{}", 404)
        else:
            handler.reply(FILES[name] if "alt" in query else json.dumps(item(name)).encode())

    quiet = {"GCSFS_NO_TELEMETRY": "1", "NO_GCE_CHECK": "true", "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false"}
    extra_without_import("gcsfs")
    with loopback_server(respond) as (address, asked):
        assert_opens("gs://bucket", {"token": "anon", "endpoint_url": address}, STORAGE_EMULATOR_HOST=address, **quiet)
    assert sum("alt=media" in path for path in asked) == 3


def test_the_hugging_face_hub(tmp_path):
    def respond(handler):
        path = unquote(urlsplit(handler.path).path)
        if "/resolve/main/" in path:
            handler.reply(FILES[path.partition("/resolve/main/")[2]])
        elif "/tree/main" in path:
            files = [
                {"type": "file", "path": name, "size": described(name)[0], "oid": described(name)[1]} for name in FILES
            ]
            top = [{"type": "directory", "path": "data", "oid": "0"}]
            handler.reply(json.dumps(files if path.endswith("/data") else top).encode())
        else:
            handler.reply(b'{"id": "owner/name"}')

    quiet = {"HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "0"}
    extra_without_import("huggingface_hub")
    with loopback_server(respond) as (address, asked):
        assert_opens("hf://datasets/owner/name", {"token": False, "endpoint": address}, HF_ENDPOINT=address, **quiet)
    assert sum("/resolve/" in path for path in asked) == 3


def extra_without_import(package):
    if not importlib.util.find_spec(package):
        lacking(f"the package {package}")
