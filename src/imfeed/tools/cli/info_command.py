"""`imfeed info`: what a data set holds."""

import json
from typing import Any

import click
import numpy as np

import imfeed
from imfeed.core.ndarrays import shape_text
from imfeed.core.printing import decimals, printable
from imfeed.data.splits import splits_at_hand
from imfeed.tools.cli import scene_commands
from imfeed.tools.cli.opened import Opened
from imfeed.tools.cli.source_options import takes_source

_MOST_CLASSES_LISTED = 20
_BAR_WIDTH = 24


@click.command()
@takes_source(for_scenes=scene_commands.info, configs=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--stats/--no-stats", default=True, help="Whether to read every pixel for the mean and std.")
def info(data: Opened, as_json: bool, stats: bool) -> None:
    """Describe each split: count, shape, class balance, mean and std."""
    summaries: dict[str, dict[str, Any]] = {}
    for split in splits_at_hand(data.splits):
        try:
            summaries[split] = _summary(data.splits[split], stats)
        except (imfeed.DataError, FileNotFoundError) as error:
            summaries[split] = {"error": str(error)}
    if as_json:
        click.echo(json.dumps({"source": data.name, "splits": summaries}, indent=2))
    elif valid := [_text(split, summary) for split, summary in summaries.items() if "error" not in summary]:
        click.echo("\n\n".join(valid))
    if errors := [f"{split}: {summary['error']}" for split, summary in summaries.items() if "error" in summary]:
        raise imfeed.DataError("\n".join(errors))


def _summary(dataset: imfeed.Dataset, stats: bool) -> dict[str, Any]:
    labels = dataset.labels
    counts = None
    if labels is not None:
        found = dict(zip(*(part.tolist() for part in np.unique(labels[labels >= 0], return_counts=True)), strict=True))
        names = dict(enumerate(dataset.classes)) if dataset.classes else {label: str(label) for label in found}
        counts = [{"label": label, "name": name, "count": found.get(label, 0)} for label, name in names.items()]
    mean, std = dataset.stats() if stats and len(dataset) else (None, None)
    return {
        "count": len(dataset),
        "shape": dataset.shape,
        "classes": dataset.classes,
        "balance": counts,
        "unlabeled": len(dataset) if labels is None else int((labels < 0).sum()),
        "columns": list(dataset.columns),
        "mean": mean,
        "std": std,
    }


def _text(split: str, summary: dict[str, Any]) -> str:
    shape = shape_text(summary["shape"]) if summary["shape"] else "varying size"
    lines = [f"{split}: {summary['count']:,} images of {shape}"]
    lines += [f"  {name:<8} {decimals(summary[name])}" for name in ("mean", "std") if summary[name]]
    if summary["columns"]:
        lines.append(f"  columns  {', '.join(summary['columns'])}")
    if not summary["balance"]:
        return "\n".join(map(printable, [*lines, "  labels   none"]))
    ranked = sorted(summary["balance"], key=lambda row: row["count"])
    unlabeled = f"; {summary['unlabeled']:,} images have no label" if summary["unlabeled"] else ""
    lines.append(
        f"  classes  {len(ranked)}, with {ranked[0]['count']:,} to {ranked[-1]['count']:,} images each{unlabeled}"
    )
    rows = summary["balance"] if len(ranked) <= _MOST_CLASSES_LISTED else [*ranked[:3], None, *ranked[-3:]]
    width = max(len(row["name"]) for row in rows if row)
    for row in rows:
        bar = "#" * round(_BAR_WIDTH * row["count"] / max(ranked[-1]["count"], 1)) if row else ""
        lines.append(f"    {row['name']:<{width}} {row['count']:>9,}  {bar}".rstrip() if row else "    ...")
    return "\n".join(map(printable, lines))
