"""Numbers as people and spreadsheets write them."""

import math

GAP_WORDS = frozenset({"nan", "na", "n/a", "#n/a", "null"})
"""What stands for a missing cell, in lower case."""


def number_in(cell: str) -> float:
    """NaN where there is none. Python alone would read the name `1_2` as 12."""
    try:
        return math.nan if "_" in cell else float(cell)
    except ValueError:
        return math.nan


def is_number(cell: str) -> bool:
    return math.isfinite(number_in(cell))
