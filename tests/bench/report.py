"""Turns the benchmarks' JSON into the manual's tables and chart."""

from html import escape
from statistics import median
from typing import Any, Mapping

Runs = Mapping[str, Any]
BEGIN, END = "<!-- figures: begin -->", "<!-- figures: end -->"
# The chart's measures, in pixels.
PANEL, LABEL, BAR, ROW, HEADING, MARGIN = 450, 175, 205, 20, 44, 16


def results(runs: Runs, kind: str) -> list[Any]:
    return [result for run in runs.values() for result in run["results"] if kind in result]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def tables(runs: Runs) -> str:
    where = sorted({f"{run['date']}, on {run['machine']}" for run in runs.values()})
    lines = [f"Measured on {'; '.join(where)}.", "",
             "![WireGraph beside its peers](benchmarks.svg)", "",
             "| Target | Measured | Wanted | |", "|---|--:|---|---|"]
    lines += [f"| {result['target']} | {figure(result['value'])} | {result['wanted']} | "
              f"{'met' if result['met'] else '**missed**'} |" for result in results(runs, "target")]
    lines += ["", "| Case | Of | Median | Range |", "|---|---|--:|--:|"]
    for result in results(runs, "case"):
        case = f"{result['case']} ({result['unit']})"
        for name, values in result["samples"].items():
            spread = f"{figure(min(values))} to {figure(max(values))}" if values[1:] else "one run"
            lines.append(f"| {case} | {name} | {figure(median(values))} | {spread} |")
            case = ""
    absent = [f"- Skipped: {result['skipped']}; {result['why']}."
              for result in results(runs, "skipped")]
    absent += [f"- Failed: {result['failed']}." for result in results(runs, "failed")]
    return "\n".join(lines + ([""] + list(dict.fromkeys(absent)) if absent else []))


def with_figures(page: str, runs: Runs) -> str:
    """The page, with new tables between its two markers."""
    return f"{page[:page.index(BEGIN)]}{BEGIN}\n{tables(runs)}\n{page[page.index(END):]}"


def panel(result: Any) -> str:
    """Bars from zero to each median, with a line across the range."""
    better = "more" if result["unit"].endswith("/s") else "less"
    parts = [f'<text y="14" font-size="13" font-weight="bold">{escape(result["case"])}</text>',
             f'<text y="31" fill="#57606a">{escape(result["unit"])}; {better} is better</text>']
    scale = BAR / (max(max(values) for values in result["samples"].values()) or 1)
    for row, (name, values) in enumerate(result["samples"].items()):
        y, low, high = HEADING + row * ROW, min(values) * scale, max(values) * scale
        colour = "#0969da" if name.startswith("WireGraph") else "#afb8c1"
        parts += [
            f'<text x="{LABEL - 8}" y="{y + 11}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABEL}" y="{y}" width="{median(values) * scale:.1f}" height="14" '
            f'fill="{colour}"/>',
            f'<path d="M{LABEL + low:.1f} {y + 7}H{LABEL + high:.1f}" stroke="#1f2328"/>',
            f'<text x="{LABEL + high + 6:.1f}" y="{y + 11}">{figure(median(values))}</text>']
    return "\n".join(parts)


def chart(runs: Runs) -> str:
    """The headline cases, two abreast."""
    shown = [result for result in results(runs, "case") if result["headline"] and result["samples"]]
    groups, y = [], MARGIN
    for first in range(0, len(shown), 2):
        pair = shown[first:first + 2]
        groups += [f'<g transform="translate({MARGIN + column * PANEL} {y})">\n{panel(result)}</g>'
                   for column, result in enumerate(pair)]
        y += HEADING + ROW * max(len(result["samples"]) for result in pair) + MARGIN
    width = 2 * PANEL + MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" '
        f'viewBox="0 0 {width} {y}" font-family="sans-serif" font-size="12" fill="#1f2328">',
        "<title>WireGraph beside its peers: medians, and the range of the rounds</title>",
        f'<rect width="{width}" height="{y}" fill="#fff"/>', *groups, "</svg>\n"])
