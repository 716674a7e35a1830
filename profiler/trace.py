"""Opens a trace, and streams its calls with their parents in bounded memory."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sgxtune.errors import SgxtuneError
from sgxtune.profiler.format import (
    ECALL,
    ECALL_ARGUMENTS,
    EVENT,
    OCALL,
    OCALL_ARGUMENTS,
    PERIOD,
    PERIODS_FILE,
    SAMPLE,
    SAMPLES_FILE,
    THREAD_FILE,
    Route,
)
from sgxtune.profiler.manifest import Manifest, read_manifest
from sgxtune.profiler.threads import ThreadFile

BATCH_EVENTS = 1 << 16
NO_PARENT = -1

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Thread:
    file: str
    number: int
    pid: int
    tid: int
    events: int  # that are there to be read


@dataclass(frozen=True)
class Batch:
    """Consecutive calls of one thread, in the order in which they began.

    `key` identifies a call of one enclave; `split_key` takes it apart. A parent is the enclosing
    call on the same thread: an OCALL served by a worker has none that can be seen.
    """

    key: Ints
    position: Ints  # in the thread's file
    parent_key: Ints  # or NO_PARENT
    route: NDArray[np.uint8]
    depth: NDArray[np.uint16]
    status: NDArray[np.uint16]
    site: NDArray[np.uint16]
    start_ns: Ints
    duration_ns: Ints  # 0 where unfinished
    finished: NDArray[np.bool_]
    parent_finished: NDArray[np.bool_]

    @property
    def is_ecall(self) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self.key >> 16 & 3 == ECALL
        return found


@dataclass(frozen=True)
class Arguments:
    """Of one thread's calls that succeeded, in the order in which they ended."""

    key: Ints
    end_ns: Ints
    bytes: Ints  # of buffers, in and out
    input: Ints  # a fingerprint; 0 where the call has more than could be seen
    output: Ints


def split_key(key: int) -> tuple[int, int, int]:
    """The enclave's number, ECALL or OCALL, and the index."""
    return key >> 18, key >> 16 & 3, key & 0xFFFF


