"""The EDL's part of a patch: the keywords and the import."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from sgxtune.edl import editor, splices
from sgxtune.edl.imports import ImportTree
from sgxtune.edl.model import Interface
from sgxtune.edl.reader import interface_of, read_interface
from sgxtune.edl.safety import why_unsafe
from sgxtune.edl.source import Source
from sgxtune.errors import SgxtuneError, did_you_mean
from sgxtune.tuner.plan import PlanFile


def check_calls(file: PlanFile, interface: Interface, allow_unsafe: bool) -> list[str]:
    """Refuses a plan that names calls wrongly. Returns a warning for each unsafe one let by."""
    wanted, calls = file.plan.switchless, {call.name: call for call in interface.calls}
    for key, names in (("calls", wanted.calls), ("never", wanted.never)):
        for name in names:
            place = file.locate(key, name)
            if name not in calls:
                remedy = did_you_mean(name, calls, "`sgxtune edl show` lists the calls.")
                raise SgxtuneError(f"the enclave has no call named '{name}'", remedy, place)
            if key == "never" and name in wanted.calls:
                raise SgxtuneError(f"'{name}' is in both calls and never", "Name it once.", place)
    warnings = []
    for name in dict.fromkeys(wanted.calls):
        # One that the project made switchless itself is not this patch's doing.
        if not calls[name].switchless and (reason := why_unsafe(calls[name])):
            message = f"'{name}' must not be switchless: {reason}"
            if not allow_unsafe:
                remedy = "Leave it ordinary, or pass --allow-unsafe."
                raise SgxtuneError(message, remedy, file.locate("calls", name))
            warnings.append(f"{message}.")
    return warnings


def patch_edl(file: PlanFile, overlay: Mapping[Path, bytes]) -> dict[Path, bytes]:
    """`editor.edit`, starting from the unpatched bytes in `overlay` and not from the disk."""
    edl, plan = Path(file.plan.edl), file.plan.switchless
    tree = ImportTree(edl, file.search, overlay)
    before = interface_of(tree)
    wanted = {name: name in plan.calls for name in tree.declarations if name not in plan.never}
    add_import = bool(plan.calls) and not before.imports_switchless

    changes: dict[Source, list[splices.Splice]] = defaultdict(list)
    for name, keyword_wanted in wanted.items():
        for declaration in tree.declarations[name].values():
            if declaration.call.switchless != keyword_wanted:
                editor._refuse_sdk_file(declaration.call.location)
                changes[declaration.source].append(editor._toggle(declaration))
    if add_import:
        editor._refuse_sdk_file(tree.entry.location)
        changes[tree.entry.source].append(splices.add_import(tree.entry))
    files = {source.path.resolve(): splices.spliced(source, s) for source, s in changes.items()}
    after = read_interface(edl, file.search, {**overlay, **files})
    editor._verify(before, after, wanted, add_import)
    return files
