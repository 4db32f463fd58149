"""The formats `parquet` and `arrow`."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from imfeed.data.split_names import split_in
from imfeed.formats.format import Openers
from imfeed.formats.tables import hugging_face
from imfeed.formats.tables.arrow_files import ARROW_MAGIC, PARQUET_MAGIC, STREAM_MAGIC
from imfeed.formats.tables.arrow_table import ArrowTable
from imfeed.formats.tables.table import Options, with_table_options
from imfeed.formats.tables.table_splits import open_tables
from imfeed.io.file_names import suffix_of


def claims_parquet(path: Path, start: bytes) -> bool:
    return (start.startswith(PARQUET_MAGIC) or suffix_of(path.name) == "parquet") and not hugging_face.is_blob(path)


def claims_arrow(path: Path, start: bytes) -> bool:
    # A stream's mark could be white pixels, but for the length of the schema and the offset that follow it.
    is_stream = start.startswith(STREAM_MAGIC) and start[7:12] == b"\0\x10\0\0\0"
    is_arrow = is_stream or start.startswith(ARROW_MAGIC) or suffix_of(path.name) in ("arrow", "arrows", "feather")
    return is_arrow and not hugging_face.is_blob(path)


@with_table_options
def open_splits(options: Options) -> Openers:
    selection = options.selection
    chosen = hugging_face.data_files(selection)
    if selection.declared:
        declared = replace(selection, files=chosen).by_split()
        return open_tables(
            declared,
            cache(partial(ArrowTable, options=options)),
            options,
            check=lambda split: hugging_face.check_shards(declared[split], split, selection),
            heeds_split_column=lambda file: list(declared) == ["train"] and not split_in(file.name),
        )
    named = hugging_face.splits_named(chosen, selection)
    if selection.origin == "folder":
        hugging_face.check_one_config(named, selection.root)
    files: dict[str, list[Path]] = {}
    for file in chosen:
        files.setdefault(named[file] or "train", []).append(file)
    return open_tables(
        files,
        partial(ArrowTable, options=options),
        options,
        check=lambda split: hugging_face.check_shards(files[split], split, selection),
        heeds_split_column=lambda file: named[file] is None,
    )
