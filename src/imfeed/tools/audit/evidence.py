"""The samples behind a finding, described for people and programs."""

from typing import Any

from imfeed.tools.audit.duplicates import Duplicates
from imfeed.tools.audit.findings import Finding
from imfeed.tools.audit.survey import Survey


class Evidence:
    """It keeps only what descriptions need, so that the survey's sketches can be freed."""

    def __init__(self, survey: Survey, twins: Duplicates) -> None:
        self.splits = survey.splits
        self._starts = {split: survey.span(split).start for split in survey.names}
        self._labels, self._shapes, self._errors = survey.labels, survey.shapes, survey.errors
        self._originals = twins.originals

    def samples(self, finding: Finding, most: int | None = None) -> list[dict[str, Any]]:
        positions = finding.positions[:most].tolist()
        samples = [self._sample(finding.split, position) for position in positions]
        if finding.twin_split is not None:
            for sample, position, twin in zip(samples, positions, finding.twins[:most].tolist(), strict=True):
                pair = self._starts[finding.split] + position, self._starts[finding.twin_split] + twin
                sample["twin"] = self._sample(finding.twin_split, twin)
                sample["exact"] = bool(self._originals[pair[0]] == self._originals[pair[1]])
        return samples

    def _sample(self, split: str, position: int) -> dict[str, Any]:
        dataset, number = self.splits[split], self._starts[split] + position
        name = dataset._reader.describe(int(dataset._ids[position]))
        # A sample without a file of its own is described by a bare number, which would be taken for its position.
        place = {"split": split, "position": position, "name": None if name.removeprefix("sample ").isdigit() else name}
        if number in self._errors:
            return place | {"error": self._errors[number]}
        label, classes = int(self._labels[number]), dataset._fields.label.classes or ()
        return place | {
            "label": None if label < 0 else label,
            "class": classes[label] if 0 <= label < len(classes) else None,
            "shape": self._shapes[number].tolist(),
        }
