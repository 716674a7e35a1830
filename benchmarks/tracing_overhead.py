"""What `sgxtune record` adds to an ECALL, beside `uftrace record --force`."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from harness import SGXTUNE, build, interleaved, printed, run, spread, use_intel_sdk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--calls", type=int, default=300_000)
    options = parser.parse_args()
    use_intel_sdk()
    if not shutil.which("uftrace"):
        sys.exit("This benchmark needs uftrace on PATH.")

    with tempfile.TemporaryDirectory() as scratch:
        folder = build("micro", Path(scratch))

        def per_call_ns(*tracer: str) -> float:
            result = run(folder, *tracer, "./app", "--count", str(options.calls))
            return printed("ns_per_call", result.stderr)

        samples = interleaved(
            {
                "plain": per_call_ns,
                "sgxtune": lambda: per_call_ns(*SGXTUNE, "record", "--force", "-o", "trace", "--"),
                "uftrace": lambda: per_call_ns("uftrace", "record", "--force"),
            },
            options.rounds,
        )
        size = sum(file.stat().st_blocks * 512 for file in (folder / "trace").iterdir())

    ours, theirs = (
        [traced - plain for traced, plain in zip(samples[name], samples["plain"], strict=True)]
        for name in ("sgxtune", "uftrace")
    )
    print(f"untraced ECALL, ns     {spread(samples['plain'])}")
    print(f"added by sgxtune, ns   {spread(ours)}")
    print(f"added by uftrace, ns   {spread(theirs)}")
    print(f"ratio                  {spread([a / b for a, b in zip(ours, theirs, strict=True)])}")
    print(f"bytes a call on disk   {size / options.calls:.2f}")


if __name__ == "__main__":
    main()
