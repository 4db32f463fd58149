"""The plan: the one contract between transforms, which write numbers, and renderers, which move pixels."""

from imfeed.plan.builder import PlanBuilder, SampleError
from imfeed.plan.stages import Axis, Numbers, Plan, Stage

__all__ = ["Axis", "Numbers", "Plan", "PlanBuilder", "SampleError", "Stage"]
