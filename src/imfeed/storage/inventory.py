"""What the cache holds, and removing it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from imfeed.storage.cache import cache_folder, read_entry

# IMFEED_HOME may be a folder with other things in it, so only files named as entries are ever touched.
_NAME = re.compile(r"\.?(?P<stem>(?P<kind>.+)-[0-9a-f]{16})-[0-9a-f]{16}(\.\w+\.partial)?")


@dataclass(frozen=True)
class Item:
    path: Path
    kind: str
    subject: str
    size: int
    lock: Path

    def remove(self) -> bool:
        """False if another process is building it. A process that has it open goes on reading it."""
        import filelock

        try:
            with filelock.FileLock(self.lock, timeout=0):
                self.path.unlink(missing_ok=True)
        except filelock.Timeout:
            return False
        return True


def items() -> list[Item]:
    """Largest first."""
    found = []
    for path in cache_folder().glob("*"):
        if match := _NAME.fullmatch(path.name):
            entry = read_entry(path)
            subject = str(entry.note.get("subject")) if entry else "unfinished or damaged"
            with suppress(FileNotFoundError):
                found.append(
                    Item(path, match["kind"], subject, path.stat().st_size, path.with_name(f".{match['stem']}.lock"))
                )
    return sorted(found, key=lambda item: (-item.size, item.subject))
