"""The plan: the one contract between transforms, which write numbers, and renderers, which move pixels."""

from imfeed.engine.plan.builder import NeedsPixels, PlanBuilder, SampleError
from imfeed.engine.plan.stages import (
    AnyStage,
    Axis,
    Blend,
    Hole,
    InPlace,
    Numbers,
    Plan,
    Stage,
    Step,
    largest_magnitude,
    normalises,
    regions_read,
    sides_of,
)

__all__ = [
    "AnyStage",
    "Axis",
    "Blend",
    "Hole",
    "InPlace",
    "NeedsPixels",
    "Numbers",
    "Plan",
    "PlanBuilder",
    "SampleError",
    "Stage",
    "Step",
    "largest_magnitude",
    "normalises",
    "regions_read",
    "sides_of",
]
