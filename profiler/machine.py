"""Facts about this machine that bear on a measurement."""

import os
import platform
from pathlib import Path

from sgxtune.profiler.manifest import Machine

_CGROUPS = Path("/sys/fs/cgroup")


def cpu_info() -> dict[str, str]:
    first = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    fields = (line.partition(":") for line in first.splitlines())
    return {key.strip(): value.strip() for key, _, value in fields}


def this_machine() -> Machine:
    cpu = cpu_info()
    return Machine(
        cpu=cpu.get("model name", platform.machine()),
        microcode=cpu.get("microcode"),
        kernel=platform.release(),
        affinity_cpus=len(os.sched_getaffinity(0)),
        quota_cpus=quota_cpus(_read(Path("/proc/self/cgroup")), _CGROUPS),
    )


def quota_cpus(membership: str, root: Path) -> float | None:
    """The tightest CPU quota of our cgroup and its ancestors, in either cgroup version."""
    quotas = []
    for line in membership.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        relative = Path(group.lstrip("/"))
        for ancestor in (relative, *relative.parents):
            folder = root / controllers / ancestor
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            limit = " ".join(_read(folder / name) for name in files).split()
            if len(limit) == 2 and limit[0].isdigit():
                quotas.append(int(limit[0]) / int(limit[1]))
    return min(quotas, default=None)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
