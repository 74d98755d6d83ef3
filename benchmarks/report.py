"""A row's results as a Markdown table."""

from statistics import median

from benchmarks.measure import FIGURES, Figures


def table(title: str, runs: dict[str, list[Figures]]) -> str:
    """Medians, with each contender's ratio to ours in brackets: above 1, ours is better."""
    medians = {
        name: {figure: median(run[figure] for run in done) for figure in done[0]}
        for name, done in runs.items()
        if done
    }

    def cell(name: str, figure: str) -> str:
        value, ours = medians[name].get(figure), medians.get("ours", {}).get(figure)
        if value is None:
            return ""
        return _number(value) + (f" ({value / ours:.2f}x)" if ours and name != "ours" else "")

    lines = [[title, *medians], ["---"] * (len(medians) + 1)]
    lines += [
        [figure, *(cell(name, figure) for name in medians)]
        for figure in FIGURES
        if any(figure in each for each in medians.values())
    ]
    lines += [
        ["seconds, each run", *(", ".join(_number(run["seconds"]) for run in runs[name]) for name in medians)]
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths, strict=True)) + " |" for line in lines)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
