"""Finds thread-local storage, which a switchless call sees on a worker and not on its caller."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from sgxtune.tuner.unpatched import Unpatched

_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".rs"}
_WORDS = rb"__thread|_Thread_local|thread_local|pthread_getspecific|tss_get"
_LEXEME = re.compile(
    rb"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\b(%s)\b""" % _WORDS, re.DOTALL
)
_SHOWN = 3


def thread_local_warnings(project: Unpatched) -> list[str]:
    places = list(_places(project))
    if not places:
        return []
    more = f" and {len(places) - _SHOWN} more" if len(places) > _SHOWN else ""
    return [
        f"Thread-local storage is used at {', '.join(places[:_SHOWN])}{more}. A switchless call "
        "sees its worker's copy, not its caller's: list the calls that rely on it under `never`."
    ]


def _places(project: Unpatched) -> Iterator[str]:
    """The first use in each of the user's own source files."""
    root = project.root
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        for path in (Path(folder, name) for name in sorted(names)):
            if path.suffix not in _SUFFIXES or not os.access(path, os.R_OK):
                continue
            data = project.read(str(path.relative_to(root))) or b""
            if not any(word in data for word in _WORDS.split(b"|")):  # far quicker than lexing
                continue
            if use := next((match for match in _LEXEME.finditer(data) if match[1]), None):
                line = data.count(b"\n", 0, use.start()) + 1
                yield f"{path.relative_to(root)}:{line}"


def _is_foreign(folder: Path) -> bool:
    """Hidden, or a copy of the SDK, whose own thread-local state is made for workers."""
    return folder.name.startswith(".") or os.path.lexists(folder / "include/sgx_edger8r.h")
