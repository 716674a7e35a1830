"""The EDL's part of a patch: the keywords and the import."""

import os
from pathlib import Path

from sgxtune.edl.editor import edit
from sgxtune.edl.model import Call
from sgxtune.edl.reader import read_interface
from sgxtune.edl.safety import why_unsafe
from sgxtune.errors import SgxtuneError
from sgxtune.tuner.changes import Change
from sgxtune.tuner.plan import PlanFile


def edl_changes(file: PlanFile, allow_unsafe: bool) -> list[Change]:
    def refuse_unsafe(call: Call) -> None:
        if not allow_unsafe and (reason := why_unsafe(call)):
            message = f"'{call.name}' must not be switchless: {reason}"
            raise SgxtuneError(message, "Leave it ordinary, or pass --allow-unsafe.", call.location)

    edl, wanted = Path(file.plan.edl), file.plan.switchless
    calls = read_interface(edl, file.search).calls
    ordinary = [call.name for call in calls if call.name not in wanted.calls + wanted.never]
    files = edit(edl, file.search, wanted.calls, ordinary, bool(wanted.calls), refuse_unsafe)
    return [
        Change(os.path.relpath(path, file.root.resolve()), path.read_bytes(), data)
        for path, data in files.items()
    ]
