"""The text of `Loader.explain`."""

from collections.abc import Iterator

from imfeed.arrays import shape_text
from imfeed.loading.batches import BatchMaker
from imfeed.loading.recipe import Recipe
from imfeed.loading.schedule import Schedule
from imfeed.plan import AnyStage, Plan, Touch, normalises
from imfeed.render.passes import kernel_for


def explain(maker: BatchMaker, schedule: Schedule, order: str, threads: int) -> str:
    stored = maker.source.stored_shape
    reading = "rendered from where they lie" if maker.is_ready else "read, and decoded or verified, on the threads"
    tail = "dropped" if schedule.drop_last else "padded and masked" if schedule.pad_last else "kept"
    rank = f"rank {schedule.rank} of {schedule.world_size}"
    rows = [
        ("data", f"{schedule.total:,} images, {f'{shape_text(stored)}, ' if stored else ''}{reading}"),
        ("order", order),
        ("steps", f"{len(schedule):,} of {schedule.batch_size} on {rank}; a short last batch is {tail}"),
    ]
    for view, recipe in enumerate(maker.recipes):
        rows += [(f"view {view + 1}", "from the same read")] * maker.has_views
        rows += [(f"stage {number}", text) for number, text in enumerate(_stages(recipe), 1)]
    if maker.mixer:
        rows.append(("mixing", f"{maker.mixer.transform!r} on the CPU, with the sample before in the global batch"))
    shapes = (
        recipe.shape if maker.layout == "NHWC" else (recipe.shape[2], *recipe.shape[:2]) for recipe in maker.recipes
    )
    sizes = " and ".join(shape_text((schedule.batch_size, *shape)) for shape in shapes)
    rows.append(
        ("output", f"{maker.handover.to} {maker.output.dtype} {maker.layout} {sizes}{', pinned' * maker.handover.pins}")
    )
    helping = f"{threads} working ahead, and the caller's whenever it would wait"
    rows.append(("threads", helping if threads else "the caller's alone"))
    return "\n".join(f"{name:<9}{text}" for name, text in rows)


def _stages(recipe: Recipe) -> Iterator[str]:
    for call in recipe.timed_calls():
        yield from (_stage_text(call.before, index, "copy") for index in range(len(call.before)))
        yield (
            f"in Python, one image at a time: {call.name}, at {call.seconds * 1e6:,.0f} microseconds an image. "
            f"Unless it releases the GIL, that limits the loader to {1 / max(call.seconds, 1e-9):,.0f} images/s"
        )
    yield from (_stage_text(recipe.outline, index, "cast") for index in range(len(recipe.outline)))


def _stage_text(outline: Plan, index: int, ending: str) -> str:
    stage = outline[index]
    work = ["gather"] * (index == 0) + list(stage.names) + [ending] * (index == len(outline) - 1)
    how = "one fused pass on the CPU"
    if kernel_for(stage) != "gather" and normalises(outline[:index]):
        how = "in NumPy, many times slower than before Normalize"
    return f"{how}: {', '.join(work)}{f' (apart, since {_why_apart(outline[index - 1], stage)})' if index else ''}"


def _why_apart(before: AnyStage, stage: AnyStage) -> str:
    if isinstance(stage, Touch) or isinstance(before, Touch):
        return f"{'it' if isinstance(stage, Touch) else 'the stage before'} works on whole images, in place"
    if before.resampling:
        return "it needs the resized pixels"
    if before.holes:
        return "it needs the holes painted"
    return "it needs the stage before finished" if before.border == "none" else f"it needs the {before.border} border"