class Trace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        if not self.manifest.finished and not self.manifest.attachment:
            self.manifest = _recovered(folder, self.manifest)
        self.threads = tuple(self._thread(*each) for each in self.manifest.threads.items())
        self.damaged_events = sum(self.manifest.threads.values())
        self.damaged_events -= sum(thread.events for thread in self.threads)

    def _thread(self, name: str, events: int) -> Thread:
        match = THREAD_FILE.fullmatch(name)
        if not match or events < 0:
            raise SgxtuneError(f"{self.folder} lists a thread file '{name}'", "Record it again.")
        present = ThreadFile(self.folder / name).count
        number, pid, tid = map(int, match.groups())
        return Thread(name, number, pid, tid, min(events, present))

    def _rows(self, name: str, row: np.dtype[np.void]) -> NDArray[np.void]:
        path = self.folder / name
        return np.fromfile(path, row) if path.is_file() else np.empty(0, row)

    def samples(self) -> NDArray[np.void]:
        """Of the manifest's counters, with `ticks` turned into the times that calls have."""
        samples, clock = self._rows(SAMPLES_FILE, SAMPLE), self.manifest.clock
        samples["ticks"] = _as_ns(samples["ticks"] - clock.origin_ticks, clock.ticks_per_ns)
        return samples

    def periods(self) -> NDArray[np.void]:
        """Of an attachment, up to the last that the manifest counts."""
        rows = self._rows(PERIODS_FILE, PERIOD)
        ends_ns = np.cumsum(np.where(rows["thread"] == 0, rows["length_ns"], 0))
        rows = rows[(ends_ns <= self.manifest.duration_ns) & (rows["events"] >= 0)]
        rows["ticks"] -= self.manifest.clock.origin_ticks
        return rows

    def arguments(self, thread: Thread, size: int = BATCH_EVENTS) -> Iterator[Arguments]:
        file, clock = ThreadFile(self.folder / thread.file), self.manifest.clock
        for first in range(
            0, thread.events if self.manifest.unsized_calls is not None else 0, size
        ):
            rows = file.read(first, min(first + size, thread.events))
            rows = rows[(rows["kind"] == ECALL_ARGUMENTS) | (rows["kind"] == OCALL_ARGUMENTS)]
            field = {name: rows[name].astype(np.int64) for name in EVENT.names or ()}
            kind = field["kind"] - ECALL_ARGUMENTS + ECALL
            yield Arguments(
                key=field["enclave"] << 18 | kind << 16 | field["index"],
                end_ns=_as_ns(field["start_ticks"] - clock.origin_ticks, clock.ticks_per_ns),
                bytes=field["depth"] << 8 | field["route"],
                input=field["end_ticks"],
                output=field["site"] << 16 | field["status"],
            )

    def batches(self, thread: Thread, size: int = BATCH_EVENTS) -> Iterator[Batch]:
        """Unknown kinds of record are passed over."""
        file, ancestors = ThreadFile(self.folder / thread.file), np.empty(0, EVENT)
        for first in range(0, thread.events, size):
            events = file.read(first, min(first + size, thread.events))
            is_call = (events["kind"] == ECALL) | (events["kind"] == OCALL)
            position = first + np.flatnonzero(is_call)
            if not is_call.all():
                events = events[is_call]
            if len(events):
                # As opaque records, which numpy copies many times faster.
                raw = f"V{EVENT.itemsize}"
                events = np.concatenate([ancestors.view(raw), events.view(raw)]).view(EVENT)
                yield self._batch(events, position)
                ancestors = events[_still_open(events["depth"])]

    def excerpt(self, thread: Thread, stretches: Sequence[tuple[int, int]], most: int) -> Batch:
        """Up to `most` calls that begin in each stretch. Parents outside it are not known."""
        file, clock = ThreadFile(self.folder / thread.file), self.manifest.clock

        def starts_ns(first: int, end: int) -> Ints:
            ticks = file.read(first, end)["start_ticks"].astype(np.int64)
            return _as_ns(ticks - clock.origin_ticks, clock.ticks_per_ns)

        edges = [edge for stretch in stretches for edge in stretch]
        if thread.events <= BATCH_EVENTS:  # one read, as there may be thousands of such threads
            places = np.searchsorted(starts_ns(0, thread.events), edges).tolist()
        else:
            every = range(thread.events)
            places = [
                bisect.bisect_left(every, edge, key=lambda at: int(starts_ns(at, at + 1)[0]))
                for edge in edges
            ]
        bounds = zip(places[::2], places[1::2], strict=True)
        parts = [file.read(first, min(end, first + most)) for first, end in bounds if first < end]
        events = np.concatenate([np.empty(0, EVENT), *parts])
        events = events[(events["kind"] == ECALL) | (events["kind"] == OCALL)]
        return self._batch(events, np.arange(len(events)))

    def covers(self, times_ns: Ints) -> NDArray[np.bool_]:
        return np.ones(len(times_ns), bool)

    def _batch(self, events: NDArray[np.void], position: Ints) -> Batch:
        """The events before those that have a `position` are there only as parents."""
        key = events["enclave"].astype(np.int64) << 18
        key |= events["kind"].astype(np.int64) << 16 | events["index"]
        start, end = (events[each].astype(np.int64) for each in ("start_ticks", "end_ticks"))
        finished = end != 0
        parent = _parents(events["depth"])
        # A call's true parent may have been lost, or begun before a fork.
        known = (parent != NO_PARENT) & (~finished[parent] | (end[parent] >= start))
        clock = self.manifest.clock
        new = slice(len(events) - len(position), None)
        elapsed = np.where(finished, np.maximum(end - start, 0), 0)
        return Batch(
            key=key[new],
            position=position,
            parent_key=np.where(known, key[parent], NO_PARENT)[new],
            route=np.where(events["route"] > max(Route), Route.UNKNOWN, events["route"]).astype(
                np.uint8
            )[new],
            depth=events["depth"][new],
            status=events["status"][new],
            site=events["site"][new],
            start_ns=_as_ns(start[new] - clock.origin_ticks, clock.ticks_per_ns),
            duration_ns=_as_ns(elapsed[new], clock.ticks_per_ns),
            finished=finished[new],
            parent_finished=(known & finished[parent])[new],
        )


def _as_ns(ticks: Ints, ticks_per_ns: float) -> Ints:
    # The limit, thirteen days, keeps sums over a damaged file from overflowing.
    return np.clip(np.rint(ticks / ticks_per_ns), 0, 2**50).astype(np.int64)


def _parents(depth: NDArray[np.uint16]) -> Ints:
    """For each event, the position of the last one before it that is one level up."""
    count = len(depth)
    parent = np.full(count, NO_PARENT)
    if depth.any():
        order = np.argsort(depth, kind="stable")
        ranks = depth[order].astype(np.int64) * count + order
        before = np.searchsorted(ranks, ranks - count) - 1
        found = (before >= 0) & (ranks[before] // count == ranks // count - 1)
        parent[order] = np.where(found, order[before], NO_PARENT)
    return parent


def _still_open(depth: NDArray[np.uint16]) -> NDArray[np.bool_]:
    """The events that later ones may be nested in: those that nothing as shallow follows."""
    shallowest_after = np.minimum.accumulate(depth[::-1])[::-1][1:]
    return np.append(depth[:-1] < shallowest_after, True)


def _recovered(folder: Path, manifest: Manifest) -> Manifest:
    """The recorder was killed, or still runs."""
    from sgxtune.profiler.describe import describe  # pyelftools is slow to import

    try:
        return describe(folder, manifest)
    except (LookupError, TypeError, ValueError) as error:
        raise SgxtuneError(f"{folder} is unfinished and damaged", "Record it again.") from error
