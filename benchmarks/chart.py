"""A bar for each row of a benchmark report."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure


def save(report: dict[str, Any], path: Path) -> None:
    rows = sorted(report["rows"], key=lambda row: row["ratio"])
    ratios = [row["ratio"] for row in rows]
    figure = Figure(figsize=(8, 1.4 + 0.26 * len(rows)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a6f97" if ratio >= 1 else "#c8553d" for ratio in ratios]
    bars = axes.barh([row["name"] for row in rows], [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(*ratios, 1) / 1.4, max(*ratios, 1) * 1.4)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("PyTorch eager's time over ours")
    axes.set_title(f"Measured on {report['measured_on']}", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ascend-kernels"}):
        figure.savefig(path, metadata={"Date": None})
