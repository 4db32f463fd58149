"""Labels that give each sample one class: whole numbers, one-hot rows or class names."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from imfeed.core.errors import warn
from imfeed.core.ndarrays import Integers, as_text
from imfeed.core.number_text import is_number
from imfeed.data.annotations import NO_LABEL
from imfeed.data.labels.raw_labels import RawLabels
from imfeed.io.text import is_decoded


class FoundNames(tuple[str, ...]):
    """Classes that nothing declares, but that were found among the labels. More samples might have shown more."""


def spoiled_text(name: str) -> str | None:
    """What is wrong with a name's characters. One such name in any split would change the numbers of all."""
    if not is_decoded(name):
        return "which does not decode. Pass the encoding that the file was saved in as text_encoding=."
    return "in which a conversion has lost a character. Export the file again as UTF-8." if "\ufffd" in name else None


def is_one_hot(raw: RawLabels) -> bool:
    rows = raw.values if raw.gaps is None else raw.values[~raw.gaps]
    return bool(rows.ndim == 2 and raw.values.size and np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all())


def from_numbers(raw: RawLabels, classes: Sequence[str] | None) -> Integers:
    if raw.values.dtype.kind not in "buif":
        error_type = TypeError if raw.error_type is ValueError else raw.error_type
        raise error_type(
            f"The labels from {raw.where(0)} on must be whole numbers or class names, but are {raw.values.dtype}. "
            'For lists, use label_type="tags" or "value".'
        )
    values = raw.values if raw.gaps is None else np.where(raw.gaps, np.int64(NO_LABEL), raw.values)
    limit = len(classes) if classes else 2**53
    with np.errstate(all="ignore"):
        wrong = ~((values >= NO_LABEL) & (values < limit) & (values == np.floor(values.astype(np.float64))))
    allowed = f"on 0..{limit - 1} for {limit} classes" if classes else "whole numbers from 0"
    remedy = "Fix it, or pass the right classes=." if classes else 'Fix it, or use label_type="value" for measurements.'
    raw.refuse(values, wrong, f"but labels must be {allowed}, or -1 for none. {remedy}")
    return values.astype(np.int64)


def from_names(raw: RawLabels, classes: Sequence[str]) -> Integers:
    numbers = {_spelled(name, raw): number for number, name in enumerate(classes)} | {None: NO_LABEL}
    names = names_in(raw)
    try:
        return np.array([numbers[name] for name in names], np.int64)
    except KeyError as error:
        (name,) = error.args
        raise raw.error(names.index(name), name, "which is not among the classes. Pass the right classes=.") from None


def names_in(raw: RawLabels) -> list[str | None]:
    """The class name of each sample, or None. Stored numbers have no names."""
    if raw.texts is None and not raw.is_text:
        return []
    texts = (
        raw.texts()
        if raw.texts
        else (raw.values if raw.values.dtype == object else as_text(raw.values)).ravel().tolist()
    )
    names = {text: _spelled(text, raw) for text in set(texts)}
    return [names[text] for text in texts]


def sorted_names(splits: Sequence[RawLabels]) -> tuple[str, ...]:
    """The class names of all splits, so that a label means the same in each."""
    columns = list(map(names_in, splits))
    names = sorted({str(name) for column in columns for name in set(column) if name is not None})
    for raw, column in zip(splits, columns, strict=True):
        if raw.policy.refuses_stray_words:
            _check_typing(raw, column, names)
    if splits and splits[0].policy.is_table:
        warn_of_spellings(names, splits[0])
    return FoundNames(names)


def warn_of_spellings(names: Sequence[str], first: RawLabels) -> None:
    spellings: dict[str, str] = {}
    for name in names:
        other = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(". "), name)
        if other != name and len(name) > 1:
            warn(
                f"The labels {other!r} and {name!r} count as two classes, from {first.where(0)} on. "
                "If they are one, spell them alike."
            )
            return


def _spelled(text: str | None, raw: RawLabels) -> str | None:
    return unicodedata.normalize("NFC", text or "") or None if raw.policy.is_table else text


def _check_typing(raw: RawLabels, column: list[str | None], names: list[str]) -> None:
    """One stray word would turn numbers into names, and names are numbered anew."""
    words = {name for name in names if not is_number(name)}
    for name in filter(None, dict.fromkeys(column)):
        if name in words and 2 * len(words) < len(names):
            problem = "but most labels are numbers. Fix it. If they are all class names, list them in classes=."
            raise raw.error(column.index(name), name, problem)
        if cause := spoiled_text(name):
            raise raw.error(column.index(name), name, cause)
