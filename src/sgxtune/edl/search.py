"""Where imported EDL files are looked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sgxtune.sdk import sdk_folder


@dataclass(frozen=True)
class SearchPath:
    folders: tuple[Path, ...] = ()  # first wins
    cwd: Path = Path()  # what relative folders, and a relative entry file, start from

    @classmethod
    def from_flags(
        cls, include_dirs: Iterable[str | Path] = (), search_paths: Iterable[str] = ()
    ) -> "SearchPath":
        """`-I` in order, then `--search-path` as in edger8r: last flag first, `a:b` in order."""
        listed = [part for flag in reversed(list(search_paths)) for part in flag.split(":") if part]
        return cls(tuple(Path(folder) for folder in (*include_dirs, *listed)))

    def order(self, entry: Path) -> tuple[Path, ...]:
        """Every folder searched for the imports of `entry`, at any depth."""
        named = (self.cwd / folder for folder in self.folders)
        usual = (self.cwd, (self.cwd / entry).parent, sdk_folder() / "include")
        return tuple(dict.fromkeys((*named, *usual)))
