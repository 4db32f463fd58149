"""What `imfeed info` says of masks, objects, depth maps and second images."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from imfeed.core.printing import counted
from imfeed.data import Dataset
from imfeed.data.spatial_field import SpatialField
from imfeed.tools.cli.count_bars import count_bars
from imfeed.tools.target_census import Census, stored_objects

_MOST_CLASSES_LISTED = 40


def target_summary(dataset: Dataset, name: str, reads_pixels: bool) -> dict[str, Any]:
    """Plain data for JSON. Samples whose target is known to be bad are counted as `bad`, and nowhere else."""
    field, every = dataset._fields.spatial[name], np.arange(len(dataset))
    if field.kind == "segmentation" and reads_pixels:
        census = Census(dataset, name)
        ignored = census.pixels.pop(field.ignore, 0)
        balance = _balance(field, census.pixels, census.images)
        return {"kind": field.kind, "bad": len(census.errors), "balance": balance, "ignored": ignored}
    bad = list(field.problems(every))
    summary = {"kind": field.kind, "bad": len(bad)}
    if field.kind == "image":
        return summary | {"scale": dataset._targets.scales[name]}
    if field.kind != "objects":
        return summary
    objects, images, totals = Counter[int](), Counter[int](), Counter[str]()
    for _, table, _ in stored_objects(field, np.delete(every, bad)):
        labels, arrays = table.arrays["labels"], table.arrays
        objects.update(labels.tolist())
        images.update(label for _, label in set(zip(table.owners.tolist(), labels.tolist(), strict=True)))
        totals["without_objects"] += int((np.diff(table.starts) == 0).sum())
        totals["crowds"] += int(np.count_nonzero(arrays.get("iscrowd", ())))
        if "keypoints" in arrays:
            totals["keypoints"] = arrays["keypoints"].shape[1]
            totals["with_keypoints"] += int(arrays["keypoints"][..., 2].any(axis=1).sum())
    numbers = {key: totals[key] for key in ("without_objects", "crowds", "keypoints", "with_keypoints")}
    return summary | {"balance": _balance(field, objects, images), **numbers}


def _balance(field: SpatialField, counts: Counter[int], images: Counter[int]) -> list[dict[str, Any]]:
    names = {label: str(label) for label in counts} | dict(enumerate(field.classes or ()))
    if field.kind == "segmentation":
        names.pop(field.ignore, None)
    return [{"label": at, "name": names[at], "count": counts[at], "images": images[at]} for at in sorted(names)]


def target_lines(name: str, summary: dict[str, Any]) -> Iterator[str]:
    """Only the classes that occur get a line."""
    named = summary.get("balance", [])
    rows = [row for row in named if row["count"]]
    total, parts = sum(row["count"] for row in rows), []
    classes = f"{len(rows):,} of the " * (len(rows) < len(named)) + f"{len(named):,} class{'es' * (len(named) != 1)}"
    if "ignored" in summary:
        parts.append(f"{counted(total, 'pixel')} of {classes}")
    if summary.get("ignored"):
        parts.append(f"{summary['ignored']:,} more are ignored")
    if scale := summary.get("scale"):
        parts.append(f"second images, {scale} times as large" if scale > 1 else "second images of the same size")
    if summary["kind"] == "objects":
        parts += [f"{counted(total, 'object')} of {classes}", f"{counted(summary['without_objects'])} with none"]
    if summary.get("crowds"):
        parts.append(counted(summary["crowds"], "crowd"))
    if keypoints := summary.get("keypoints"):
        parts.append(f"{counted(keypoints, 'keypoint')}, labelled on {counted(summary['with_keypoints'], 'object')}")
    if summary["bad"]:
        parts.append(f"bad for {counted(summary['bad'])}, which imfeed check lists")
    if parts:
        yield f"  {name:<8} {'; '.join(parts)}"
    yield from count_bars(
        rows, _MOST_CLASSES_LISTED, lambda row: f" {row['count'] / total:>6.1%} in {counted(row['images'])}"
    )
