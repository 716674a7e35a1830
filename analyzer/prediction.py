"""Chooses the calls, the workers and the retry limits together, by replaying each choice."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from sgxtune.analyzer.efficiency import Costs
from sgxtune.analyzer.replay import Choice, PoolName, Replayed, pool_of, replay
from sgxtune.analyzer.sample import sample
from sgxtune.analyzer.summary import CallSummary, Summary

# Of the run: a worker, or a setting other than the default, must save this much more.
LEAST_GAIN = 0.02
_SHORTER_PATIENCE = (2_000, 200)
_LONGER_WAKEFULNESS = 200_000


@dataclass(frozen=True)
class Effect:
    """What making one call switchless does, beside the others of its choice."""

    saved_ns: float  # negative for a loss
    cpu_ns: float  # its share of the workers' spinning
    served_share: float
    break_even_ns: float | None  # the transition cost above which it gains


class Predictor:
    def __init__(self, summary: Summary, costs: Costs, cores: int) -> None:
        self._windows = sample(summary, costs)
        self._costs, self._cores = costs, cores
        self._replays: dict[object, Replayed] = {}
        self._ordinary_ns = self._replay(Choice()).wall_ns

    def _replay(self, choice: Choice) -> Replayed:
        key = (
            choice.calls,
            frozenset(choice.workers.items()),
            choice.retries_before_fallback,
            choice.retries_before_sleep,
        )
        if key not in self._replays:
            self._replays[key] = replay(self._windows, choice, self._costs.platform, self._cores)
        return self._replays[key]

    def saved_ns(self, choice: Choice) -> float:
        """Wall time, against ordinary calls."""
        return min(self._ordinary_ns - self._replay(choice).wall_ns, self._costs.wall_ns)

    def best(self, candidates: Collection[CallSummary], free_cores: int) -> Choice:
        """Adds the worker that saves most, until none saves enough or no core is left."""
        best = Choice()
        for _ in range(free_cores):
            pools = sorted({pool_of(call) for call in candidates})
            trials = (self._tuned(self.with_worker(best, pool, candidates)) for pool in pools)
            better = self._better(best, trials)
            if better is best:
                break
            best = better
        return best

    def _better(self, current: Choice, trials: Iterable[Choice]) -> Choice:
        best = max(trials, key=self.saved_ns, default=current)
        margin_ns = LEAST_GAIN * self._costs.wall_ns
        return best if self.saved_ns(best) > self.saved_ns(current) + margin_ns else current

    @staticmethod
    def with_worker(choice: Choice, pool: PoolName, calls: Collection[CallSummary]) -> Choice:
        return replace(
            choice,
            calls=choice.calls | {call for call in calls if pool_of(call) == pool},
            workers={**choice.workers, pool: choice.workers.get(pool, 0) + 1},
        )

    def _tuned(self, choice: Choice) -> Choice:
        """With better retry limits, and without the calls that lose."""
        result = self._replay(choice)
        ideal_ns = sum(self._costs.saving_ns(call, n) for call, n in result.offered.items())
        if sum(result.saved_ns.values()) < 0.95 * ideal_ns:  # else no caller waits to speak of
            wakeful = replace(choice, retries_before_sleep=_LONGER_WAKEFULNESS)
            choice = self._better(choice, [wakeful])
            hasty = [replace(choice, retries_before_fallback=each) for each in _SHORTER_PATIENCE]
            choice = self._better(choice, hasty)
        losing = {call for call, time_ns in self._replay(choice).saved_ns.items() if time_ns <= 0}
        calls = choice.calls - losing
        pools = {pool_of(call) for call in calls}
        workers = {pool: count for pool, count in choice.workers.items() if pool in pools}
        return replace(choice, calls=calls, workers=workers)

    def effects(self, choice: Choice, base: Choice) -> dict[CallSummary, Effect]:
        """For each call that `choice` adds to `base`. Together they save what the choice adds."""
        result, platform = self._replay(choice), self._costs.platform
        added = choice.calls - base.calls

        def per_call(totals: dict[CallSummary, float], call: CallSummary) -> float:
            # A call that the sample missed is taken to fare like the others of its pool.
            like = (
                [call]
                if result.offered.get(call)
                else [each for each in result.offered if pool_of(each) == pool_of(call)]
            )
            return sum(totals[each] for each in like) / (sum(result.offered[e] for e in like) or 1)

        direct_ns = {call: call.count * per_call(result.saved_ns, call) for call in added}
        # The difference is time that threads share, and time lost to competing for cores.
        gap_ns = self.saved_ns(choice) - self.saved_ns(base) - sum(direct_ns.values())
        size_ns = sum(map(abs, direct_ns.values())) or 1
        effects = {}
        for call in added:
            saved_ns = direct_ns[call] + gap_ns * abs(direct_ns[call]) / size_ns
            served = per_call(result.served, call)
            pool = [each for each in choice.calls if pool_of(each) == pool_of(call)]
            cpu_ns = result.worker_ns[pool_of(call)] * call.count / sum(e.count for e in pool)
            # Each call that a worker takes saves one transition, so the gain is linear in its cost.
            margin_ns = per_call(result.saved_ns, call) / served if served else None
            cost_ns = platform.transition_ns(call.kind)
            effects[call] = Effect(
                saved_ns, cpu_ns, served, None if margin_ns is None else cost_ns - margin_ns
            )
        return effects
