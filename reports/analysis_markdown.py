"""An analysis, for a pull request."""

import shlex

from sgxtune.analyzer.findings import Analysis
from sgxtune.reports import markdown
from sgxtune.reports.analysis_text import conclusion
from sgxtune.text import duration

_HEADERS = ("Call", ">Count", ">p50", ">Predicted saving", "Verdict", "Reason")


def analysis_markdown(analysis: Analysis) -> str:
    rows = [
        (
            f"{call.enclave}: {call.name}" if len(analysis.enclaves) > 1 else call.name,
            f"{call.count:,}",
            duration(call.p50_ns),
            duration(call.saved_ns or None),
            call.verdict,
            call.reason,
        )
        for call in analysis.calls
    ]
    measured = "Measured", f"{shlex.join(analysis.command)} ({analysis.mode})"
    return markdown.document(
        "### sgxtune analyze",
        markdown.text(conclusion(analysis)),
        markdown.table(_HEADERS, rows),
        markdown.bullets([measured, *(("Warning", each) for each in analysis.warnings)]),
    )
