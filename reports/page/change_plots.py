"""Two traces side by side."""

from markupsafe import Markup

from sgxtune.analyzer.findings import Analysis
from sgxtune.reports.analysis_labels import call_name
from sgxtune.reports.page.call_plots import rows_axes, x_axis
from sgxtune.reports.page.svg import ACCENT, MUTED, PAPER, inline
from sgxtune.text import percent

_MOST_ROWS = 12


def comparison_plot(before: Analysis, after: Analysis) -> Markup:
    """A share of the run compares even where the two runs did different amounts of work."""
    old, new = (
        {call_name(side, call): call.transition_share for call in side.calls}
        for side in (before, after)
    )
    names = sorted(old | new, key=lambda name: -max(old.get(name, 0), new.get(name, 0)))
    names = names[:_MOST_ROWS]
    olds, news = ([side.get(name, 0) for name in names] for side in (old, new))
    notes = [f"{percent(was)} → {percent(now)}" for was, now in zip(olds, news, strict=True)]
    axes = rows_axes(names, notes)
    rows = range(len(names))
    axes.barh([row - 0.19 for row in rows], olds, 0.32, fc=PAPER, ec=MUTED, label="before")
    axes.barh([row + 0.19 for row in rows], news, 0.32, fc=ACCENT, ec=ACCENT, label="after")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderaxespad=0)
    x_axis(axes, "Share of the run in transitions (predicted)", percent, log=False)
    axes.set_xlim(left=0)
    return inline(axes, "comparison", "Each call's share of the run, before and after")
