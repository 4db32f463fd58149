"""Which machines use an entry of the cache, or a remote source's copy.

A file that one machine deletes on a network file system is gone from the maps of all others, which die of SIGBUS.
Locks do not reach across machines everywhere, so each machine leaves a dated mark instead. A rebuild removes an
outdated version at once only if no other machine has a recent mark on it. Otherwise a later build of any data does.
"""

import hashlib
import os
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

_IDLE_DAYS = 30
_DAY = 24 * 3600

_marked_at: dict[Path, float] = {}
_next_renewal = 0.0


def mark_used(path: Path) -> None:
    """In a folder that is read-only, this does nothing."""
    mark = _marks_of(path) / _this_machine()
    _marked_at[path] = time.time()
    with suppress(OSError):
        if not _is_recent(mark, days=1):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def renew_marks() -> None:
    """Keeps what this process has opened from going idle in a long run. It is cheap enough to call for each batch."""
    global _next_renewal
    if time.time() > _next_renewal:
        _next_renewal = time.time() + _DAY
        for path, then in list(_marked_at.items()):
            if then < time.time() - _DAY and os.path.exists(path):
                mark_used(path)


def is_used_elsewhere(path: Path) -> bool:
    return any(_is_recent(mark) for mark in _marks_of(path).glob("*") if mark.name != _this_machine())


def is_idle(path: Path) -> bool:
    return not any(map(_is_recent, (path, *_marks_of(path).glob("*"))))


def forget_users(path: Path) -> None:
    shutil.rmtree(_marks_of(path), ignore_errors=True)


def _marks_of(path: Path) -> Path:
    return path.parent / ".machines" / path.name


def _this_machine() -> str:
    return hashlib.sha256(os.fsencode(socket.gethostname())).hexdigest()[:16]


def _is_recent(path: Path, days: int = _IDLE_DAYS) -> bool:
    try:
        return path.stat().st_mtime > time.time() - days * _DAY
    except OSError:
        return False
