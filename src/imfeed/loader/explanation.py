"""The text of `Loader.explain`."""

from collections.abc import Iterator

from imfeed.core.ndarrays import shape_text
from imfeed.data.sources.decoding_summary import decoding_rows
from imfeed.engine.plan.stages import AnyStage, InPlace, Plan, Stage, normalises
from imfeed.loader.batches import BatchMaker
from imfeed.loader.contents.recipe import Recipe
from imfeed.loader.order.schedule import Schedule
from imfeed.runtime.cores import own_cores

_FOLLOWING = {
    "segmentation": "replays the image's geometry in one pass, nearest-exact",
    "depth": "replays the image's geometry in one pass, nearest-exact",
    "image": "gets the image's geometry and Normalize, but no change of colour and no erasing",
    "objects": "follow the image's geometry, and are dropped once out of sight",
}


def explain(
    maker: BatchMaker, schedule: Schedule, order: str, threads: int, buckets: dict[tuple[int, int], int] | None = None
) -> str:
    """`buckets` has the batches of each size in the first epoch, and `maker` is that of the commonest."""
    stored, device = (
        maker.dataset._reader.stored_shape,
        maker.adapter.transfer.device if maker.adapter.is_for_accelerator else None,
    )
    is_resident, why = (
        maker.device.residency if maker.device else (False, "deep pixels, targets and ragged batches are made there")
    )
    reading = "rendered from where they lie" if maker.host.is_ready else "read, and decoded or verified, on the threads"
    if is_resident:
        reading = f"kept on {device} as 8-bit pixels"
    tail = "dropped" if schedule.drop_last else "padded and masked" if schedule.pad_last else "kept"
    rank = f"rank {schedule.rank} of {schedule.world_size}"
    batches = "1 batch" if len(schedule) == 1 else f"{len(schedule):,} batches"
    rows = [
        ("data", f"{schedule.total:,} images, {f'{shape_text(stored)}, ' if stored else ''}{reading}"),
        ("order", order),
        ("batches", f"{batches} of {schedule.batch_size} on {rank}; a short last batch is {tail}"),
    ]
    if buckets:
        counts = ", ".join(f"{count:,} of {height}×{width}" for (height, width), count in buckets.items())
        rows.append(("buckets", f"each batch has the samples nearest to one size in aspect; in epoch 0, {counts}"))
    needs_whole = any(recipe.runs_user_code for recipe in maker.recipes)
    rows[1:1] = decoding_rows(maker.dataset._reader, maker.dataset._ids, needs_whole=needs_whole)
    if is_resident:
        held = "They are held until the loader is dropped, and device_cache_size=0 leaves them on the host"
        rows.append(("device", f"the data set stays on {device}, since {why}. {held}"))
    elif device:
        sending = f"batches go to {device} as {maker.host.output.dtype}, {maker.adapter.transfer.manner}"
        rows.append(("device", f"{sending}; the data set stays on the host, since {why}"))
    for view in range(len(maker.recipes)):
        rows += [(f"view {view + 1}", "from the same read")] * maker.collator.has_views
        rows += [(f"stage {number}", text) for number, text in enumerate(_view_stages(maker, view, is_resident), 1)]
    for name, field in maker.cargo.fields.items() if maker.cargo else ():
        use = _FOLLOWING[field.kind] if name in maker.collator.names else "is read only for the transforms"
        rows.append(("target", f"{name} {use}"))
    if maker.mixer:
        rows.append(("mixing", f"{maker.mixer.transform!r} on the CPU, with the sample before in the global batch"))
    shapes = [("H", "W", recipe.shape[2]) if maker.ragged else recipe.shape for recipe in maker.recipes]
    ordered = (shape if maker.layout == "NHWC" else (shape[2], *shape[:2]) for shape in shapes)
    sizes = " and ".join(shape_text((schedule.batch_size, *shape)) for shape in ordered)
    sizes += {None: "", "list": ", as a list", "pad": ", padded to each batch's largest"}[maker.ragged]
    sizes += ", or another bucket's size" * (len(buckets or ()) > 1)
    where = f", on {device}" if device else ", pinned" * maker.adapter.pins
    rows.append(("output", f"{maker.adapter.to} {maker.dtype} {maker.layout} {sizes}{where}"))
    helping = f"{threads} working ahead" + ", and the caller's whenever it would wait" * (threads < own_cores())
    rows.append(("threads", helping if threads and not is_resident else "the caller's alone"))
    return "\n".join(f"{name:<9}{text}" for name, text in rows)


def _view_stages(maker: BatchMaker, view: int, is_resident: bool) -> Iterator[str]:
    device = maker.device if maker.device and (is_resident or maker.device.endings) else None
    if not is_resident:
        yield from _stages(maker.host.recipes[view], "copy" if device else "cast")
    if device:
        plan = maker.recipes[view].outline if is_resident else device.endings[view]
        yield from (_stage_text(plan, index, "cast", device.renderer_text()) for index in range(len(plan)))


def _stages(recipe: Recipe, ending: str) -> Iterator[str]:
    for call in recipe.timed_calls():
        yield from (_stage_text(call.before, index, "copy") for index in range(len(call.before)))
        yield (
            f"in Python, one image at a time: {call.name}, at {call.seconds * 1e6:,.0f} microseconds an image. "
            f"Unless it releases the GIL, that limits the loader to {1 / max(call.seconds, 1e-9):,.0f} images/s"
        )
    yield from (_stage_text(recipe.outline, index, ending) for index in range(len(recipe.outline)))


def _stage_text(outline: Plan, index: int, ending: str, how: str = "one fused pass on the CPU") -> str:
    stage = outline[index]
    work = ["gather"] * (index == 0) + list(stage.names) + [ending] * (index == len(outline) - 1)
    if isinstance(stage, InPlace) or stage.resampling:
        how += ", in floats" * (normalises(outline[:index]) or (isinstance(stage, Stage) and stage.filters_floats))
    return f"{how}: {', '.join(work)}{f' (apart, since {_why_apart(outline[index - 1], stage)})' if index else ''}"


def _why_apart(before: AnyStage, stage: AnyStage) -> str:
    if isinstance(stage, InPlace) or isinstance(before, InPlace):
        return f"{'it' if isinstance(stage, InPlace) else 'the stage before'} works on whole images, in place"
    if before.resampling:
        return "it needs the resized pixels"
    if before.holes:
        return "it needs the holes painted"
    return "it needs the stage before finished" if before.border == "none" else f"it needs the {before.border} border"
