"""Stretches of a trace for the replay, with the recording machine's transitions taken out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgxtune.analyzer.efficiency import Costs
from sgxtune.analyzer.spans import Span
from sgxtune.analyzer.summary import IDLE_NS, CallSummary, Summary, ThreadSummary

WINDOWS = 12
WINDOW_CALLS = 1500


class Step(NamedTuple):
    """Work for `before_ns`, and then the start or the end of a call."""

    before_ns: float
    call: CallSummary
    begins: bool


class _Event(NamedTuple):
    start_ns: int
    end_ns: int
    call: CallSummary


@dataclass(frozen=True)
class Window:
    callers: tuple[tuple[Step, ...], ...]
    busy_callers: float  # on average
    weight: float  # how many such stretches of the run it stands for


def sample(summary: Summary, costs: Costs) -> list[Window]:
    """Evenly spaced by calls, not by time, since it is calls that a plan changes."""
    windows = []
    for trace in summary.traces:
        threads = [each for each in summary.threads if each.trace is trace]
        total = sum(each.thread.events for each in threads)
        cut = [
            [tuple(_steps(events, stretch, costs)) for events in _by_caller(threads, stretch)]
            for stretch in _stretches(threads, total, max(1, WINDOWS // len(summary.traces)))
        ]
        sampled = sum(len(steps) // 2 for callers in cut for steps in callers)
        windows += [Window(tuple(each), _busy(each), total / sampled) for each in cut if each]
    return windows


def _stretches(threads: Sequence[ThreadSummary], total: int, count: int) -> list[Span]:
    if not threads:
        return []
    if total <= count * WINDOW_CALLS:
        return [(min(each.span[0] for each in threads), max(each.span[1] for each in threads) + 1)]
    marks = np.sort(np.concatenate([each.marks_ns for each in threads]))
    length = max(1, len(marks) * WINDOW_CALLS // total)
    firsts = ((np.arange(count) + 0.5) * (len(marks) - length) / count).astype(int)
    return [(int(marks[at]), int(marks[min(at + length, len(marks) - 1)])) for at in firsts]


def _by_caller(threads: Sequence[ThreadSummary], stretch: Span) -> list[list[_Event]]:
    """Who made a call that ran on a worker is not known; any caller that was free will do."""
    present = [each for each in threads if each.span[0] < stretch[1] and stretch[0] <= each.span[1]]
    callers = [list(_events(each, stretch)) for each in present if not each.is_worker]
    served = [event for each in present if each.is_worker for event in _events(each, stretch)]
    free_ns = [0] * len(callers)
    for event in sorted(served, key=lambda each: each.start_ns) if callers else ():
        at = next((at for at, time_ns in enumerate(free_ns) if time_ns <= event.start_ns), 0)
        callers[at].append(event)
        free_ns[at] = event.end_ns
    return [sorted(events, key=lambda each: each.start_ns) for events in callers if events]


def _events(thread: ThreadSummary, stretch: Span) -> Iterator[_Event]:
    for batch in thread.trace.batches(thread.thread, between_ns=stretch):
        columns = (batch.key.tolist(), batch.start_ns.tolist(), batch.duration_ns.tolist())
        for key, start_ns, duration_ns in zip(*columns, strict=True):
            call = thread.calls.get(key)
            if call and not call.is_runtime:
                yield _Event(start_ns, min(start_ns + duration_ns, stretch[1]), call)


def _steps(events: Sequence[_Event], stretch: Span, costs: Costs) -> Iterator[Step]:
    now_ns = stretch[0]
    owed_ns = 0.0  # the recorded transitions, which the next stretches of work contain
    inside: list[_Event] = []

    def step(time_ns: int, call: CallSummary, begins: bool) -> Step:
        nonlocal now_ns, owed_ns
        elapsed_ns = max(0, time_ns - now_ns)
        paid_ns = min(elapsed_ns, owed_ns)
        now_ns, owed_ns = now_ns + elapsed_ns, owed_ns - paid_ns
        return Step(elapsed_ns - paid_ns, call, begins)

    for event in events:
        while inside and inside[-1].end_ns <= event.start_ns:
            yield step(inside[-1].end_ns, inside.pop().call, False)
        yield step(event.start_ns, event.call, True)
        owed_ns += costs.recorded_ns(event.call.kind)
        inside.append(event)
    for event in reversed(inside):
        yield step(event.end_ns, event.call, False)


def _busy(callers: Sequence[Sequence[Step]]) -> float:
    """Between 1 and all of them: a long silence is taken for a wait, not for work."""
    times = [[step.before_ns for step in steps] for steps in callers]
    shares = (1 - sum(t for t in each if t >= IDLE_NS) / (sum(each) or 1) for each in times)
    return max(1.0, sum(shares))
