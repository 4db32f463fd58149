"""`imfeed info` and `imfeed show` for NeRF scenes. Both take the images at the largest size that is there."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array
from imfeed.core.printing import decimals, printable
from imfeed.data.split_names import canonical
from imfeed.nerf.camera import FrameError
from imfeed.nerf.capture import Capture, Frame
from imfeed.nerf.frame_reading import FrameReader
from imfeed.nerf.scene import Scene
from imfeed.nerf.scene_loading import open_capture, splits_of
from imfeed.runtime.draws import shuffled

_WHITE = (1.0, 1.0, 1.0)


def _opened(source: str, options: dict[str, Any]) -> tuple[Capture, FrameReader]:
    if foreign := sorted(options.keys() - {"root", "download", "on_error"}):
        raise ValueError(f"{source} is a NeRF scene, which has no use for --{foreign[0].replace('_', '-')}.")
    capture = open_capture(source, None, options.get("root"), options.get("download", True))
    return capture, FrameReader(None, _WHITE, (capture.near, capture.far), options.get("on_error") == "skip")


def info(source: str, split: str | None, options: dict[str, Any], as_json: bool, stats: bool) -> None:
    capture, reader = _opened(source, options)
    splits = splits_of(capture.splits, list)
    summaries: dict[str, dict[str, Any]] = {}
    for name in splits if split is None else [canonical(split)]:
        try:
            summaries[name] = _summary(reader.scene(splits[name]), splits[name], stats)
        except DataError as error:
            summaries[name] = {"error": str(error)}
    if as_json:
        click.echo(json.dumps({"source": source, "format": capture.format, "splits": summaries}, indent=2))
    elif valid := [_text(name, summary) for name, summary in summaries.items() if "error" not in summary]:
        click.echo("\n\n".join([f"A NeRF scene in the {capture.format} layout.", *valid]))
    if errors := [f"{name}: {summary['error']}" for name, summary in summaries.items() if "error" in summary]:
        raise DataError("\n".join(errors))


def _summary(scene: Scene, frames: list[Frame], stats: bool) -> dict[str, Any]:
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


def _text(split: str, summary: dict[str, Any]) -> str:
    size = "{}×{}".format(*summary["shape"]) if summary["shape"] else "varying size"
    scale = f" at downscale={summary['downscale']}" * (summary["downscale"] > 1)
    focal = " to ".join(dict.fromkeys(f"{value:.2f}" for value in summary["focal_range"]))
    lines = [
        f"{split}: {summary['count']:,} view{'s' * (summary['count'] > 1)} of {size}{scale}, {summary['rays']:,} rays",
        f"  focal    {focal} pixels" + ", with lens distortion" * summary["distorted"],
        f"  depth    near {summary['near']:.4g}, far {summary['far']:.4g}",
        f"  alpha    {'yes, composited on white' if summary['alpha'] else 'none'}",
    ]
    lines += [f"  {name:<8} {decimals(summary[name])}" for name in ("mean", "std") if summary[name]]
    return "\n".join(lines)


def show(source: str, split: str | None, options: dict[str, Any], out: Path, count: int, seed: int) -> None:
    from imfeed.tools.cli.cameras import draw_cameras
    from imfeed.tools.cli.grid import save_grid

    capture, reader = _opened(source, options)
    splits = splits_of(capture.splits, list)
    name = next(iter(splits)) if split is None else canonical(split)
    frames = splits[name]
    scene = reader.scene([frames[index] for index in sorted(shuffled(len(frames), "show", seed)[:count])])
    poses = {}
    for each in splits:
        with suppress(DataError):  # a broken split does not block the others
            poses[each] = _valid_poses(splits[each])
    views = map(scene.view, range(len(scene)))
    groups = [
        (printable(Path(caption).name), [np.rint(view.image * 255).astype(np.uint8)])
        for caption, view in zip(scene.names, views, strict=True)
    ]
    first = scene.view(0)
    banner = draw_cameras(poses, first.width / first.focal / 2, first.height / first.focal / 2)
    subtitle = (
        f"The cameras of all splits, then {len(scene)} of the {len(frames):,} {name} views. "
        f"Near {scene.near:.4g}, far {scene.far:.4g}."
    )
    save_grid(out, printable(f"{source}, {name}"), subtitle, groups, banner)
    click.echo(f"Wrote {out}")


def _valid_poses(frames: list[Frame]) -> Array:
    poses = []
    for frame in frames:
        with suppress(FrameError):
            poses.append(frame.pose())
    return np.array(poses, np.float64).reshape(-1, 4, 4)
