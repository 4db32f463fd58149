"""`imfeed info`: what a data set holds."""

import json
from collections.abc import Callable
from typing import Any, TypeAlias

import click
import numpy as np

import imfeed
from imfeed.core.ndarrays import shape_text
from imfeed.core.printing import counted, decimals, printable
from imfeed.data.labels.counting import class_counts
from imfeed.data.splits import splits_at_hand
from imfeed.data.streamed.streamed_dataset import StreamedDataset
from imfeed.nerf.scene import Scene
from imfeed.tools.cli.count_bars import count_bars
from imfeed.tools.cli.opened import Opened
from imfeed.tools.cli.opened_scene import OpenedScene
from imfeed.tools.cli.source_options import takes_source
from imfeed.tools.cli.target_summary import target_lines, target_summary

Summary: TypeAlias = dict[str, Any]

_MOST_CLASSES_LISTED = 20


def _scene_info(data: OpenedScene, as_json: bool, stats: bool) -> None:
    header = {"source": data.name, "format": data.format}
    _print(header, data.chosen, lambda split: _scene_summary(data, split, stats), None if as_json else _scene_lines)


@click.command()
@takes_source(for_scenes=_scene_info, configs=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--stats/--no-stats", default=True, help="Whether to read every pixel, for the mean, std and masks.")
def info(data: Opened, as_json: bool, stats: bool) -> None:
    """Describe each split: count, shape, mean, std and ranges, fields, the balance of classes, and how it was read."""
    header, splits = {"source": data.name}, splits_at_hand(data.splits)
    _print(header, splits, lambda split: _summary(data.splits[split], stats), None if as_json else _lines)


def _print(
    header: dict[str, str],
    splits: list[str],
    summary_of: Callable[[str], Summary],
    lines_of: Callable[[str, Summary], list[str]] | None,
) -> None:
    """Without `lines_of` it prints JSON. Broken splits give an error once the others have been printed."""
    summaries: dict[str, Summary] = {}
    for split in splits:
        try:
            summaries[split] = summary_of(split)
        except (imfeed.DataError, FileNotFoundError) as error:
            summaries[split] = {"error": str(error)}
    if not lines_of:
        click.echo(json.dumps({**header, "splits": summaries}, indent=2))
    elif valid := [lines_of(split, summary) for split, summary in summaries.items() if "error" not in summary]:
        title = [[f"A NeRF scene in the {header['format']} layout."]] if "format" in header else []
        click.echo("\n\n".join("\n".join(map(printable, lines)) for lines in title + valid))
    if errors := [f"{split}: {summary['error']}" for split, summary in summaries.items() if "error" in summary]:
        raise imfeed.DataError("\n".join(errors))


def _summary(dataset: imfeed.Dataset, stats: bool) -> Summary:
    if isinstance(dataset, StreamedDataset):
        excerpt, sample = dataset._excerpt(1)
        return _summary(excerpt, stats) | {"count": len(dataset), "sample": sample, "explanation": dataset.explain()}
    mean, std = dataset.stats() if stats and len(dataset) else (None, None)
    depth = dataset._reader.bit_depth
    return {
        "count": len(dataset),
        "shape": dataset.shape,
        "dtype": dataset.dtype.name,
        "white": depth.white if depth else 255,
        "ranges": dataset._statistics.ranges if mean else None,
        "classes": dataset.classes,
        **_label_summary(dataset),
        "fields": {name: field.kind for name, field in dataset.fields.items()},
        "targets": {name: target_summary(dataset, name, stats) for name in dataset._fields.spatial},
        "columns": list(dataset.columns),
        "mean": mean,
        "std": std,
        "explanation": dataset.explain(),
    }


def _label_summary(dataset: imfeed.Dataset) -> Summary:
    labels, kind = dataset.labels, dataset._fields.label.kind
    if labels is None:
        return {"label_type": None, "balance": None, "values": None, "unlabeled": len(dataset)}
    balance, values, in_a_row = None, None, tuple(range(1, labels.ndim))
    if kind == "value":
        is_labeled = ~np.isnan(labels).all(axis=in_a_row)
        if (known := labels[~np.isnan(labels)].astype(np.float64)).size:
            values = {"shape": labels.shape[1:], "min": known.min(), "max": known.max(), "mean": known.mean()}
    else:
        is_labeled = labels.any(axis=1) if kind == "tags" else labels >= 0
        found = class_counts(kind, labels)
        numbers = range(labels.shape[1]) if kind == "tags" else found
        names = dict(enumerate(dataset.classes)) if dataset.classes else {label: str(label) for label in numbers}
        balance = [{"label": label, "name": name, "count": found.get(label, 0)} for label, name in names.items()]
    return {"label_type": kind, "balance": balance, "values": values, "unlabeled": int((~is_labeled).sum())}


def _band_lines(summary: Summary) -> list[str]:
    """Significant digits, since dark or huge values would lose theirs among four decimals."""
    rows = enumerate(zip(summary["ranges"], summary["mean"], summary["std"], strict=True))
    return [
        f"  {'band':<8} {'lowest':>12} {'highest':>12} {'mean / white':>14} {'std / white':>14}   over all pixels",
        *(
            f"  {band:<8} {low:>12.6g} {high:>12.6g} {mean:>14.6g} {std:>14.6g}"
            for band, ((low, high), mean, std) in rows
        ),
    ]


def _statistics_lines(summary: Summary) -> list[str]:
    if summary.get("ranges"):
        return _band_lines(summary)
    return [f"  {name:<8} {decimals(summary[name])}" for name in ("mean", "std") if summary[name]]


def _lines(split: str, summary: Summary) -> list[str]:
    targets = [line for name, target in summary["targets"].items() for line in target_lines(name, target)]
    return [*_content_lines(split, summary), *targets, *(f"  {line}" for line in summary["explanation"].splitlines())]


def _content_lines(split: str, summary: Summary) -> list[str]:
    shape = shape_text(summary["shape"]) if summary["shape"] else "varying size"
    lines = [f"{split}: {counted(summary['count'])} of {shape}"]
    lines += [f"  sample   all but the count is from {summary['sample']}"] if "sample" in summary else []
    lines += _statistics_lines(summary)
    lines.append(f"  fields   {', '.join(f'{name} ({kind})' for name, kind in summary['fields'].items())}")
    unit, lacking = ("tags", "tags") if summary["label_type"] == "tags" else ("classes", "label")
    unlabeled = f"; {counted(summary['unlabeled'])} with no {lacking}" if summary["unlabeled"] else ""
    if values := summary["values"]:
        each = f", in arrays of {shape_text(values['shape'])}" if values["shape"] else ""
        return [*lines, "  values   {min:.6g} to {max:.6g}, mean {mean:.6g}".format(**values) + each + unlabeled]
    if not summary["balance"]:
        return [*lines, "  labels   none"]
    ranked = sorted(summary["balance"], key=lambda row: row["count"])
    lines.append(
        f"  {unit:<8} {len(ranked)}, with {ranked[0]['count']:,} to {counted(ranked[-1]['count'])} each{unlabeled}"
    )
    return [*lines, *count_bars(summary["balance"], _MOST_CLASSES_LISTED)]


def _scene_summary(data: OpenedScene, split: str, stats: bool) -> Summary:
    frames = data.frames[split]
    scene = data.reader.scene(frames)
    focals = scene.intrinsics[:, :2]
    mean, std = _mean_and_std(scene) if stats else (None, None)
    return {
        "count": len(scene),
        "shape": (scene.height, scene.width, 3) if scene.height and scene.width else None,
        "downscale": max(frame.factor for frame in frames),
        "rays": len(scene._caster),
        "focal": scene.focal,
        "focal_range": (focals.min(), focals.max()),
        "near": scene.near,
        "far": scene.far,
        "distorted": bool(scene.distortion.any()),
        "alpha": any(view.channels == 4 for view in scene._views),
        "skipped": scene.skipped,
        "mean": mean,
        "std": std,
    }


def _mean_and_std(scene: Scene) -> tuple[list[float], list[float]]:
    sums, squares = np.zeros(3), np.zeros(3)
    for index in range(len(scene)):
        planes = scene.view(index).image.reshape(-1, 3).T.astype(np.float64, order="C")
        sums += planes.sum(axis=1)
        squares += np.einsum("cp,cp->c", planes, planes)
    mean = sums / len(scene._caster)
    return mean.tolist(), np.sqrt(np.maximum(squares / len(scene._caster) - mean**2, 0)).tolist()


def _scene_lines(split: str, summary: Summary) -> list[str]:
    size = "{}×{}".format(*summary["shape"]) if summary["shape"] else "varying size"
    scale = f" at downscale={summary['downscale']}" * (summary["downscale"] > 1)
    focal = " to ".join(dict.fromkeys(f"{value:.2f}" for value in summary["focal_range"]))
    return [
        f"{split}: {counted(summary['count'], 'view')} of {size}{scale}, {summary['rays']:,} rays",
        f"  focal    {focal} pixels" + ", with lens distortion" * summary["distorted"],
        f"  depth    near {summary['near']:.4g}, far {summary['far']:.4g}",
        f"  alpha    {'yes, composited on white' if summary['alpha'] else 'none'}",
        *_statistics_lines(summary),
    ]
