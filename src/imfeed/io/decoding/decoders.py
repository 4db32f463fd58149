"""Chooses the decoder by content."""

from contextlib import suppress

from imfeed.core.ndarrays import Bytes
from imfeed.io.decoding import jpeg, pillow, png
from imfeed.io.decoding.header import Encoded, Header, ImageError, kind_of, within_limit
from imfeed.io.decoding.orientation import upright


def decode(data: Encoded | Bytes, channels: int, *, exif_rotate: bool = True) -> Bytes:
    """A contiguous H×W×C uint8 array, which may be read-only. Raises ImageError with the cause.

    With 1 or 3 channels, transparent pixels are laid over white. With 4, alpha is kept as stored.
    """
    view = as_buffer(data)
    kind = image_kind(view)
    if kind == "PNG" and (header := png.plain_header(view)):
        if (image := png.decode(view, within_limit(header))) is not None:
            return image if image.shape[2] == channels else pillow.converted(image, channels)
    elif kind == "JPEG" and (header := jpeg.plain_header(view)):
        # A colour JPEG's own grey plane differs from the grey of its clipped colours, which other formats give.
        image = jpeg.decode(view, channels if within_limit(header).grey else max(channels, 3))
        if image is not None:
            image = image if image.shape[2] == channels else pillow.converted(image, channels)
            return upright(image, header.orientation) if exif_rotate else image
    elif kind == "JPEG":
        pillow.read_header(view, kind)  # applies the pixel limit
        jpeg.decode(view, 3)  # finds damage that Pillow would pass over
    return pillow.decode(view, kind, channels, exif_rotate)


def read_header(data: Encoded | Bytes) -> Header:
    """Size, greyness and orientation, with no pixel decoded. Raises ImageError with the cause."""
    view = as_buffer(data)
    kind = image_kind(view)
    header = jpeg.plain_header(view) if kind == "JPEG" else png.plain_header(view) if kind == "PNG" else None
    return within_limit(header) if header else pillow.read_header(view, kind)


def stored_channels(data: Encoded | Bytes) -> int:
    """1 for grey, 3 for colour, one more with transparency, and 4 for CMYK. Raises ImageError with the cause."""
    view = as_buffer(data)
    kind = image_kind(view)
    header = jpeg.plain_header(view) if kind == "JPEG" else None
    return pillow.stored_channels(view, kind) if header is None else 1 if header.grey else 3


def header_within(start: Encoded | Bytes) -> Header | None:
    """The header, if these first bytes of a file hold all of it. Other formats may keep theirs at the end."""
    if kind_of(as_buffer(start)) in ("JPEG", "PNG", "BMP"):
        with suppress(ImageError):
            return read_header(start)
    return None


def as_buffer(data: Encoded | Bytes) -> Encoded:
    return data if isinstance(data, bytes | memoryview) else memoryview(data)  # type: ignore[arg-type]


def image_kind(data: Encoded) -> str:
    """Like `kind_of`, but raises ImageError with what the bytes are instead."""
    if kind := kind_of(data):
        return kind
    start = bytes(data[:64])
    if not start:
        raise ImageError("It is empty, as an interrupted download or a full disk leaves a file. Copy it again.")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise ImageError("It is an HTML page, not an image: the server sent an error page. Download it again.")
    if start.startswith(b"version https://git-lfs"):
        raise ImageError("It is a Git LFS pointer, not an image. Run `git lfs pull`.")
    if start.startswith((b"\x89PNG\n\x1a\n", b"\x89PNG\r\n\x1a\r\n", b"\x89PNG\r\r\n")):
        raise ImageError(
            "It is a damaged PNG image: its line endings were converted as if it were text, as Git or FTP may do. "
            "Copy it again from the original, as a binary file."
        )
    if start[4:8] == b"ftyp":
        raise ImageError("It is a video or a camera's raw file, which imfeed does not read. Save it as JPEG or PNG.")
    raise ImageError(
        f"It is not a JPEG, PNG, WebP, BMP, TIFF, GIF, PPM, AVIF or HEIC image: it begins with {start[:12]!r}. "
        "Replace or remove it."
    )
