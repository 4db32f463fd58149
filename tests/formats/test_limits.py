"""The manual's table of limits states the figures that the code holds."""

import pkgutil
import re

from support import PROJECT

UNITS = {"": 1, "times": 1, "MiB": 2**20, "GiB": 2**30, "GB": 10**9}
CONSTANTS = {
    "Pixels of an encoded image": "decoding.header:MAX_PIXELS",
    "A side that a transform is given or makes": "plan.builder:MAX_SIDE",
    "Any figure of a transform, either side of 0": "transforms._arguments:_LARGEST",
    "`num_magnitude_bins`": "transforms._policies:_MOST_BINS",
    "A side of the image in a TFRecord record": "formats.options:MOST_SIDE",
    "Numbers in a column of a TFRecord record": "formats.tfrecord.schema:_MOST_COLUMN_VALUES",
    "Unnamed classes in a TFDS description": "formats.tfrecord.companions:_MOST_CLASSES",
    "Expansion of a compressed file, archive or table": "storage.compressed:MAX_EXPANSION",
    "One image file in an archive": "formats.archives.members:MOST_BYTES",
    "A tar member's extended header": "formats.archives.tars:_MOST_NOTE_BYTES",
    "The field that holds a WebDataset label": "formats.archives.samples:_MOST_LABEL_BYTES",
    "Characters of a WebDataset class name": "formats.archives.samples:_LONGEST_NAME",
    "Folders within folders in an archive": "formats.archives.images:_DEEPEST",
    "Links followed in a row in an archive": "formats.archives.images:_MOST_HOPS",
    "Archives of a split that stay mapped": "formats.archives.files:_MOST_MAPPED",
    "Unmapped archives that a process keeps open": "storage.unmapped:_MOST_HELD",
    "A `.npz` array whose checksum is verified": "formats.arrays.npy:_MOST_BYTES_CHECKED",
    "Checksummed bytes at each end of decoded or unpacked data in the cache": "storage.cache:_CHECKED_OF_BULK",
    "Levels of folders searched for files of data": "formats.searching:_DEPTH",
    "Levels of folders searched for a table's images": "formats.tables.locating:_DEPTH",
    "Folders searched for a table's images": "formats.tables.locating:_MOST_FOLDERS",
    "Levels of a web server's index pages": "remote.listing:_DEEPEST",
    "Names that braces stand for": "formats.braces:_MOST_NAMES",
    "A named download of unknown size": "catalog.download:_MOST_OF_UNKNOWN_SIZE",
    "A compressed file unpacked in memory, where no cache can be written": "storage.compressed:_MOST_IN_MEMORY",
    "Data converted in memory, where no cache can be written": "storage.keeping:_MOST_IN_MEMORY",
    "A config file": "config.reading:_MOST_BYTES",
    "Values in a YAML config, with aliases expanded": "config.plain_yaml:_MOST_VALUES",
    "Transforms within transforms in a config": "config.transform_lists:_DEEPEST",
    "Samples between two looks for a changed file": "loading.epochs:_WINDOW_SAMPLES",
}


def test_every_figure_in_the_table_is_that_of_its_constant():
    table = (PROJECT / "docs/limits.md").read_text(encoding="utf-8").partition("\n## Limits\n")[2]
    rows = re.findall(r"^\| (.+?) \| (\d[\d,]*) ?(\w*) \|", table, re.MULTILINE)
    stated = {what: int(figure.replace(",", "")) * UNITS[unit] for what, figure, unit in rows}
    assert stated == {what: pkgutil.resolve_name(f"imfeed.{name}") for what, name in CONSTANTS.items()}
