"""`imfeed.check`: opens the splits, and gathers every finding into a report."""

from collections.abc import Mapping
from typing import Any

from imfeed.data import Dataset
from imfeed.data.split_names import canonical
from imfeed.data.splits import splits_at_hand
from imfeed.data.streamed.streamed_dataset import at_hand
from imfeed.loader.image_loader import Loader
from imfeed.tools.audit.band_findings import band_findings
from imfeed.tools.audit.class_findings import class_findings
from imfeed.tools.audit.common_labels import CommonLabels
from imfeed.tools.audit.duplicate_findings import duplicate_findings
from imfeed.tools.audit.duplicates import find_duplicates
from imfeed.tools.audit.findings import Finding
from imfeed.tools.audit.image_findings import image_findings
from imfeed.tools.audit.loader_findings import LoaderSettings, loader_findings
from imfeed.tools.audit.report import Report
from imfeed.tools.audit.survey import READ_ERRORS, Survey
from imfeed.tools.audit.target_findings import target_findings
from imfeed.tools.config import Config, Loaders


def check(data: Mapping[str, Dataset | Loader] | Dataset | Loader) -> Report:
    """Decode every image and target, and report leaks from `train`, unreadable files, bad annotations and more.

    Args:
        data: Data sets or loaders by split name, as `load` and `from_config` return them. One alone counts as `train`.
            Loaders have their transforms checked too, except for `Map` and `MapSample`.

    Bad files are reported even with `on_error="skip"`, and a split that cannot be opened does not stop the others.
    The same data gives the same report on any number of threads.

    >>> import imfeed
    >>> images = imfeed.load("shapes", "test")
    >>> data = {"train": images.take(100), "test": images.subset(range(98, 150))}
    >>> report = check(data)
    >>> report.ok, report.leaks["test"].tolist()
    (False, [0, 1])
    >>> len(data["test"].drop(report.leaks["test"]))
    50
    """
    if isinstance(data, Loaders):
        return check_splits(data._config.datasets, data._config)
    if isinstance(data, Dataset | Loader):
        return check_splits({"train": data})
    if not isinstance(data, Mapping):
        raise TypeError(
            f"check takes a mapping from split name to Dataset or Loader, but got a {type(data).__name__}. "
            "Pass imfeed.load(source), imfeed.from_config(path), or a dict such as {'train': rest, 'valid': held}."
        )
    return check_splits(data)


def check_splits(data: Mapping[str, Any], config: Config | None = None) -> Report:
    train, names = _train_among(data), splits_at_hand(data)
    splits: dict[str, Dataset] = {}
    settings: dict[str, LoaderSettings] = {}
    findings: list[Finding] = []
    for name in sorted(names, key=lambda name: name != train):
        if config:
            settings[name] = LoaderSettings.of_config(config, name)
        try:
            split = data[name]
            if isinstance(split, Loader):
                settings[name], split = LoaderSettings.of_loader(split), split.dataset
            split, sampling = at_hand(split, 1 / len(names))
            splits[name] = _opened(name, split)
            if sampling:
                findings.append(Finding("sampled", name, f"{sampling} Positions count through those shards."))
        except (*READ_ERRORS, ValueError) as error:
            findings.append(Finding("unopened", name, str(error)))
    survey = Survey(splits)
    duplicates = find_duplicates(survey)
    del survey.sketches, survey.digests, survey.thumbnails  # most of the memory, and the report keeps the survey
    labels = CommonLabels(survey)
    findings += image_findings(survey)
    findings += band_findings(survey)
    findings += target_findings(survey)
    findings += duplicate_findings(survey, duplicates, labels, train)
    findings += class_findings(labels)
    findings += loader_findings(settings)
    return Report(survey, duplicates, findings, [name for name in names if name != train])


def _train_among(data: Mapping[str, Any]) -> str | None:
    if not data:
        raise ValueError("check got no splits. Give at least one, as in {'train': dataset}.")
    for name in data:
        if not isinstance(name, str):
            raise TypeError(f"Splits must have names such as 'train', but one has the key {name!r}.")
    return "train" if "train" in list(data) else next((name for name in data if canonical(name) == "train"), None)


def _opened(name: str, split: object) -> Dataset:
    if not isinstance(split, Dataset):
        raise TypeError(
            f"The split {name!r} is a {type(split).__name__}, not an imfeed Dataset or Loader. "
            "Wrap it with imfeed.from_arrays or imfeed.from_sequence."
        )
    split._reader.check_unchanged()
    return split
