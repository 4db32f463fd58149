"""SplitMix64's finaliser: a bijection of 64-bit words in which every bit affects every other."""

import numpy as np

from imfeed.runtime.kernels.memory import helper, uint64_at


@helper
def scrambled(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def scramble(count: int, target: int, source: int, factor: int, addend: int, dropped: int) -> int:
    """Store the scrambled `value * factor + addend` of each value, without its `dropped` lowest bits."""
    values, results = uint64_at(source), uint64_at(target)
    for index in range(count):
        results[index] = scrambled(values[index] * np.uint64(factor) + np.uint64(addend)) >> np.uint64(dropped)
    return 0
