import io
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

import imfeed
from imfeed.io.decoding import ImageError, decode, kind_of, pillow, read_header

from archives import write_zip
from image_files import encoded, scenery, write_images
from support import write

SCENE = scenery(1, 64)[0, :40]
kinds = pytest.mark.parametrize("kind", ["AVIF", "HEIC"])


def heif(pixels, kind="AVIF", orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    if kind == "AVIF":
        return encoded(pixels, kind, quality=100, subsampling="4:4:4", exif=exif, speed=10)
    content = io.BytesIO()
    image = pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(pixels))
    image.save(content, quality=-1, chroma=444, exif=exif.tobytes())
    return content.getvalue()


@kinds
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_upright(kind, orientation):
    marked = Image.fromarray(SCENE)
    marked.getexif()[0x0112] = orientation
    expected, data = np.asarray(ImageOps.exif_transpose(marked)), heif(SCENE, kind, orientation)
    assert kind_of(data[:32]) == kind
    assert read_header(data).size() == expected.shape[:2]
    np.testing.assert_allclose(decode(data, 3), expected, atol=3)
    stored = SCENE if kind == "AVIF" else expected
    assert read_header(data).size(exif_rotate=False) == stored.shape[:2]
    np.testing.assert_allclose(decode(data, 3, exif_rotate=False), stored, atol=3)


@kinds
def test_transparency_lies_over_white(kind):
    clear = np.dstack([SCENE, np.zeros(SCENE.shape[:2], np.uint8)])
    assert decode(heif(clear, kind), 3).min() == 255
    assert decode(heif(clear, kind), 4)[..., 3].max() == 0


@kinds
@pytest.mark.parametrize("kept", [12, 100, -200, -10])
def test_a_truncated_file_is_refused(kind, kept):
    with pytest.raises(ImageError, match=f"truncated {kind}"):
        decode(heif(SCENE, kind)[:kept], 3)


@pytest.mark.parametrize(("brands", "kind"), [(b"mif1avif", "AVIF"), (b"mif1miafheic", "HEIC"), (b"mif1", None)])
def test_a_general_brand_is_settled_by_the_compatible_ones(brands, kind):
    assert kind_of(b"\0\0\0\x1cftypmif1\0\0\0\0" + brands) == kind


def test_heic_names_its_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    pillow._reader.cache_clear()
    with pytest.raises(ImageError, match="pip install pillow-heif"):
        decode(b"\0\0\0\x18ftypheic", 3)


@pytest.mark.parametrize("pattern", ["", "*/*/*"])
def test_a_folder_of_only_such_files_is_read_unasked(tmp_path, pattern):
    for name in ("train/ant/1.avif", "train/bee/2.AVIF", "test/bee/3.avif"):
        write(tmp_path / name, heif(SCENE))
    data = imfeed.load(tmp_path / pattern)
    assert (data["train"].labels.tolist(), data["test"].labels.tolist()) == ([0, 1], [1])
    assert pattern or ".avif" not in data["test"].explain()  # as unused
    np.testing.assert_allclose(data["test"][0][0], SCENE, atol=3)


@pytest.mark.parametrize("pattern", ["", "*/*"])
def test_beside_other_images_they_join_on_request(tmp_path, pattern):
    write_images(tmp_path, ["ant/1.png", "ant/3.png", "bee/4.png"])
    write(tmp_path / "ant/2.avif", heif(SCENE))
    with pytest.warns(imfeed.DataWarning, match=r"2\.avif \(1 in all\)\. To read them too, pass include_heif=True"):
        assert imfeed.load(tmp_path / pattern, "train").labels.tolist() == [0, 0, 1]
    data = imfeed.load(tmp_path / pattern, "train", include_heif=True)
    assert data.labels.tolist() == [0, 0, 0, 1]
    np.testing.assert_allclose(data[1][0], SCENE, atol=3)


def test_files_that_are_named_are_read(tmp_path):
    write_images(tmp_path, ["1.png"])
    write(tmp_path / "2.avif", heif(SCENE))
    assert [image.shape for image, _ in imfeed.load(sorted(tmp_path.iterdir()), "train")] == [(6, 5, 3), SCENE.shape]


def test_an_archive_must_be_unpacked(tmp_path):
    archive = write_zip(tmp_path / "x.zip", [("1.png", encoded(SCENE)), ("2.avif", heif(SCENE))])
    with pytest.warns(imfeed.DataWarning, match="unpack the archive and pass include_heif=True"):
        assert len(imfeed.load(archive, "train")) == 1
    with pytest.raises(TypeError, match="include_heif is for folders"):
        imfeed.load(archive, include_heif=True)
