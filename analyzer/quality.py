"""How far a trace can be trusted."""

import signal
from collections.abc import Iterator

from sgxtune.analyzer.summary import Summary
from sgxtune.profiler.format import Route
from sgxtune.profiler.trace import Trace
from sgxtune.text import counted


def gaps(summary: Summary) -> Iterator[str]:
    """Each way in which calls are missing. A trace with none is complete."""
    for trace in summary.traces:
        yield from _gaps_in(trace)
    if unfinished := sum(call.unfinished for call in summary.calls):
        yield f"Calls that never returned: {unfinished:,}. They are counted, but not timed."


def _gaps_in(trace: Trace) -> Iterator[str]:
    manifest = trace.manifest
    if not manifest.finished:
        yield f"Recording {trace.folder} did not finish: sgxtune was killed, or still runs."
    if manifest.left_running:
        yield "Recording stopped while the application still ran."
    if manifest.signal:
        name = signal.strsignal(manifest.signal) if manifest.signal < signal.NSIG else "unknown"
        yield f"The command was killed by signal {manifest.signal} ({name})."
    if manifest.loss_causes:
        what = f"{manifest.lost_events:,} calls" if manifest.lost_events else "Some details"
        yield f"{what} were not recorded: {'; '.join(manifest.loss_causes)}."
    if trace.damaged_events:
        yield f"{trace.damaged_events:,} calls are missing: files of {trace.folder} are cut short."


def cautions(summary: Summary) -> Iterator[str]:
    for manifest in (trace.manifest for trace in summary.traces):
        if manifest.why_empty:
            yield f"The trace is empty: {manifest.why_empty}"
        if manifest.exit_status and not manifest.signal:
            yield f"The command failed with status {manifest.exit_status}."
        if any(each.switchless and not each.workers for each in manifest.enclaves):
            yield "An enclave does not name its SDK, so which calls workers served is unknown."
    if any(call.entry.name is None for call in summary.calls):
        yield (
            "Some calls have no name, as in stripped binaries, so private calls and the SDK's own "
            "may go unrecognised. Pass --edl."
        )
    for call in summary.calls:
        for status, count in call.errors.most_common():
            yield f"{call.name} failed {counted(count, 'time')} with status {status:#06x}."
    if idle := [call.name for call in summary.calls if call.routes[Route.UNCONFIGURED]]:
        yield (
            f"Declared switchless, but run as ordinary calls because the enclave was created "
            f"without workers: {', '.join(idle)}."
        )
