"""Lists and removes the cache's entries."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from imfeed.core.home import exclusive
from imfeed.io.storage.cache import ENTRY_NAME, cache_folder, lock_of, read_entry, remove_entry
from imfeed.io.storage.machines import forget_users
from imfeed.io.storage.mapping import is_open_elsewhere
from imfeed.io.storage.record_log import subject_of_log


@dataclass(frozen=True)
class Item:
    """An entry of the cache, or the folder that holds the copy of a remote source."""

    path: Path
    kind: str
    subject: str
    size: int
    lock: Path

    def remove(self) -> bool:
        """Returns False if another process is building the entry, or on Windows has it open."""
        try:
            with exclusive(self.lock, patience=0):
                if self.kind == "remote":
                    shutil.rmtree(self.path)
                    forget_users(self.path)
                else:
                    remove_entry(self.path)
        except OSError as error:
            if isinstance(error, TimeoutError) or is_open_elsewhere(error):
                return False
            raise
        return True


def items() -> list[Item]:
    """The cache's entries, largest first."""
    found = []
    for path in cache_folder().glob("*"):
        if match := ENTRY_NAME.fullmatch(path.name):
            entry = read_entry(path)
            subject = str(entry.metadata.get("subject")) if entry else subject_of_log(path) or "unfinished or damaged"
            with suppress(FileNotFoundError):
                found.append(Item(path, match["kind"], subject, path.stat().st_size, lock_of(path)))
    return sorted(found, key=lambda item: (-item.size, item.subject))
