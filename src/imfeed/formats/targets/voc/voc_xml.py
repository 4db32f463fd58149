"""One XML file of Pascal VOC.

An object's `part` is not read. The `size` must be the image's unless it is 0, and XML that defines entities is refused.
"""

import math
import re
from typing import TYPE_CHECKING

from imfeed.core.errors import DataError
from imfeed.formats.format import diagnose
from imfeed.formats.targets.label_files import FileObjects, StoredObject
from imfeed.io.text import UTF8, decoded

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_LARGEST = 1 << 30
_FIX = "Fix the file, or export the annotations again."


def is_voc_xml(start: bytes) -> bool:
    """CVAT's own files have `<annotations>`, and LabelMe's have neither a `size` nor boxes."""
    text = start.replace(b"\0", b"")
    return bool(re.search(rb"<annotation[\s>]", text) and re.search(rb"<(size|bndbox)[\s>]", text))


def parse_voc_xml(content: bytes, path: str, encoding: str) -> FileObjects:
    root = _root(content, path, encoding)
    if root.tag != "annotation":
        raise DataError(f"{path} holds <{root.tag:.40}>, but Pascal VOC's files hold <annotation>. {_FIX}")
    # A `part`, such as a person's hand, has a name and a box too, so only direct children count.
    objects = [_object(each, number, path) for number, each in enumerate(root.findall("object"), 1)]
    size = root.find("size")
    sides = [_number(None if size is None else size.findtext(side)) for side in ("height", "width")]
    return FileObjects(objects, (round(sides[0]), round(sides[1])) if all(side > 0 for side in sides) else (0, 0))


def _root(content: bytes, path: str, encoding: str) -> "Element":
    from xml.etree.ElementTree import ParseError, fromstring

    # XML says its own encoding, unless the user knows better.
    text = content if encoding == UTF8 else decoded(content, path, encoding)
    if "<!ENTITY" in text if isinstance(text, str) else b"<!ENTITY" in text.replace(b"\0", b""):
        raise DataError(f"{path} defines XML entities, which can grow without bound and are not read. {_FIX}")
    try:
        return fromstring(text.lstrip())
    except (ParseError, ValueError, LookupError) as error:
        if not content.startswith((b"\xff\xfe", b"\xfe\xff")):
            decoded(content, path, encoding)
        cause = None if b"<" in content else diagnose(content, len(content))
        raise DataError(f"{path} {cause or f'is not valid XML: {error}. {_FIX}'}") from None


def _object(element: "Element", number: int, path: str) -> StoredObject:
    name, box = (element.findtext("name") or "").strip(), element.find("bndbox")
    if not name or box is None:
        raise DataError(f"Object {number} of {path} has no <{'bndbox' if name else 'name'}>. {_FIX}")
    left, top, right, bottom = corners = [_number(box.findtext(corner)) for corner in _CORNERS]
    if not (left <= right and top <= bottom):
        if bad := next((tag for tag, value in zip(_CORNERS, corners, strict=True) if math.isnan(value)), None):
            raise DataError(f"Object {number} of {path} has {box.findtext(bad)!r:.40} as its <{bad}>. {_FIX}")
        raise DataError(f"Object {number} of {path} has a minimum above its maximum, in {corners}. {_FIX}")
    is_difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    return StoredObject(name, number, (_lowered(left), _lowered(top), right, bottom), is_difficult)


def _lowered(minimum: float) -> float:
    """From the number of the first pixel to its near edge. Tools that count from 0 must not leave the image."""
    return minimum if minimum < 0 else max(minimum - 1, 0)


def _number(text: str | None) -> float:
    try:
        value = float(text or "")
    except ValueError:
        return math.nan
    return value if abs(value) < _LARGEST else math.nan
