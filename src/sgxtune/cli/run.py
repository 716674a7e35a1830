"""`sgxtune run`: run a command at another machine's transition costs, without tracing."""

import sys

import click

from sgxtune.cli.options import WRAPS_COMMAND, emulate_option, experiment_for, say


@click.command(
    "run",
    context_settings=WRAPS_COMMAND,
    epilog="Example: sgxtune run --emulate xeon-e-2186g -- ./app",
)
@emulate_option
@click.argument("words", metavar="-- CMD...", nargs=-1, required=True)
def command(emulate: str | None, words: tuple[str, ...]) -> None:
    """Run a command without tracing it, as slowly as on another machine.

    The command keeps its stdin, stdout and stderr, and its exit status is passed on.
    """
    from sgxtune.profiler.launch import Target
    from sgxtune.profiler.untraced import run_untraced

    sys.exit(run_untraced(Target(words), experiment_for(emulate), say).exit_status)
