"""What `imfeed.check` returns, and its forms as text and as plain data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.core.printing import counted, printable
from imfeed.data.split_names import canonical
from imfeed.tools.audit.duplicates import Duplicates
from imfeed.tools.audit.findings import TITLES, Finding, listed, severity
from imfeed.tools.audit.page import page, place_of
from imfeed.tools.audit.survey import Survey

_JSON_VERSION = 1


class _BySplit(dict[str, Integers]):
    """`val` finds `valid`, as it does in the data."""

    def __missing__(self, split: str) -> Integers:
        for name, positions in self.items():
            if isinstance(split, str) and canonical(name) == canonical(split):
                return positions
        raise KeyError(split)


class Report:
    """The result of an audit. Print it for a summary.

    Attributes:
        findings: Each has a `kind`, a `split`, a `message`, and `positions`. Pairs add `twin_split`, `twins`
            and `certainty`.
        leaks: For each split other than `train`, the positions that have a duplicate in `train`, for `Dataset.drop`.
        groups: For each split, a number for each position that only duplicates share, for `Dataset.split(groups=)`.
    """

    def __init__(
        self, survey: Survey, duplicates: Duplicates, findings: Iterable[Finding], others: Iterable[str]
    ) -> None:
        self.findings = tuple(sorted(findings, key=lambda finding: list(TITLES).index(finding.kind)))
        self.leaks: dict[str, Integers] = _BySplit({split: np.empty(0, np.int64) for split in others})
        self.leaks |= {finding.split: finding.positions.copy() for finding in self.findings if finding.kind == "leak"}
        groups = {split: duplicates.groups[span] for split, span in survey.spans.items()}
        self.groups: dict[str, Integers] = _BySplit(groups)
        self._survey, self._originals = survey, duplicates.originals

    @property
    def ok(self) -> bool:
        """Whether nothing leaks from `train` and every image and target can be read. Other findings are warnings."""
        return "error" not in map(severity, self.findings)

    def to_dict(self) -> dict[str, Any]:
        """The whole report as plain data for JSON, with a format version.

        A sample's `label` and `class` are None unless its label is one class. Its `tags` are a list of names.
        """
        return {
            "version": _JSON_VERSION,
            "ok": self.ok,
            "splits": {split: {"count": len(dataset)} for split, dataset in self._survey.splits.items()},
            "leaks": {split: positions.tolist() for split, positions in self.leaks.items()},
            "findings": [
                {
                    "kind": finding.kind,
                    "severity": severity(finding),
                    "split": finding.split,
                    "message": finding.message,
                    **({"field": finding.field} if finding.field else {}),
                    "samples": self._samples(finding),
                }
                for finding in self.findings
            ],
        }

    def to_html(self) -> str:
        """One self-contained page that shows the suspect images, pairs side by side. It reads them again."""
        return page(self._scope(), self._verdict(), self.findings, self._samples, self._survey.splits)

    def __str__(self) -> str:
        lines = [self._scope()]
        for finding in self.findings:
            lines.append(f"{severity(finding):<8} {finding.split}: {TITLES[finding.kind]}. {finding.message}")
            if finding.kind not in ("unreadable", "bad_annotation") or len(finding.positions) > 1:
                lines += [f"{'':<11}{_example(sample)}" for sample in self._samples(finding, 1)]
        return "\n".join(map(printable, [*lines, self._verdict()]))

    def __repr__(self) -> str:
        return f"<imfeed report: {self._verdict()}>"

    def _samples(self, finding: Finding, most: int | None = None) -> list[dict[str, Any]]:
        survey, positions = self._survey, finding.positions[:most]
        samples = [survey.describe(finding.split, position) for position in positions.tolist()]
        for sample in samples if finding.remarks else ():
            sample["problem"] = finding.remarks[sample["position"]].text
        if (split := finding.twin_split) is not None:
            own, theirs = (self._originals[survey.spans[each]] for each in (finding.split, split))
            twins = zip(samples, finding.twins[:most].tolist(), finding.certainty[:most].tolist(), strict=True)
            for sample, other, certainty in twins:
                sample.update(twin=survey.describe(split, other), exact=bool(own[sample["position"]] == theirs[other]))
                sample["certainty"] = certainty
        return samples

    def _scope(self) -> str:
        sizes = [f"{split} ({counted(len(dataset))})" for split, dataset in self._survey.splits.items()]
        return f"Checked {listed(sizes) or 'no images'}."

    def _verdict(self) -> str:
        errors = sum(severity(finding) == "error" for finding in self.findings)
        if not self.findings:
            return "Passed, with nothing found."
        warnings = counted(len(self.findings) - errors, "warning")
        return f"Failed, with {counted(errors, 'error')} and {warnings}." if errors else f"Passed, with {warnings}."


def _example(sample: dict[str, Any]) -> str:
    pair = [sample, sample["twin"]] if "twin" in sample else [sample]
    return "such as " + " and ".join(place_of(one) + f" ({one['name']})" * bool(one["name"]) for one in pair)
