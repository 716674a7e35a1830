"""Changes to files, as a unified diff that `patch -p1` and `git apply` accept."""

import difflib
import io
import os
from collections.abc import Iterable

from sgxtune.tuner.changes import Change


def unified_diff(changes: Iterable[Change]) -> bytes:
    lines = []
    for change in changes:
        name = os.fsencode(change.name) + (b"\t" if " " in change.name else b"")
        for line in difflib.diff_bytes(
            difflib.unified_diff,
            io.BytesIO(change.before or b"").readlines(),
            io.BytesIO(change.after or b"").readlines(),
            b"/dev/null" if change.before is None else b"a/" + name,
            b"/dev/null" if change.after is None else b"b/" + name,
        ):
            lines.append(
                line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
            )
    return b"".join(lines)
