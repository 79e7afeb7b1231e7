"""A bar for each row of a benchmark report, with a panel for each size."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_TITLES = {"l2": "Inside L2", "llc": "Inside the last-level cache", "memory": "Beyond it"}


def save(report: dict[str, Any], path: Path) -> None:
    groups = list(dict.fromkeys(row["group"] for row in report["rows"]))
    names = list(dict.fromkeys(row["name"] for row in report["rows"]))
    every_ratio = [row["ratio"] for row in report["rows"]]
    figure = Figure(figsize=(4 + 2.2 * len(groups), 1.8 + 0.26 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(groups), sharex=True, sharey=True, squeeze=False)[0]
    for axes, group in zip(panels, groups, strict=True):
        ratios = {names.index(row["name"]): row["ratio"] for row in report["rows"] if row["group"] == group}
        colours = ["#2a6f97" if ratio >= 1 else "#c8553d" for ratio in ratios.values()]
        bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colours)
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios.values()], padding=3, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8)
        title = _TITLES.get(group, group)
        if group in report["working_sets"]:
            title += f": {report['working_sets'][group] / 2**20:.3g} MiB"
        axes.set_title(f"{title}\ngeometric mean {report['geometric_means'][group]:.2f}", fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
    first = panels[0]
    first.set_yticks(range(len(names)), names)
    first.set_ylim(len(names) - 0.4, -0.6)
    first.set_xscale("log", base=2)
    first.set_xlim(min(*every_ratio, 1) / 2, max(*every_ratio, 1) * 2)
    first.xaxis.set_major_formatter("{x:g}")
    figure.supxlabel("PyTorch eager's time over ours", fontsize=10)
    figure.suptitle(f"Measured on {report['measured_on']}", fontsize=9)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ascend-kernels"}):
        figure.savefig(path, metadata={"Date": None})
