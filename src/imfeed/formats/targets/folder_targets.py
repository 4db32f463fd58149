"""Asks every annotated layout about a folder, and joins their answers."""

from dataclasses import replace

from imfeed.data.field import Field
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.file_blobs import FileBlobs
from imfeed.data.sources.source import Source
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.format import Selection
from imfeed.formats.targets.contract import FoundTargets, OpenedSplit, TargetSearch
from imfeed.formats.targets.layout_table import LAYOUTS
from imfeed.formats.targets.pruning import without
from imfeed.formats.targets.target_options import TargetOptions


class FolderTargets:
    """False if the folder has no annotated layout."""

    def __init__(
        self,
        selection: Selection,
        options: TargetOptions,
        classes: tuple[str, ...] | None,
        image_key: str | None = None,
    ) -> None:
        self._found: list[FoundTargets] = []
        self.top = selection.folder
        """The tree without what the layouts hide."""
        unused = options.given()
        if self.top and not selection.is_format_chosen:
            search = TargetSearch(self.top, selection, options, classes, image_key=image_key)
            for layout in LAYOUTS:
                if found := layout.find(search):
                    self._found.append(found)
                    unused = [name for name in unused if name not in layout.options]
                    self.top = without(found.tree or search.top, found.hidden)
                    search = replace(search, top=self.top, taken=search.taken.union(found.names))
        if unused:
            users = " or ".join(layout.name for layout in LAYOUTS if unused[0] in layout.options)
            raise TypeError(
                f"{unused[0]}= is for a folder with {users}, but {selection.root} is not read as one. "
                f"Leave out {'format=' if selection.is_format_chosen else 'the option'}, or load the top folder."
            )
        self.splits = next((found.splits for found in self._found if found.splits), None)

    def __bool__(self) -> bool:
        return bool(self._found)

    def attached(self, name: str, source: EncodedSource) -> Source:
        assert isinstance(source.blobs, FileBlobs)
        assert self.top
        split = OpenedSplit(name, source, source.blobs, self.top)
        fields: dict[str, Field | SpatialField] = {}
        for found in self._found:
            own = found.attach(split)
            fields |= {name: field for name, field in own.items() if name not in fields}
            if own and found.replaced_columns:
                kept = {
                    key: each for key, each in source.annotations.columns.items() if key not in found.replaced_columns
                }
                source.annotations = replace(source.annotations, columns=kept)
        result = next((found.replace_source(split) for found in self._found if found.replace_source), source)
        result.extra_fields = fields or None
        return result
