"""Tells a dot in a key (`22.05.png`, `22.05.cls`) from a dot in a field (`7.jpg`, `7.seg.png`).

WebDataset ends a key at the first dot, but writers often use file names as keys. A qualifier is what lies between a
member's first and last dots. It belongs to the key where the members that share it look like a sample of their own.
"""

from collections import Counter
from collections.abc import Collection
from typing import TypeAlias

from imfeed.formats.archives.members import Member
from imfeed.io.file_names import has_image_suffix

Sample: TypeAlias = dict[str, Member]
"""Its members by field."""

LABEL_FIELDS = ("cls", "cls2", "class", "label")


def with_whole_keys(
    samples: list[Sample], image_fields: Collection[str], label_fields: Collection[str]
) -> list[Sample]:
    """`samples` are those of one shard, grouped by their first dots. The fields are those that the user named."""
    if not any("." in field for sample in samples for field in sample):
        return samples
    groups = list(map(_by_qualifier, samples))
    if any(_is_named(field, sample, label_fields) for sample in samples for field in (*image_fields, *label_fields)):
        return samples
    counts = Counter(qualifier for group in groups for qualifier in group)
    found: list[Sample] = []
    for sample, group in zip(samples, groups, strict=True):
        found += group.values() if _are_samples(group, counts, len(groups)) else [sample]
    return found if len(found) == len(samples) else sorted(found, key=lambda each: next(iter(each.values())).offset)


def _by_qualifier(sample: Sample) -> dict[str, Sample]:
    group: dict[str, Sample] = {}
    for field, member in sample.items():
        qualifier, _, suffix = field.rpartition(".")
        group.setdefault(qualifier, {})[suffix] = member
    return group


def _is_named(field: str, sample: Sample, label_fields: Collection[str]) -> bool:
    """`05.png` is no field where `05.cls` labels it, unless the user names that too."""
    qualifier = field.rpartition(".")[0]
    if not qualifier or field not in sample:
        return False
    is_labelled = any(f"{qualifier}.{label}" in sample for label in LABEL_FIELDS)
    return field in label_fields or not (is_labelled and _is_numeric(qualifier))


def _are_samples(group: dict[str, Sample], counts: Counter[str], total: int) -> bool:
    """`counts` says in how many of the shard's `total` groups each qualifier occurs."""
    if "" in group:  # `22.png` and `22.cls` beside `22.05.png` and `22.05.cls`
        usual = _companions(group[""])
        if not (usual and all(_has_image(each) and _companions(each) == usual for each in group.values())):
            return False
    return all(_is_key(name, members, counts[name], total) for name, members in group.items() if name)


def _is_key(qualifier: str, members: Sample, count: int, total: int) -> bool:
    if _has_image(members) and not members.keys().isdisjoint(LABEL_FIELDS):
        return True
    if _is_numeric(qualifier):  # but bare images that every group numbers alike may be its views
        return bool(_companions(members)) or count < total or total == 1
    return count == 1 < total  # a word that recurs names a field


def _is_numeric(qualifier: str) -> bool:
    return qualifier.rpartition(".")[2][:1].isdigit()


def _has_image(members: Sample) -> bool:
    return len(_companions(members)) < len(members)


def _companions(members: Sample) -> set[str]:
    return {suffix for suffix in members if not has_image_suffix(f".{suffix.rstrip('!')}")}
