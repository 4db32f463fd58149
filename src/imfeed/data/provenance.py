"""Where a data set came from, and the text of `Dataset.explain`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from imfeed.core.printing import printable

_MOST_PARTS = 5


@dataclass(frozen=True)
class Provenance:
    """Plain text about one opened split, so that it costs nothing to keep and to pickle."""

    rows: tuple[tuple[str, str], ...] = (("source", "data that was given in Python"),)
    """Headings and their text, for the source, the format and the splits."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """The origin of each field. That of "*" serves for columns that have none."""
    files: tuple[tuple[str, str], ...] = ()
    """Headings and their text, for the files that were used and those that were not."""
    earlier_call: str | None = None
    """The arguments of `load` that give what earlier releases read here, where that was different."""

    def with_added(self, names: Sequence[str]) -> "Provenance":
        return replace(self, fields={**self.fields, **dict.fromkeys(names, "with_fields")})

    def described(self, kinds: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        yield from self.rows
        for name, kind in kinds.items():
            usual = "where each sample is stored" if name == "path" else self.fields.get("*", "the same data")
            yield "field", f"{name} ({kind}), from {self.fields.get(name, usual)}"
        yield from self.files


def explanation(parts: Sequence[Provenance], kinds: Mapping[str, str], closing: Sequence[tuple[str, str]]) -> str:
    """`parts` are those that `concat` joined, and `kinds` the kind of each field."""
    blocks = list(dict.fromkeys(tuple(part.described(kinds)) for part in parts))
    rows: list[tuple[str, str]] = []
    for number, block in enumerate(blocks[:_MOST_PARTS], 1):
        rows += [("part", f"{number} of {len(blocks):,} that were joined")] * (len(blocks) > 1)
        rows += block
    if len(blocks) > _MOST_PARTS:
        rows.append(("part", f"{len(blocks) - _MOST_PARTS:,} more are not shown"))
    return "\n".join(f"{heading:<9}{printable(text)}" for heading, text in (*rows, *closing))
