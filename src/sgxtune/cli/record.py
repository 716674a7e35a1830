"""`sgxtune record`: run a command and trace its ECALLs and OCALLs."""

import re
import sys
from pathlib import Path

import click

from sgxtune.cli.options import (
    PATH,
    WRAPS_COMMAND,
    edl_option,
    edl_search_options,
    emulate_option,
    experiment_for,
    say,
)
from sgxtune.edl.search import SearchPath
from sgxtune.text import counted


def _size(context: click.Context, option: click.Parameter, text: str) -> int:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([KMGT])(?:i?B)?|(\d{1,18})", text, re.IGNORECASE)
    if not match:
        raise click.BadParameter("write it like 500M or 4G")
    if match[3]:
        return int(match[3])
    return int(float(match[1]) * (1 << 10 * " KMGT".index(match[2].upper())))


@click.command(
    "record",
    context_settings=WRAPS_COMMAND,
    epilog="Example: sgxtune record -o run.trace --edl Enclave/Enclave.edl -- ./app",
)
@click.option("-o", "--output", type=PATH, metavar="TRACE", required=True, help="Folder to make.")
@edl_option
@edl_search_options
@emulate_option
@click.option(
    "--max-size",
    metavar="SIZE",
    default="4G",
    show_default=True,
    callback=_size,
    help="Past this, calls are counted as lost and the command runs on.",
)
@click.option("--force", is_flag=True, help="Replace TRACE if it exists.")
@click.argument("words", metavar="-- CMD...", nargs=-1, required=True)
def command(
    output: Path,
    edls: tuple[Path, ...],
    search: SearchPath,
    emulate: str | None,
    max_size: int,
    force: bool,
    words: tuple[str, ...],
) -> None:
    """Run a command and trace every ECALL and OCALL.

    The command keeps its stdin, stdout and stderr, and its exit status is passed on.
    """
    from sgxtune.edl.reader import read_interface
    from sgxtune.profiler.launch import Target
    from sgxtune.profiler.record import add_names, record
    from sgxtune.tuner.calibration.here import cached

    interfaces = [read_interface(edl, search) for edl in edls]
    manifest, outcome = record(
        Target(words),
        output,
        force=force,
        max_bytes=max_size,
        experiment=experiment_for(emulate),
        calibration=cached(),
        say=say,
    )
    if manifest.why_empty:
        say(f"sgxtune: the trace is empty: {manifest.why_empty}")
    else:
        calls = counted(sum(manifest.threads.values()), "call")
        say(f"sgxtune: recorded {calls} ({manifest.mode}) in {output}")
    if manifest.loss_causes:
        lost = counted(manifest.lost_events, "call") if manifest.lost_events else "some details"
        say(f"sgxtune: lost {lost}: {'; '.join(manifest.loss_causes)}")
    if interfaces:
        add_names(output, manifest, interfaces, search)
    sys.exit(outcome.exit_status)
