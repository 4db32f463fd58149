"""From a file of annotations for each image to the objects of a split, for Pascal VOC and YOLO alike."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.formats.targets.label_files import ParsedFiles, Parser, parsed_files
from imfeed.formats.targets.label_index import LabelIndex


class LabelledObjects:
    """The files of all splits are parsed together when the first split is opened, since they share their classes."""

    def __init__(self, index: LabelIndex, parse: Parser, reading: str) -> None:
        self.index, self._parse, self._reading = index, parse, reading

    @cached_property
    def parsed(self) -> ParsedFiles:
        """After the files comes one without objects, for the images that have none."""
        folders = ", ".join(holder.images.folder for _, holder in self.index.pairs[:3])
        return parsed_files([*self.index.files, ""], self._parse, f"{folders}, as {self._reading}")

    def table(
        self, files: Integers, labels: Mapping[str, int], unknown: Callable[[str, int, str], str]
    ) -> tuple[ObjectTable, dict[int, str]]:
        """The objects of these files, and their problems.

        Args:
            labels: The label of each class that is known.
            unknown: The message for a file, a place in it, and a class that is not.
        """
        parsed = self.parsed
        table = parsed.table.take(files)
        stored, owners = table.arrays["labels"], table.owners
        known = np.array([labels.get(name, -1) for name in parsed.names], np.int64)[stored]
        problems = {}
        for row in np.flatnonzero(known < 0)[::-1].tolist():
            place, sample = int(table.arrays["places"][row]), int(owners[row])
            problems[sample] = unknown(self.index.files[files[sample]], place, parsed.names[stored[row]])
        for sample in np.flatnonzero(np.isin(files, list(parsed.problems))).tolist():
            problems[sample] = parsed.problems[int(files[sample])]
        return ObjectTable(table.starts, {**table.arrays, "labels": known}), problems

    def describer(self, files: Integers, images: Sequence[str]) -> Callable[[int], str]:
        every = self.index.files
        paths = (every[at] if at < len(every) else image for at, image in zip(files.tolist(), images, strict=True))
        return ListedFiles(paths, "").describe
