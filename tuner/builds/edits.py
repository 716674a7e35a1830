"""Insertions into build files, and the verdict of the code that plans them."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field

from sgxtune.tuner.builds.model import Reader


class Unpatchable(Exception):
    """Why a build cannot be patched with certainty."""


@dataclass(frozen=True)
class Place:
    file: str
    offset: int


@dataclass
class Wiring:
    """What is known of a build. Filled in as it is read, so that a refusal keeps the facts."""

    source: str
    insertions: list[tuple[Place, str]] = field(default_factory=list)
    config_files: list[str] = field(default_factory=list)
    signed_names: list[str] = field(default_factory=list)
    has_other_enclaves: bool = False
    warnings: list[str] = field(default_factory=list)

    def avoid(self, globs: list[str]) -> None:
        """A build that globs for sources would compile ours twice, or into the wrong side."""
        if any(fnmatch.fnmatchcase(self.source, pattern) for pattern in globs):
            folder, name = posixpath.split(self.source)
            self.source = join(folder, f"sgxtune/{name}")

    def insert(self, place: Place, text: str) -> None:
        if (place, text) not in self.insertions:  # an included file may be reached twice
            self.insertions.append((place, text))

    def edited_files(self, read: Reader) -> dict[str, bytes]:
        by_file = defaultdict(list)
        for place, text in self.insertions:
            by_file[place.file].append((place.offset, text))
        files = {}
        for name, insertions in sorted(by_file.items()):
            content = read_text(read, name) or ""
            newline = "\r\n" if "\r\n" in content else "\n"
            for offset, text in sorted(insertions, key=lambda each: each[0])[::-1]:
                content = content[:offset] + text.replace("\n", newline) + content[offset:]
            files[name] = content.encode(errors="surrogateescape")
        return files


def read_text(read: Reader, name: str) -> str | None:
    """None also for a name that is unresolved or outside the project."""
    if re.search(r"^/|^\.\.?(/|$)|[$\0]", name):
        return None
    content = read(name)
    return None if content is None else content.decode(errors="surrogateescape")


def join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def relative(name: str, folder: str) -> str:
    """`name` as a build file in `folder` spells it."""
    path = posixpath.relpath(f"/{name}", f"/{folder}")
    if not re.fullmatch(r"[\w./+@-]+", path):
        raise Unpatchable(f"the name '{path}' cannot be written safely in a build file")
    return path
