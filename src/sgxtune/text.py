"""Numbers and names as people read them."""

import unicodedata


def duration(time_ns: float | None) -> str:
    if time_ns is None:
        return "-"
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(time_ns) >= size * 0.9995:
            return f"{figure(time_ns / size)} {unit}"
    return f"{time_ns:.0f} ns"


def figure(value: float | None) -> str:
    """Three significant digits, and never an exponent above one."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.{3 if abs(value) >= 0.1 else 2}g}"


def size_text(size_bytes: float) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size_bytes >= 2**power:
            return f"{figure(size_bytes / 2**power)} {unit}"
    return f"{size_bytes:.0f} B"


def percent(share: float) -> str:
    if 0 < share < 0.0001:
        return "<0.01%"
    return f"{share * 100:.0f}%" if abs(share) >= 0.0995 else f"{share * 100:.2g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Names and commands come from the target; none of their bytes may drive the terminal."""
    return "".join(
        ascii(each)[1:-1] if unicodedata.category(each) in ("Cc", "Cs", "Cf") else each
        for each in text
    )
