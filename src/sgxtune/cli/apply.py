"""`sgxtune apply`: write a plan into the project's EDL files."""

from pathlib import Path

import click

from sgxtune.cli.options import PATH, say


@click.command("apply", epilog="Example: sgxtune apply sgxtune.toml --dry-run")
@click.argument("path", metavar="PLAN", type=PATH)
@click.option("--dry-run", is_flag=True, help="Print the diff and write nothing.")
@click.option("--allow-unsafe", is_flag=True, help="Also calls that are known to break.")
def command(path: Path, dry_run: bool, allow_unsafe: bool) -> None:
    """Patch the project as a plan says."""
    from sgxtune.files import write_atomically
    from sgxtune.reports.patch_text import unified_diff
    from sgxtune.tuner.edl_patch import edl_changes
    from sgxtune.tuner.plan import read_plan

    plan = read_plan(path)
    changes = edl_changes(plan, allow_unsafe)
    if dry_run:
        click.echo(unified_diff(changes), nl=False)
    for change in () if dry_run else changes:
        write_atomically(plan.root / change.name, change.after or b"")
        click.echo(f"Changed {change.name}")
    if not changes:
        say("Nothing to change.")
    elif plan.plan.switchless.calls:
        say(
            "These steps remain:\n"
            "  Link the enclave with -Wl,--whole-archive -lsgx_tswitchless -Wl,--no-whole-archive\n"
            "  Link the host with -Wl,--whole-archive -lsgx_uswitchless -Wl,--no-whole-archive\n"
            "  Create the enclave with sgx_create_enclave_ex and a worker configuration\n"
            "  Raise TCSNum by one for each trusted worker"
        )
