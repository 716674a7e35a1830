"""Records a command into a trace folder."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sgxtune.edl.model import Interface
from sgxtune.edl.search import SearchPath
from sgxtune.errors import SgxtuneError
from sgxtune.platforms import Platform
from sgxtune.profiler import launch, threads
from sgxtune.profiler.clock import Stopwatch
from sgxtune.profiler.describe import describe
from sgxtune.profiler.experiment import UNCHANGED, Experiment, control_file
from sgxtune.profiler.format import CONTROL, CONTROL_FILE, JOURNAL_FILE, THREAD_FILE, WINDOW_FILE
from sgxtune.profiler.machine import this_machine
from sgxtune.profiler.manifest import FILE, FORMAT, Emulation, Manifest, NativeCosts, write_manifest
from sgxtune.profiler.naming import with_names

DEFAULT_MAX_BYTES = 4 << 30


def record(
    target: launch.Target,
    folder: Path,
    *,
    force: bool = False,
    max_bytes: int = DEFAULT_MAX_BYTES,
    experiment: Experiment = UNCHANGED,
    calibration: Platform | None = None,
    say: Callable[[str], None] = lambda message: None,
) -> tuple[Manifest, launch.Outcome]:
    """Run `target` to its end. If we are killed first, the folder still opens as a trace."""
    stopwatch = Stopwatch(launch.interposer_library())
    manifest = Manifest(
        command=tuple(target.command),
        working_directory=str((target.cwd or Path()).absolute()),
        started_unix_ns=stopwatch.started_unix_ns,
        machine=this_machine(),
        clock=stopwatch.clock(),
        emulation=_emulation(experiment),
    )
    old = _set_aside(folder, force)
    with contextlib.ExitStack() as unless_started:

        def started() -> None:
            unless_started.pop_all()
            if old:  # now, or killing us would leave it hidden for good
                shutil.rmtree(old, ignore_errors=True)

        if old:
            unless_started.callback(old.rename, folder)
        folder.mkdir(mode=0o700, parents=True)
        unless_started.callback(shutil.rmtree, folder, ignore_errors=True)
        _prepare(folder, manifest, control_file(experiment, manifest.clock, max_bytes))
        with launch.preloading({**target.env, "SGXTUNE_TRACE": str(folder.absolute())}) as env:
            outcome = launch.run(replace(target, env=env), say, started)
    if not (folder / CONTROL_FILE).is_file():
        raise SgxtuneError(
            f"{folder} was removed while the command ran",
            "Give -o a folder that the command leaves alone.",
        )
    np.memmap(folder / CONTROL_FILE, CONTROL)["max_bytes"] = 0  # for whatever still runs
    manifest = replace(
        manifest,
        finished=True,
        exit_status=outcome.exit_status,
        signal=outcome.signal,
        left_running=outcome.left_running,
        duration_ns=stopwatch.elapsed_ns(),
        clock=stopwatch.clock(),
    )
    threads.absorb_windows(folder)
    manifest = describe(folder, manifest)
    if calibration and calibration.mode == manifest.mode:
        costs = NativeCosts(calibration.ecall_ns, calibration.ocall_ns)
        manifest = replace(manifest, native_costs=costs)
    write_manifest(folder, manifest)
    for name in (CONTROL_FILE, JOURNAL_FILE):
        (folder / name).unlink()
    return manifest, outcome


def add_names(
    folder: Path, manifest: Manifest, interfaces: Sequence[Interface], search: SearchPath
) -> Manifest:
    try:
        named = with_names(manifest, interfaces, search)
    except SgxtuneError as error:
        kept = f"The trace in {folder} is kept, with the binaries' own names."
        raise SgxtuneError(error.message, f"{error.remedy}\n{kept}") from error
    write_manifest(folder, named)
    return named


def _emulation(experiment: Experiment) -> Emulation | None:
    if not (target := experiment.emulate):
        return None
    share = experiment.native_ocall_share
    return Emulation(
        target.name, target.ecall_ns, target.ocall_ns, native_ocall_share=share, target=target
    )


def _set_aside(folder: Path, force: bool) -> Path | None:
    """Moves an old trace out of the way, so that it survives a command that cannot start."""
    if not os.path.lexists(folder):
        return None
    if not _is_trace_or_empty(folder) or folder.samefile("."):
        raise SgxtuneError(f"{folder} exists and is not a trace", "Choose another name for -o.")
    if any(folder.iterdir()) and not force:
        raise SgxtuneError(f"{folder} exists", "Pass --force to replace it.")
    return folder.rename(tempfile.mkdtemp(prefix=f".{folder.name}.old-", dir=folder.parent))


def _is_trace_or_empty(folder: Path) -> bool:
    """Names alone prove nothing: other programs write a manifest.json or a journal too."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    files = list(folder.iterdir())
    for file in files:
        is_events = THREAD_FILE.fullmatch(file.name) or WINDOW_FILE.fullmatch(file.name)
        if not file.is_file() or not (is_events or file.name in (FILE, CONTROL_FILE, JOURNAL_FILE)):
            return False
    manifest = folder / FILE
    return not files or (manifest.exists() and f'"{FORMAT}"'.encode() in manifest.read_bytes())


def _prepare(folder: Path, manifest: Manifest, control: bytes) -> None:
    for name, content in ((CONTROL_FILE, control), (JOURNAL_FILE, b"")):
        (folder / name).touch(mode=0o600)
        (folder / name).write_bytes(content)
    write_manifest(folder, manifest)
