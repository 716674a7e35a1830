"""From traces to a verdict per call."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple

from sgxtune.analyzer import quality
from sgxtune.analyzer.efficiency import THRESHOLD, Costs
from sgxtune.analyzer.findings import Analysis, CallFinding, EnclaveFinding, Unit
from sgxtune.analyzer.rules import Judgement, judge
from sgxtune.analyzer.statistics import statistics
from sgxtune.analyzer.summary import CallSummary, Summary, summarise
from sgxtune.analyzer.units import Phases
from sgxtune.edl.model import Kind
from sgxtune.errors import SgxtuneError
from sgxtune.platforms import Platform
from sgxtune.profiler.manifest import Enclave, WorkerCounts
from sgxtune.profiler.trace import Trace


def analyze(
    traces: Sequence[Trace],
    platform: Platform,
    *,
    cores: int | None = None,
    unit: str | None = None,
    excluded: Mapping[tuple[str, str], str] = {},
) -> Analysis:
    """`cores` defaults to those that the recorded run could use.

    `excluded` gives the reason for each call, by enclave and name, that must stay as it is.
    """
    manifests = [trace.manifest for trace in traces]
    if len(modes := {each.mode for each in manifests if not each.why_empty}) > 1:
        message = f"these traces mix {' and '.join(sorted(modes))}"
        raise SgxtuneError(message, "Their times do not compare. Analyse each kind by itself.")
    summary = summarise(traces)
    costs, phases = Costs(summary, platform), Phases(summary.calls)
    marker = phases.named(unit) if unit and summary.calls else phases.steady
    cores = cores or min(each.cores for each in manifests)
    callers = max(1, math.floor(summary.busy_ns / (summary.active_ns or 1) + 0.5))

    calls = []
    if marker:
        judgements = {call: judge(call, marker, phases, costs) for call in summary.calls}
        for call, (rule, _) in judgements.items():
            if rule == "efficient" and (why := excluded.get((call.enclave, call.name))):
                judgements[call] = "excluded", f"efficient, but {why}"
        judgements |= _without_a_core(judgements, costs, cores, callers)
        calls = [_finding(call, marker, each, costs, summary) for call, each in judgements.items()]
        calls.sort(key=lambda each: (-each.saved_ns, -each.transition_share, each.name))

    gaps = tuple(quality.gaps(summary))
    return Analysis(
        mode=modes.pop() if modes else manifests[0].mode,
        sdk=manifests[0].sdk,
        command=manifests[0].command,
        complete=not gaps,
        lost_events=sum(each.manifest.lost_events + each.damaged_events for each in traces),
        platform=platform,
        cores=cores,
        callers=callers,
        threshold=THRESHOLD,
        unit=Unit(marker.name, marker.enclave, marker.count, not unit) if marker else None,
        active_ns=summary.active_ns,
        recorded_transition_ns=round(costs.recorded_ecall_ns),
        run_ns=round(costs.run_ns),
        transition_share=sum(each.transition_share for each in calls),
        saved_ns=sum(each.saved_ns for each in calls),
        calls=tuple(calls),
        sdk_calls=tuple(statistics(call, summary.active_ns) for call in summary.runtime_calls),
        enclaves=_enclaves(summary, calls),
        warnings=tuple(dict.fromkeys((*gaps, *quality.cautions(summary)))),
    )


def _without_a_core(
    judgements: dict[CallSummary, Judgement], costs: Costs, cores: int, callers: int
) -> dict[CallSummary, Judgement]:
    """Each enclave's ECALLs need a spinning worker, and so do its OCALLs. The best get them."""
    pools: dict[tuple[str, Kind], list[CallSummary]] = defaultdict(list)
    for call, (rule, _) in judgements.items():
        if rule == "efficient":
            pools[call.enclave, call.kind].append(call)
    ranked = sorted(
        pools.values(), key=lambda pool: -sum(costs.saving_ns(c, c.count) for c in pool)
    )
    free = max(0, cores - callers)
    reason = f"efficient, but no core is left for its worker: {cores} in all, {callers} calling"
    if free:
        reason += f", {free} for workers that save more"
    return {call: ("no-core", reason) for pool in ranked[free:] for call in pool}


def _finding(
    call: CallSummary, unit: CallSummary, judgement: Judgement, costs: Costs, summary: Summary
) -> CallFinding:
    rule, reason = judgement
    work_ns = costs.work_ns(call)
    return CallFinding(
        **vars(statistics(call, summary.active_ns)),
        per_unit=call.count / unit.count,
        transition_ns=costs.platform.transition_ns(call.kind),
        work_ns=None if work_ns is None else round(work_ns),
        efficiency=costs.efficiency(call, unit),
        transition_share=costs.share(call, call.transitions),
        verdict="switchless" if rule == "efficient" else "ordinary",
        rule=rule,
        reason=reason,
        saved_ns=round(costs.saving_ns(call, call.transitions)) if rule == "efficient" else 0,
    )


def _enclaves(summary: Summary, calls: Sequence[CallFinding]) -> tuple[EnclaveFinding, ...]:
    loads: dict[str, list[Enclave]] = defaultdict(list)
    for manifest in (trace.manifest for trace in summary.traces):
        for enclave in manifest.enclaves:
            loads[manifest.images[enclave.image].name].append(enclave)
    pools = {(call.enclave, call.kind) for call in calls if call.verdict == "switchless"}
    findings = []
    for name, enclaves in loads.items():
        created = [each for each in enclaves if each.status == 0]
        times = [
            each.create_end_ns - each.create_start_ns for each in created if each.create_end_ns
        ]
        counts = [astuple(each.counts) for each in enclaves if each.counts]
        findings.append(
            EnclaveFinding(
                name,
                created=len(created),
                failed=len(enclaves) - len(created),
                destroyed=sum(each.destroyed_ns is not None for each in enclaves),
                mean_creation_ns=sum(times) // len(times) if times else None,
                workers=next((each.workers for each in enclaves if each.workers), None),
                counts=WorkerCounts(*map(sum, zip(*counts, strict=True))) if counts else None,
                trusted_workers=int((name, "ecall") in pools),
                untrusted_workers=int((name, "ocall") in pools),
            )
        )
    return tuple(findings)
