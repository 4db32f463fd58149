"""The text of `Loader.explain`."""

from imfeed.arrays import shape_text
from imfeed.loading.handover import Handover
from imfeed.loading.recipe import Recipe
from imfeed.loading.schedule import Schedule
from imfeed.loading.state import State
from imfeed.plan import Stage


def explain(recipe: Recipe, schedule: Schedule, state: State, handover: Handover, layout: str, threads: int) -> str:
    stored = recipe.source.stored_shape
    reading = f"{shape_text(stored)}, rendered from where they lie" if stored else "each read anew, on the threads"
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


def _stage_text(outline: tuple[Stage, ...], index: int) -> str:
    stage = outline[index]
    work = ["gather"] * (index == 0) + list(stage.names) + ["cast"] * (index == len(outline) - 1)
    reason = f" (apart, because it cannot share a pass with the {outline[index - 1].border} border)" if index else ""
    return f"one fused pass on the CPU: {', '.join(work)}{reason}"
