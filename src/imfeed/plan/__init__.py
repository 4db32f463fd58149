"""The plan: the one contract between transforms, which write numbers, and renderers, which move pixels."""

from imfeed.plan.builder import PlanBuilder, SampleError
from imfeed.plan.stages import AnyStage, Axis, Numbers, Plan, Stage, Touch, normalises

__all__ = ["AnyStage", "Axis", "Numbers", "Plan", "PlanBuilder", "SampleError", "Stage", "Touch", "normalises"]
