"""The manual's table of limits states the numbers that the code holds."""

import pkgutil
import re

from support import PROJECT

UNITS = {"": 1, "times": 1, "MiB": 2**20, "GiB": 2**30, "GB": 10**9}
CONSTANTS = {
    "Pixels of an encoded image": "header:MAX_PIXELS",
    "Values of an image file that is read natively": "native_image:MAX_VALUES",
    "Numbers in a column of a TFRecord record": "schema:_MOST_COLUMN_VALUES",
    "Unnamed classes in a TFDS description": "side_files:_MOST_CLASSES",
    "Expansion of a compressed file, archive or table": "compressed:MAX_EXPANSION",
    "One image file in an archive": "members:MOST_BYTES",
    "Separate items in a pickle": "pickles:_MOST_ITEMS",
    "A `.npz` array or a tensor whose checksum is verified": "npy:_MOST_BYTES_CHECKED",
    "Checksummed bytes at each end of decoded or unpacked data in the cache": "cache:_CHECKED_OF_BULK",
    "Levels of folders searched for files of data": "searches:_DEPTH",
    "Levels of folders searched for a table's images": "locating:_DEPTH",
    "Folders searched for a table's images": "locating:_MOST_FOLDERS",
    "Levels of a web server's index pages": "remote_files:_DEEPEST",
    "A compressed file unpacked in memory, where no cache can be written": "compressed:_MOST_IN_MEMORY",
    "Data converted in memory, where no cache can be written": "derived:_MOST_IN_MEMORY",
    "Samples between two checks for a changed file": "epochs:_WINDOW_SAMPLES",
}


def constant(name):
    """A module's name is enough, since no two share one."""
    module, _, constant = name.partition(":")
    (path,) = (PROJECT / "src").rglob(f"{module}.py")
    return pkgutil.resolve_name(".".join(path.relative_to(PROJECT / "src").with_suffix("").parts) + f":{constant}")


def test_every_number_in_the_table_is_that_of_its_constant():
    table = (PROJECT / "docs/limits.md").read_text(encoding="utf-8").partition("\n## Limits\n")[2]
    rows = re.findall(r"^\| (.+?) \| (\d[\d,]*) ?(\w*) \|", table, re.MULTILINE)
    stated = {what: int(figure.replace(",", "")) * UNITS[unit] for what, figure, unit in rows}
    assert stated == {what: constant(name) for what, name in CONSTANTS.items()}
