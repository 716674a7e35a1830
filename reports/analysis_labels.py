"""The words that every report of an analysis shares, with each figure's origin."""

from sgxtune.analyzer.findings import Analysis, CallFinding
from sgxtune.analyzer.rules import LEAST_CALLS
from sgxtune.text import counted, duration, percent

_PREDICTED_RULES = ("rare", "inefficient", "no-core", "no-gain", "efficient")


def time_origin(analysis: Analysis) -> str:
    """Of the times in the trace. Counts are measured either way."""
    return "emulated" if analysis.emulation else "measured"


def reason_origin(analysis: Analysis, call: CallFinding) -> str | None:
    """None for a reason that has no figure."""
    if call.rule == "blocking":
        return time_origin(analysis)
    if call.rule == "rare" and call.count - call.unfinished < LEAST_CALLS:
        return "measured"
    return "predicted" if call.rule in _PREDICTED_RULES else None


def labelled_reason(analysis: Analysis, call: CallFinding) -> str:
    origin = reason_origin(analysis, call)
    return f"{call.reason} ({origin})" if origin else call.reason


def conclusion(analysis: Analysis) -> str:
    if not analysis.calls:
        return "No calls to judge."
    sentences = [
        f"On {analysis.platform.name}, transitions take a predicted "
        f"{percent(analysis.transition_share)} of {duration(analysis.run_ns)}."
    ]
    chosen = [call for call in analysis.calls if call.verdict == "switchless"]
    served = [call for call in analysis.calls if call.routes["worker"] or call.routes["fallback"]]
    new = [call for call in chosen if call not in served]
    undone = [call for call in served if call not in chosen]
    if new:
        cpu_ns = sum(call.replay.cpu_ns for call in new if call.replay)
        sentences.append(
            f"Making {counted(len(new), 'call')} switchless saves a predicted "
            f"{duration(sum(call.saved_ns for call in new))}, for {duration(cpu_ns)} of worker CPU."
        )
    if kept := len(chosen) - len(new):
        sentences.append(f"Keep {counted(kept, 'call')} switchless.")
    if undone:
        sentences.append(f"Make {counted(len(undone), 'switchless call')} ordinary.")
    if not chosen and not undone:
        sentences.append("Change nothing: no call would gain from being switchless.")
    return " ".join(sentences)
