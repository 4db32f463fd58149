"""The plan: the one contract between transforms, which write numbers, and renderers, which move pixels."""

from imfeed.plan.builder import NeedsPixels, PlanBuilder, SampleError
from imfeed.plan.stages import (
    AnyStage,
    Axis,
    Blend,
    Hole,
    Numbers,
    Plan,
    Stage,
    Step,
    Touch,
    largest_magnitude,
    normalises,
)

__all__ = [
    "AnyStage",
    "Axis",
    "Blend",
    "Hole",
    "NeedsPixels",
    "Numbers",
    "Plan",
    "PlanBuilder",
    "SampleError",
    "Stage",
    "Step",
    "Touch",
    "largest_magnitude",
    "normalises",
]
