"""Time and peak memory of `sgxtune analyze` on real traces of kvstore, and of `--help`."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import SGXTUNE, build, run, use_intel_sdk

CALLS_PER_OPERATION = 4


def cost(folder: Path, *words: str) -> tuple[float, float]:
    """Seconds and MiB. The output is left in `folder`/out."""
    with (folder / "out").open("wb") as out:
        start = time.perf_counter()
        process = subprocess.Popen([*SGXTUNE, *words], cwd=folder, stdout=out)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"sgxtune {words[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[10, 100])
    options = parser.parse_args()
    use_intel_sdk()
    with tempfile.TemporaryDirectory() as scratch:
        folder = build("kvstore", Path(scratch))
        print(f"--help: {statistics.median(cost(folder, '--help')[0] for _ in range(11)):.2f} s")
        for millions in options.millions:
            count = str(millions * 1_000_000 // CALLS_PER_OPERATION)
            run(folder, *SGXTUNE, "record", "--force", "-o", "trace", "./app", "--count", count)
            costs = [cost(folder, "analyze", "trace", "--json") for _ in range(3)]
            seconds, memory = map(statistics.median, zip(*costs, strict=True))
            calls = sum(each["count"] for each in json.loads((folder / "out").read_text())["calls"])
            print(f"{calls:,} calls: {seconds:.1f} s, {memory:.0f} MiB")


if __name__ == "__main__":
    main()
