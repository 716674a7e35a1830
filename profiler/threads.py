"""The files of events, one per thread."""

import bisect
import contextlib
import fcntl
import os
from pathlib import Path

from sgxtune.profiler.format import EVENT, THREAD_FILE


def count_events(folder: Path) -> dict[str, int]:
    """Each file's events, leaving out the zeros that were reserved for later ones."""
    counts = {}
    for name in sorted(filter(THREAD_FILE.fullmatch, (each.name for each in folder.iterdir()))):
        with (folder / name).open("rb") as file:
            counts[name] = _events_in(file.fileno())
    return counts


def _events_in(descriptor: int) -> int:
    def is_unused(position: int) -> bool:
        return os.pread(descriptor, 1, position * EVENT.itemsize) in (b"\0", b"")

    room = os.fstat(descriptor).st_size // EVENT.itemsize
    return bisect.bisect_left(range(room), True, key=is_unused)


def trim(folder: Path, counts: dict[str, int]) -> None:
    """Give back the reserved space, except under a live process, which would get SIGBUS."""
    for name, count in counts.items():
        with (folder / name).open("r+b") as file, contextlib.suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.truncate(count * EVENT.itemsize)
