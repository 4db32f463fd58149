"""AugMix's weighted sum of several versions of one image."""

from typing import Any

import numpy as np

from imfeed.runtime.kernels.levels import nearest_value
from imfeed.runtime.kernels.memory import copy_bytes, float32_at, helper
from imfeed.runtime.kernels.operations import MIX_ADD, MIX_START
from imfeed.runtime.kernels.working_type import VALUE_BYTES, value_at


@helper
def mixture_bytes(count: int) -> int:
    return (4 + VALUE_BYTES) * count


@helper
def mix(operation: int, image: int, count: int, weight: Any, kept: int) -> None:
    """`kept` holds the sums, and then the original, from one of these steps to the next."""
    values, sums, original = value_at(image), float32_at(kept), kept + 4 * count
    if operation == MIX_START:
        copy_bytes(image, original, count * VALUE_BYTES)
        for at in range(count):
            sums[at] = np.float32(values[at]) * weight
    elif operation == MIX_ADD:
        for at in range(count):
            sums[at] += np.float32(values[at]) * weight
        copy_bytes(original, image, count * VALUE_BYTES)
    else:
        for at in range(count):
            values[at] = nearest_value(sums[at] + np.float32(values[at]) * weight)
