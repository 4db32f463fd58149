"""The samples and targets that a command can show or time, where some annotations are bad."""

from collections.abc import Collection

import numpy as np

from imfeed.core.errors import warn
from imfeed.core.printing import counted
from imfeed.data import Dataset
from imfeed.tools.target_census import Census


def with_usable_targets(dataset: Dataset, names: Collection[str], *, reads: bool = False) -> Dataset:
    """Without the samples that have a bad target in one of these fields, or without the field if none would be left.

    Unless it `reads` the targets, it goes by the problems that were known when the data was opened.
    """
    bad: set[int] = set()
    for name, field in dataset._fields.spatial.items():
        if name not in names:
            continue
        if not (messages := Census(dataset, name).errors if reads else field.problems(np.arange(len(dataset)))):
            continue
        if len(bad | messages.keys()) < len(dataset):
            bad |= messages.keys()
            left_out = f"{counted(len(messages), 'sample')} whose {name!r} is bad"
        else:
            dataset, left_out = dataset.with_fields(**{name: None}), f"the field {name!r}"
        warn(f"Left out {left_out}. {next(iter(messages.values()))} imfeed check lists all bad annotations.")
    return dataset.drop(bad) if bad else dataset
