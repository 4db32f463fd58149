"""The rules of whole fields, whose masks may come from splits or data sets that were opened apart."""

from collections.abc import Mapping

from imfeed.core.errors import warn
from imfeed.data.labels.class_labels import FoundNames
from imfeed.data.spatial.map_columns import MapColumn
from imfeed.data.spatial.map_sources import MaskSource
from imfeed.data.spatial.mask_rules import ADVICE
from imfeed.data.spatial_field import SpatialField


def _mask_sources(field: object) -> list[MaskSource]:
    columns = field.columns.parts if isinstance(field, SpatialField) else ()
    sources = (column.reader.opened.parts[0] for column in columns if isinstance(column, MapColumn))
    return [source for source in sources if isinstance(source, MaskSource)]


def mask_rows(fields: Mapping[str, SpatialField]) -> list[tuple[str, str]]:
    """What `Dataset.explain` says of each segmentation's rule."""
    rules = (f"{name}: {source.masks.rule}" for name, field in fields.items() for source in _mask_sources(field))
    return [("masks", rule) for rule in dict.fromkeys(rules)]


def mask_numbering(field: SpatialField) -> list[str]:
    """Equal for fields that turn the same stored value into the same class."""
    rules = (source.masks.rule for source in _mask_sources(field))
    return ["values as stored" if rule.kind in ("indices", "levels") else str(rule) for rule in rules]


def is_numbered_by_content(field: SpatialField) -> bool:
    """Whether its classes are the names or colours that happen to occur in it, so that other samples give others."""
    if field.kind == "objects":
        return isinstance(field.classes, FoundNames)
    return any(each.masks.mapping is None and each.masks.rule.kind == "colours" for each in _mask_sources(field))


def share_rules(own: Mapping[str, object], splits: Mapping[str, Mapping[str, object]]) -> None:
    """Have one split's fields decide from the masks of all, before any mask is read."""
    for name, field in own.items():
        every = [(split, each) for split, fields in splits.items() for each in _mask_sources(fields.get(name))]
        for source in _mask_sources(field):
            others = {f"{split}/{each.split}": each.maps for split, each in every if each.masks is not source.masks}
            source.masks.also_consider(others)


def warn_of_other_numbers(name: str, field: SpatialField) -> None:
    """Data sets that were joined have each numbered their own colours."""
    sets = list(dict.fromkeys(source.masks for source in _mask_sources(field) if source.masks.mapping is None))
    pairs = {pair for each in sets if len(sets) > 1 and each.rule.kind == "colours" for pair in each.rule.table}
    if any(len({pair[at] for pair in pairs}) < len(pairs) for at in (0, 1)):
        warn(f"The data sets that were joined number the colours of {name} differently, as explain() shows. {ADVICE}")
