"""The findings as lines for a terminal."""

from swarmfs.files.messages import counted, quoted
from swarmfs.report.findings import Findings
from swarmfs.report.wording import figure, score_name

_MOST_LISTED = 50


def selection_lines(findings: Findings) -> list[str]:
    names, selector = [column.name for column in findings.columns], findings.selector
    order = ", best first" if findings.ranked_by and len(names) > 1 else ""
    lines = ["", f"Selected {len(names):,} of {counted(len(selector.support_), 'column')}{order}:"]
    lines += [f"  {name}" for name in names[:_MOST_LISTED]]
    if len(names) > _MOST_LISTED:
        lines.append(f"  and {len(names) - _MOST_LISTED:,} more, which --out and --json list")
    if selector.stopped_ == "interrupted":
        lines.append("INCOMPLETE: the search was interrupted, and these are the best columns found so far.")
    return [
        *lines,
        "",
        f"Search score: {figure(selector.search_score_)} "
        "(optimistic: measured on the rows that chose the columns)",
        f"Scored {counted(selector.n_evaluations_, 'subset')} on the {selector.backend_} back end.",
    ]


def held_out_lines(findings: Findings) -> list[str]:
    if (report := findings.report) is None:
        return ["", f"No held-out score. {findings.why_no_held_out}"]
    spread = f" (s.d. {figure(report.std)} over {len(report.scores)} folds)" if len(report.scores) > 1 else ""
    rows = [
        ("Selected columns", figure(report.score) + spread),
        ("All columns", figure(report.baseline_score)),
    ]
    if rates := findings.rates:
        negative, positive = quoted(rates.negative), quoted(rates.positive)
        rows.append(("Sensitivity", f"{figure(rates.sensitivity)} (share of {positive} recognised)"))
        rows.append(("Specificity", f"{figure(rates.specificity)} (share of {negative} recognised)"))
    if findings.has_frequencies:
        rows.append(
            ("Stability", f"{figure(report.stability)} (1: the same columns in every fold; 0: chance)")
        )
    name = score_name(report.scoring).replace("²", "2")
    return [
        "",
        f"Held-out {name}, on rows that the selection never saw (the figure to report):",
        *(f"  {label:<18}{text}" for label, text in rows),
        report.verdict,
    ]
