"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Sequence

GAP_WORDS = frozenset({"nan", "na", "n/a", "#n/a", "null"})
"""What stands for a missing cell, in lower case."""
QUANTITY = re.compile(
    r"([$€£¥₹]|USD|EUR|GBP)?\s?(-?\d+(?:[.,]\d+)*)\s?([$€£¥₹%°]|USD|EUR|GBP|°[CF]|[kmc]?m[²³]?|[km]?g|lbs?|ml|years?)?"
)
"""A number with the currency before it or the unit after it, if it has one."""

_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


def number_in(cell: str) -> float:
    """NaN where there is none. Python alone would read the name `1_2` as 12."""
    try:
        return math.nan if "_" in cell else float(cell)
    except ValueError:
        return math.nan


def is_number(cell: str) -> bool:
    return math.isfinite(number_in(cell))


def with_decimal_points(cells: Sequence[str]) -> list[str] | None:
    """A column whose commas can only be decimal commas, with points for them. 1,250 alone may count thousands."""
    commas = [cell for cell in set(cells) if "," in cell]
    if all(map(_THOUSANDS.fullmatch, commas)) or any("." in cell for cell in cells):
        return None
    pointed = [cell.replace(",", ".") for cell in cells]
    return pointed if all(is_number(cell) or _is_gap(cell) for cell in set(pointed)) else None


def as_plain_numbers(cells: Sequence[str]) -> list[str] | None:
    """A column of amounts in one unit, such as `$1,250.50` or `2,5 kg`, as Python writes numbers. Gaps stay."""
    matches = {cell: QUANTITY.fullmatch(cell.strip()) for cell in set(cells) if not _is_gap(cell)}
    units = {match and (match[1], match[3]) for match in matches.values()}
    if len(units) != 1 or None in units:
        return None
    bare = [match[2] if (match := matches.get(cell)) else cell for cell in cells]
    commas = [cell for cell in bare if "," in cell]
    is_english = any("." in cell or cell.count(",") > 1 for cell in commas) or units <= {("$", None), ("£", None)}
    if is_english and all(map(_THOUSANDS.fullmatch, commas)):
        bare = [cell.replace(",", "") for cell in bare]
    elif commas:
        return with_decimal_points(bare)
    pointed = [cell.replace(".", ",") for cell in bare if "." in cell]
    if pointed and any("€" in unit for unit in units if unit) and all(map(_THOUSANDS.fullmatch, pointed)):
        return None  # 1.250 € counts thousands in much of Europe
    return bare if all(is_number(cell) or _is_gap(cell) for cell in bare) else None


def _is_gap(cell: str) -> bool:
    return not cell or cell.lower() in GAP_WORDS
