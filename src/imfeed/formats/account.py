"""What a format reports of its reading: the files that it used, and where its splits and fields came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Account:
    """A format writes to `selection.account`. `Dataset.explain` shows it, and files that it lacks are warned of.

    The selection's `files` and the images of a folder of images count as read, and READMEs, logs and the like as
    clutter. So report only what else you read or deliberately leave out:

        account.use(table, "labels")
        account.leave_out(folder / "sample_submission.csv", "a submission, which is read only when it is named")
        account.splits_from(f"the lists in {folder.name}")
        account.field_from("label", f"the column {key!r} of {table.name}", split="train")
        account.earlier_call = 'format="images"'

    Call `use` and `leave_out` before `open_splits` returns, since that is when the other files are warned of. The rest
    may wait until a split is opened. A path may be a folder, and then stands for all that is in it. That is how to
    report a caption beside each image without a call for each: `account.use(folder, "captions", suffix="txt")`.
    """

    used: dict[tuple[Path, str | None], str] = field(default_factory=dict)
    """The purpose of each file or folder. A key also has the suffix that a folder's entry is limited to."""
    left_out: dict[tuple[Path, str | None], str] = field(default_factory=dict)
    split_origin: str | None = None
    field_origins: dict[tuple[str, str | None], str] = field(default_factory=dict)
    """By the field's name and the split, which is None for all splits."""
    earlier_call: str | None = None
    """Set this where earlier releases read other samples or labels here, to the arguments of `load` that still give
    those. A loader state that does not fit the data is then refused with that advice."""

    def use(self, paths: Path | Iterable[Path], purpose: str, *, suffix: str | None = None) -> None:
        self.used |= dict.fromkeys(_keys(paths, suffix), purpose)

    def leave_out(self, paths: Path | Iterable[Path], reason: str, *, suffix: str | None = None) -> None:
        """For files that are rightly not read, or that the format itself warns of. No further warning names them."""
        self.left_out |= dict.fromkeys(_keys(paths, suffix), reason)

    def splits_from(self, origin: str) -> None:
        """`origin` completes "The splits come from". The default is the names of files and folders."""
        self.split_origin = origin

    def field_from(self, name: str, origin: str, *, split: str | None = None) -> None:
        """`name` is "label" or a column's, or "*" for every column that has no origin of its own."""
        self.field_origins[name, split] = origin


def _keys(paths: Path | Iterable[Path], suffix: str | None) -> list[tuple[Path, str | None]]:
    return [(path.absolute(), suffix) for path in ([paths] if isinstance(paths, Path) else paths)]
