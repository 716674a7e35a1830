"""An analysis, for a pull request."""

import shlex

from sgxtune.analyzer.findings import Analysis
from sgxtune.profiler.experiment import LEFT_OUT
from sgxtune.reports import markdown
from sgxtune.reports.analysis_labels import conclusion, labelled_reason, time_origin
from sgxtune.text import counted, duration


def analysis_markdown(analysis: Analysis) -> str:
    origin = time_origin(analysis)
    headers = (
        "Call",
        ">Measured count",
        f">{origin.capitalize()} p50",
        ">Predicted saving",
        "Verdict",
        "Reason",
    )
    rows = [
        (
            f"{call.enclave}: {call.name}" if len(analysis.enclaves) > 1 else call.name,
            f"{call.count:,}",
            duration(call.p50_ns),
            duration(call.saved_ns or None),
            call.verdict,
            labelled_reason(analysis, call),
        )
        for call in analysis.calls
    ]
    platform = analysis.platform
    notes = [("Measured", f"{shlex.join(analysis.command)} ({analysis.mode})")]
    if padded := analysis.emulation:
        notes.append(("Emulated", f"{padded.platform}; {LEFT_OUT}"))
    cores = counted(analysis.cores, "core")
    notes.append(("Predicted", f"for {platform.name} ({platform.source}) with {cores}"))
    return markdown.document(
        "### sgxtune analyze",
        markdown.text(conclusion(analysis)),
        markdown.table(headers, rows),
        markdown.bullets([*notes, *(("Warning", each) for each in analysis.warnings)]),
    )
