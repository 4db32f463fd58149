"""The report as one HTML page, with its images inside it and no script."""

import base64
import html
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from PIL import Image

from imfeed.core.ndarrays import Array, Bytes, shape_text
from imfeed.core.printing import counted, printable
from imfeed.data import Dataset
from imfeed.loader.drawing.captions import caption_of
from imfeed.loader.drawing.overlays import Painter
from imfeed.loader.drawing.stretching import stored_in_eight_bits
from imfeed.tools.audit.findings import TITLES, Finding, severity

_MOST_PAIRS, _MOST_SINGLES = 100, 24
_SIDE = 128
_WITHOUT_IMAGES = {"unreadable": "error", "bad_annotation": "problem"}
_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>imfeed check</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
body { max-width: 78rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; margin-bottom: 0 }
h2 { font-size: 1.1rem; margin: 2rem 0 0; padding-top: 1rem; border-top: 1px solid #8885 }
p { margin: .3rem 0 .8rem }
nav a { display: block; color: inherit; text-decoration: none; padding: .1rem 0 }
nav a:hover { text-decoration: underline }
.error, .warning { display: inline-block; width: 4.4rem; margin-right: .5rem; border-radius: 4px; color: white;
  font: 600 .8rem/1.6 system-ui, sans-serif; text-align: center; background: #946200 }
.error { background: #c22 }
.cards { display: flex; flex-wrap: wrap; gap: .7rem }
.card { display: grid; grid-auto-columns: 128px; align-content: start; gap: .2rem .5rem; padding: .5rem;
  border: 1px solid #8885; border-radius: 6px; font-size: .8rem }
.card > b { grid-column: span 2 }
.target { grid-auto-columns: 256px }
.target img { width: 256px; height: 256px; image-rendering: auto }
figure { margin: 0 }
img { display: block; width: 128px; height: 128px; object-fit: contain; image-rendering: pixelated;
  background: repeating-conic-gradient(#8883 0 25%, #8881 0 50%) 0 0 / 16px 16px }
small { display: block; opacity: .7 }
</style>
"""


def page(
    scope: str,
    verdict: str,
    findings: Sequence[Finding],
    samples_of: Callable[[Finding, int], list[dict[str, Any]]],
    splits: Mapping[str, Dataset],
) -> str:
    links = sections = ""
    topics: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        topics.setdefault((finding.kind, finding.split), []).append(finding)
    for number, ((kind, split), alike) in enumerate(topics.items()):
        word = severity(alike[0])
        heading = f'<span class="{word}">{word}</span>{_text(split)}: {TITLES[kind]} ({_extent(alike)})'
        links += f'<a href="#f{number}">{heading}</a>\n'
        sections += f'<h2 id="f{number}">{heading}</h2>\n'
        for finding in alike:
            samples = samples_of(finding, _MOST_SINGLES if finding.twin_split is None else _MOST_PAIRS)
            sections += _section(finding, samples, splits)
    return f"{_HEAD}<h1>{_text(verdict)}</h1>\n<p>{_text(scope)}</p>\n<nav>\n{links}</nav>\n{sections}</html>\n"


def place_of(sample: dict[str, Any]) -> str:
    return f"{sample['split']}[{sample['position']}]"


def _text(value: object) -> str:
    return html.escape(printable(value))


def _extent(findings: Sequence[Finding]) -> str:
    """How many images they concern, or else how many they are."""
    images = len(np.unique(np.concatenate([finding.positions for finding in findings])))
    return counted(images) if images else counted(len(findings), "finding")


def _section(finding: Finding, samples: list[dict[str, Any]], splits: Mapping[str, Dataset]) -> str:
    more = len(finding.positions) - len(samples)
    if finding.kind in _WITHOUT_IMAGES:
        key = _WITHOUT_IMAGES[finding.kind]
        items = "".join(f"<li><b>{_text(place_of(sample))}</b> {_text(sample[key])}</li>\n" for sample in samples)
        body = f"<ul>\n{items}</ul>\n"
    elif finding.remarks:
        cards = "".join(_target_card(sample, finding, splits[finding.split]) for sample in samples)
        body = f'<div class="cards">\n{cards}</div>\n'
    else:
        body = f'<div class="cards">\n{"".join(_card(sample, splits) for sample in samples)}</div>\n'
    rest = f"<p>And {more:,} more, which the JSON lists.</p>\n" * bool(more)
    return f"<p>{_text(finding.message)}</p>\n{body}{rest}"


def _card(sample: dict[str, Any], splits: Mapping[str, Dataset]) -> str:
    content = _figure(sample, splits)
    if "twin" in sample:
        title = "Exact duplicates" if sample["exact"] else f"Near duplicates ({sample['certainty']})"
        content = f"<b>{title}</b>{content}{_figure(sample['twin'], splits)}"
    return f'<div class="card">{content}</div>\n'


def _target_card(sample: dict[str, Any], finding: Finding, dataset: Dataset) -> str:
    """The image with the one field, and of its objects only the doubtful ones."""
    name, remark = str(finding.field), finding.remarks[sample["position"]]
    alone = dataset.with_fields(**dict.fromkeys(dataset._fields.spatial.keys() - {name}))
    values = alone.sample(sample["position"])
    if remark.objects:
        values[name] = {key: rows[list(remark.objects)] for key, rows in values[name].items()}
    cell = Painter(alone._fields.spatial).cells(_viewable(values["image"], dataset), values)[0]
    return f'<div class="card target">{_captioned(cast(Image.Image, cell), sample, remark.text)}</div>\n'


def _figure(sample: dict[str, Any], splits: Mapping[str, Dataset]) -> str:
    dataset = splits[sample["split"]]
    image, label = dataset[sample["position"]]
    image = _viewable(image, dataset)
    pillow_image = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    pillow_image.thumbnail((_SIDE, _SIDE))
    return _captioned(pillow_image, sample, caption_of(dataset._fields.label.kind, label, dataset.classes))


def _viewable(image: Array, dataset: Dataset) -> Bytes:
    return stored_in_eight_bits([image], dataset._reader.bit_depth is not None)[0]


def _captioned(image: Image.Image, sample: dict[str, Any], caption: str) -> str:
    image.save(encoded := io.BytesIO(), "PNG")
    details = "".join(
        f"<small>{_text(detail)}</small>" for detail in (shape_text(sample["shape"]), sample["name"]) if detail
    )
    address = f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
    return (
        f'<figure><img alt="{_text(place_of(sample))}" src="{address}">'
        f"<figcaption>{_text(place_of(sample))}<br>{_text(caption)}{details}</figcaption></figure>"
    )
