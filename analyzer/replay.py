"""Replays recorded calls under the SDK's switchless protocol, on a platform's costs and cores."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sgxtune.analyzer.sample import Step, Window
from sgxtune.analyzer.summary import CallSummary
from sgxtune.edl.model import Kind
from sgxtune.platforms import Platform

DEFAULT_RETRIES = 20_000
# How long Linux runs one of several threads that want the same core.
_TIME_SLICE_NS = 3_000_000
_GOLDEN_RATIO = 0.618

PoolName = tuple[str, Kind]  # the enclave, and the kind of call that its workers serve


def pool_of(call: CallSummary) -> PoolName:
    return call.enclave, call.kind


@dataclass(frozen=True)
class Choice:
    calls: frozenset[CallSummary] = frozenset()
    workers: Mapping[PoolName, int] = field(default_factory=dict)
    retries_before_fallback: int = DEFAULT_RETRIES
    retries_before_sleep: int = DEFAULT_RETRIES


@dataclass
class Replayed:
    """Totals for the whole run."""

    wall_ns: float = 0
    worker_ns: dict[PoolName, float] = field(default_factory=lambda: defaultdict(float))
    # By call: how many were offered to a worker, how many it took, and what callers saved.
    offered: dict[CallSummary, float] = field(default_factory=lambda: defaultdict(float))
    served: dict[CallSummary, float] = field(default_factory=lambda: defaultdict(float))
    saved_ns: dict[CallSummary, float] = field(default_factory=lambda: defaultdict(float))


def replay(windows: Sequence[Window], choice: Choice, platform: Platform, cores: int) -> Replayed:
    result = Replayed()
    for number, window in enumerate(windows):
        _Machine(window, number, choice, platform, cores, result).run()
    return result


@dataclass
class _Worker:
    phase: float  # of its turns on a core
    free_ns: float = 0  # since when it has been polling, or when it will be
    woken_ns: float = 0


class _Machine:
    def __init__(
        self,
        window: Window,
        number: int,
        choice: Choice,
        platform: Platform,
        cores: int,
        result: Replayed,
    ) -> None:
        self._window, self._choice, self._platform = window, choice, platform
        self._cores, self._result = cores, result
        self._patience_ns = choice.retries_before_fallback * platform.pause_ns
        self._doze_ns = choice.retries_before_sleep * platform.pause_ns
        phases = (turn * _GOLDEN_RATIO % 1 for turn in itertools.count(number))
        self._pools = {
            name: [_Worker(next(phases)) for _ in range(count)]
            for name, count in choice.workers.items()
        }
        self._workers = [worker for pool in self._pools.values() for worker in pool]

    def run(self) -> None:
        """Callers advance in the order of their clocks, so that they queue for workers."""
        callers = [self._caller(steps) for steps in self._window.callers]
        end_ns, waiting = 0.0, [(0.0, at) for at in range(len(callers))]
        while waiting:
            now_ns, at = heapq.heappop(waiting)
            end_ns = max(end_ns, now_ns)
            if (next_ns := next(callers[at], None)) is not None:
                heapq.heappush(waiting, (next_ns, at))
        self._result.wall_ns += end_ns * self._window.weight
        for name, pool in self._pools.items():
            for worker in pool:
                self._count_spinning(name, worker, min(end_ns, worker.free_ns + self._doze_ns))

    def _caller(self, steps: Sequence[Step]) -> Iterator[float]:
        platform, result, weight = self._platform, self._result, self._window.weight
        now_ns, slowdown = 0.0, 1.0
        held: list[_Worker | None] = []
        for before_ns, call, begins in steps:
            now_ns += before_ns * slowdown
            if not begins:
                if worker := held.pop():
                    worker.free_ns = now_ns
                continue
            worker, cost_ns = None, platform.transition_ns(call.kind)
            if call in self._choice.calls:
                if not any(held):  # else others could not know when that worker will be free
                    yield now_ns
                worker, wait_ns, slowdown = self._offer(pool_of(call), now_ns)
                spent_ns = wait_ns + (platform.switchless_ns(call.kind) if worker else cost_ns)
                result.offered[call] += weight
                result.served[call] += weight if worker else 0
                result.saved_ns[call] += weight * (cost_ns - spent_ns)
                cost_ns = spent_ns
            held.append(worker)
            now_ns += cost_ns * slowdown
        yield now_ns

    def _offer(self, name: PoolName, now_ns: float) -> tuple[_Worker | None, float, float]:
        """The worker that takes the call, if any; the caller's wait; and everyone's slowdown."""
        pool = self._pools[name]
        for worker in pool:  # the SDK wakes them all
            if now_ns > worker.free_ns + self._doze_ns:
                self._count_spinning(name, worker, worker.free_ns + self._doze_ns)
                worker.woken_ns = now_ns
                worker.free_ns = now_ns + self._platform.wake_ns(name[1])
        callers = self._window.busy_callers
        awake = sum(now_ns <= each.free_ns + self._doze_ns for each in self._workers)
        slowdown = max(1, (callers + awake) / self._cores) / max(1, callers / self._cores)
        # With more threads than cores, a worker runs for only this share of a caller's time.
        share = (self._cores - 1) / (callers + awake - 1)
        worker = min(pool, key=lambda each: (_turn_ns(each, now_ns, share), each.free_ns))
        wait_ns = (_turn_ns(worker, now_ns, share) - now_ns) / slowdown
        if wait_ns > self._patience_ns:
            return None, self._patience_ns, slowdown
        return worker, wait_ns, slowdown

    def _count_spinning(self, name: PoolName, worker: _Worker, until_ns: float) -> None:
        self._result.worker_ns[name] += max(0, until_ns - worker.woken_ns) * self._window.weight


def _turn_ns(worker: _Worker, now_ns: float, share: float) -> float:
    """When the worker is next both free and on a core."""
    ready_ns = max(now_ns, worker.free_ns)
    if share >= 1:
        return ready_ns
    if share <= 0:
        return float("inf")
    period_ns = _TIME_SLICE_NS / min(share, 1 - share)
    position = (ready_ns / period_ns + worker.phase) % 1
    return ready_ns if position < share else ready_ns + (1 - position) * period_ns
