"""Symbols, data and line numbers of a 64-bit ELF file."""

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from elftools.common.exceptions import DWARFError, ELFError
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

# pyelftools would take a minute over a large program's symbols; numpy takes milliseconds.
_SYMBOL = np.dtype(
    [
        *(("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2")),
        *(("value", "<u8"), ("size", "<u8")),
    ]
)
_RELOCATION = np.dtype([("offset", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<u8")])
_R_X86_64_RELATIVE = 8


class Binary:
    def __init__(self, file: ELFFile) -> None:
        self._file: Any = file

    @property
    def is_static(self) -> bool:
        return not any(self._file.iter_segments("PT_INTERP"))

    @cached_property
    def _symbol_table(self) -> tuple[NDArray[np.void], bytes]:
        section = self._file.get_section_by_name(".symtab")
        section = section or self._file.get_section_by_name(".dynsym")
        if not section:
            return np.empty(0, _SYMBOL), b""
        symbols = np.frombuffer(section.data(), _SYMBOL)
        return symbols[symbols["section"] != 0], section.stringtable.data()

    def _names(self, chosen: NDArray[np.bool_]) -> list[str]:
        symbols, strings = self._symbol_table
        names = (strings[at : strings.find(b"\0", at)] for at in symbols["name"][chosen].tolist())
        # Optimisers append such things as .cold and .lto_priv.0.
        return [name.decode(errors="replace").partition(".")[0] for name in names if name]

    def names_at(self, address: int) -> list[str]:
        return self._names(self._symbol_table[0]["value"] == address)

    def function_around(self, address: int) -> str | None:
        symbols = self._symbol_table[0]
        inside = (symbols["value"] <= address) & (address < symbols["value"] + symbols["size"])
        return next(iter(self._names(inside)), None)

    def address_of(self, name: str) -> int | None:
        symbols, strings = self._symbol_table
        wanted, at = name.encode() + b"\0", -1
        while (at := strings.find(wanted, at + 1)) >= 0:
            for address in symbols["value"][symbols["name"] == at]:
                return int(address)
        return None

    @cached_property
    def _segments(self) -> list[tuple[int, bytes]]:
        return [(each["p_vaddr"], each.data()) for each in self._file.iter_segments("PT_LOAD")]

    def read(self, address: int, size: int) -> bytes:
        """Empty unless the file holds all of them."""
        for start, data in self._segments:
            if start <= address and address + size <= start + len(data):
                return data[address - start : address - start + size]
        return b""

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    @cached_property
    def pointers(self) -> dict[int, int]:
        """What each pointer that the loader fills in will point at, by its own address."""
        found: dict[int, int] = {}
        for section in self._file.iter_sections("SHT_RELA"):
            rows = np.frombuffer(section.data(), _RELOCATION)
            rows = rows[rows["type"] == _R_X86_64_RELATIVE]
            found.update(zip(rows["offset"].tolist(), rows["addend"].tolist(), strict=True))
        return found

    @cached_property
    def _dwarf(self) -> Any:
        has_debug_info = self._file.get_section_by_name(".debug_info")
        return self._file.get_dwarf_info(follow_links=False) if has_debug_info else None

    def source_line(self, address: int) -> tuple[str, int] | None:
        with contextlib.suppress(DWARFError, ELFError, KeyError, IndexError, AssertionError):
            for unit in self._units_near(address):
                if found := _line_in(self._dwarf.line_program_for_CU(unit), address):
                    return found
        return None

    @cached_property
    def _ranges(self) -> Any:
        return self._dwarf.get_aranges()

    def _units_near(self, address: int) -> Iterator[Any]:
        if not self._dwarf:
            return
        offset = self._ranges.cu_offset_at_addr(address) if self._ranges else None
        # clang writes no index of addresses.
        yield from self._dwarf.iter_CUs() if offset is None else [self._dwarf.get_CU_at(offset)]


def _line_in(program: Any, address: int) -> tuple[str, int] | None:
    previous = None
    for state in (entry.state for entry in program.get_entries() if entry.state):
        if previous and previous.address <= address < state.address:
            first = 0 if program["version"] >= 5 else 1
            file = program["file_entry"][previous.file - first]
            folder = program["include_directory"][file.dir_index - first] if file.dir_index else b""
            return str(Path(os.fsdecode(folder), os.fsdecode(file.name))), previous.line
        previous = None if state.end_sequence else state
    return None


class Binaries(contextlib.ExitStack):
    """Opens each file once, and none that has changed since the target used it."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[str, Binary] = {}

    def get(self, path: str, used_unix_ns: int) -> Binary | None:
        try:
            if not Path(path).is_file() or Path(path).stat().st_ctime_ns > used_unix_ns:
                return None
            if path not in self._open:
                file = ELFFile(self.enter_context(Path(path).open("rb")))  # noqa: SIM115
                if file.elfclass != 64:
                    return None
                self._open[path] = Binary(file)
        except (OSError, ELFError):
            return None
        return self._open[path]
