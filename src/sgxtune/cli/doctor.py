"""`sgxtune doctor`: what works on this machine, and how to get the rest."""

import sys

import click


@click.command("doctor")
def command() -> None:
    """Say what works on this machine, and how to get the rest.

    Exits with 1 only if applications cannot be recorded here.
    """
    from sgxtune.profiler.checks import Check, run_checks
    from sgxtune.text import printable
    from sgxtune.tuner.calibration.here import cached

    known = cached()
    calibration = Check(
        "Calibrated",
        known is not None,
        known.source if known else "not yet",
        "The first command that needs it measures this machine, as does `sgxtune calibrate`.",
    )
    checks = [*run_checks(), calibration]
    for check in checks:
        mark = click.style("yes", fg="green") if check.works else click.style("no ", fg="yellow")
        click.echo(f"{mark}  {check.subject:<12}{printable(check.finding)}")
        if not check.works:
            click.echo(f"{'':17}{check.remedy}")
    sys.exit(any(check.essential and not check.works for check in checks))
