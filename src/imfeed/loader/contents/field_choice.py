"""The loader's `fields`: which a batch holds, and whether the transforms leave any of them behind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from imfeed.core.arguments import one_of
from imfeed.core.errors import warn
from imfeed.data import Dataset
from imfeed.data.field import BUILT_IN, Field
from imfeed.engine.chains import Chain
from imfeed.engine.left_behind import is_left_behind
from imfeed.engine.transform import Transform


@dataclass(frozen=True)
class FieldChoice:
    names: tuple[str, ...]
    """Each only once."""
    keys: Mapping[Any, int] | None
    """Where batches are dicts, the index among `names` of each key's field."""
    made: Mapping[str, str]
    """The kind of each field that comes from the transforms, but for the image."""

    @classmethod
    def checked(
        cls, fields: Sequence[str] | Mapping[Any, str], dataset: Dataset, ragged: str | None, *, is_open: bool
    ) -> "FieldChoice":
        """With `is_open`, a MapSample may add fields."""
        listed = listed_fields(fields)
        stored, spatial = dataset._fields.by_name(), dataset._fields.spatial
        own = ("geometry", *{None: (), "list": ("size",), "pad": ("size", "pixel_mask")}[ragged])
        made = {name: name for name in own if name not in stored} | {name: each.kind for name, each in spatial.items()}
        known = list(dict.fromkeys((*BUILT_IN, *stored, *made)))
        for name in listed:
            if is_open and isinstance(name, str) and name not in known:
                continue
            if name in ("size", "pixel_mask") and name not in known:
                raise ValueError(f'The field {name!r} is for images of differing sizes. Pass ragged="pad".')
            if name == "path" and name not in known:
                raise ValueError("The samples have no 'path', since they are no files. Add one through with_fields.")
            one_of("Each of fields", name, known)
            if name in ("id", "mask") and name in dataset._fields.columns:
                raise ValueError(
                    f"{name!r} is both a column of the data and a field of the loader's own. For the column, ask for "
                    f"'column_{name}'. For the loader's, remove the column: dataset.with_fields(column_{name}=None)."
                )
        names = tuple(dict.fromkeys(listed))
        if not names or (len(names) < len(listed) and not isinstance(fields, Mapping)):
            raise ValueError(f"fields must name at least one field, and each only once, but is {listed}.")
        keys = {key: names.index(name) for key, name in fields.items()} if isinstance(fields, Mapping) else None
        return cls(names, keys, {name: made[name] for name in names if name in made})

    def of(self, dataset: Dataset) -> dict[str, Field]:
        """The chosen fields that are the data set's own."""
        return {name: field for name, field in dataset._fields.by_name().items() if name in self.names}

    def as_dict(self, *values: Any) -> dict[Any, Any]:
        return {key: values[index] for key, index in (self.keys or {}).items()}

    def with_mask(self) -> tuple[str, ...] | dict[Any, str]:
        """The argument that would add `mask`."""
        return (*self.names, "mask") if self.keys is None else self.as_dict(*self.names) | {"mask": "mask"}


def listed_fields(fields: Sequence[str] | Mapping[Any, str]) -> tuple[str, ...]:
    if isinstance(fields, set | frozenset):
        raise TypeError("fields is a set, which has no order. Give a tuple, a list or a dict.")
    return (fields,) if isinstance(fields, str) else tuple(fields.values() if isinstance(fields, Mapping) else fields)


def is_mixed(name: str, kind: str) -> bool:
    return name == "label" or kind == "tags"


def warn_if_segmentation_is_meant(choice: FieldChoice, dataset: Dataset) -> None:
    """For a loader that neither pads nor skips, so that its `mask` is all true."""
    masks = [name for name, field in dataset._fields.spatial.items() if field.kind == "segmentation"]
    if masks and "mask" in choice.names and "segmentation" not in choice.made.values():
        warn(f"The field 'mask' only tells samples from padding. For the masks of the images, ask for {masks[0]!r}.")


def warn_of_fields_left_behind(
    choice: FieldChoice, dataset: Dataset, chains: list[Chain], mixing: Transform | None
) -> None:
    """A value is delivered as it is stored, which is wrong for a mask or a target. Stating its kind settles that."""
    for name, field in choice.of(dataset).items():
        if field.kind != "value" or field.given_by == "kind" or "image" not in choice.names:
            continue
        keep = f"with_fields(**{{{name!r}: imfeed.fields.Value(dataset.columns[{name!r}])}})"
        keep = f"with_fields({name}=imfeed.fields.Value(dataset.columns[{name!r}]))" if name.isidentifier() else keep
        if name == "label":
            keep = "deliver it as a field of its own, with_fields(target=imfeed.fields.Value(dataset.labels))"
        if is_left_behind(field, dataset, chains):
            warn(
                f"The field {name!r} has the images' shape, as masks do, but the transforms move only the images, so "
                f"the two no longer match. Wrap it in imfeed.fields.Segmentation, Depth or Image, and it follows them. "
                f"If it is none of those, say so: {keep}."
            )
        elif mixing and name != "label" and (field.given_by == "data" or "label" not in choice.names):
            warn(
                f"{mixing!r} mixes the images, but not the field {name!r}. If that is the target, make it the label: "
                f"with_fields(label=imfeed.fields.Value(dataset.columns[{name!r}])). If not, say so: {keep}."
            )
    columns = dataset._fields.columns
    if (
        "label" in choice.names
        and "targets" in columns.keys() - choice.names
        and not dataset._fields.label.has_labels()
    ):
        warn(
            "Every label will be -1: the labels are rows of numbers, which became the column 'targets'. Ask for that "
            'field, or open the data with label_type="tags" or "value", or use '
            "with_fields(label=imfeed.fields.Tags(...))."
        )
