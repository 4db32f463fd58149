"""The count of each class, as a bar chart in text."""

from collections.abc import Callable, Iterator
from typing import Any

from imfeed.core.printing import printable

_BAR_WIDTH = 24


def count_bars(
    rows: list[dict[str, Any]], most: int, note: Callable[[dict[str, Any]], str] = lambda _: ""
) -> Iterator[str]:
    """Rows have a `name` and a `count`. Of more than `most`, only the rarest and the commonest are listed."""
    if not rows:
        return
    rows = [{**row, "name": printable(row["name"])} for row in rows]  # as wide as they are printed
    ranked = sorted(rows, key=lambda row: row["count"])
    shown = rows if len(rows) <= most else [*ranked[:3], None, *ranked[-3:]]
    names, notes = (max(len(text(row)) for row in shown if row) for text in (lambda row: row["name"], note))
    digits = max(len(f"{ranked[-1]['count']:,}"), 9)
    for row in shown:
        if not row:
            yield "    ..."
            continue
        bar = "#" * round(_BAR_WIDTH * row["count"] / max(ranked[-1]["count"], 1))
        yield f"    {row['name']:<{names}} {row['count']:>{digits},}{note(row):<{notes}}  {bar}".rstrip()
