"""The text of `Loader.explain`."""

from imfeed.arrays import shape_text
from imfeed.loading.handover import Handover
from imfeed.loading.recipe import Recipe
from imfeed.loading.schedule import Schedule
from imfeed.loading.state import State
from imfeed.plan import AnyStage, Plan, Touch, normalises
from imfeed.render.passes import kernel_for


def explain(recipe: Recipe, schedule: Schedule, state: State, handover: Handover, layout: str, threads: int) -> str:
    stored = recipe.source.stored_shape
    reading = "rendered from where they lie" if recipe.is_ready else "read, and decoded or verified, on the threads"
    reading = f"{shape_text(stored)}, {reading}" if stored else reading
    tail = "dropped" if schedule.drop_last else "padded and masked" if schedule.pad_last else "kept"
    shape = recipe.shape if layout == "NHWC" else (recipe.shape[2], *recipe.shape[:2])
    rows = [
        ("data", f"{schedule.total:,} images, {reading}"),
        ("order", f"{'a full shuffle in each epoch' if state.shuffle else 'as in the data set'}; seed {state.seed}"),
        (
            "steps",
            f"{len(schedule):,} of {schedule.batch_size} on rank {schedule.rank} of {schedule.world_size}; "
            f"a short last batch is {tail}",
        ),
        *((f"stage {index + 1}", _stage_text(recipe.outline, index)) for index in range(len(recipe.outline))),
        (
            "output",
            f"{handover.to} {recipe.output.dtype} {layout} {shape_text((schedule.batch_size, *shape))}"
            f"{', pinned' if handover.pins else ''}",
        ),
        (
            "threads",
            f"{threads} working ahead, and the caller's whenever it would wait" if threads else "the caller's alone",
        ),
    ]
    return "\n".join(f"{name:<9}{text}" for name, text in rows)


def _stage_text(outline: Plan, index: int) -> str:
    stage = outline[index]
    work = ["gather"] * (index == 0) + list(stage.names) + ["cast"] * (index == len(outline) - 1)
    how = "one fused pass on the CPU"
    if kernel_for(stage) != "gather" and normalises(outline[:index]):
        how = "in NumPy, many times slower than before Normalize"
    return f"{how}: {', '.join(work)}{f' (apart, since {_why_apart(outline[index - 1], stage)})' if index else ''}"


def _why_apart(before: AnyStage, stage: AnyStage) -> str:
    if isinstance(stage, Touch) or isinstance(before, Touch):
        return f"{'it' if isinstance(stage, Touch) else 'the stage before'} works on whole images, in place"
    if before.resampling:
        return "it needs the resized pixels"
    return "it needs the stage before finished" if before.border == "none" else f"it needs the {before.border} border"
