"""Accuracies as a Markdown table, and as the paper's figure 4."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import matplotlib
from matplotlib.figure import Figure

Rows = Mapping[str, Sequence[float]]


def table(columns: Sequence[str], rows: Rows, mean: bool = True) -> str:
    lines = [["", *columns, *["Mean"] * mean], ["---", *["--:"] * (len(columns) + mean)]]
    for name, scores in rows.items():
        lines.append(
            [name, *(f"{100 * score:.1f}" for score in [*scores, *[fmean(scores)] * mean])]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plot(batch_sizes: Sequence[int], rows: Rows, title: str, out: Path) -> None:
    figure = Figure((6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, scores in rows.items():
        style = {"color": "grey", "linestyle": "--"} if name == "Source" else {"marker": "o"}
        axes.plot(range(len(batch_sizes)), [100 * score for score in scores], label=name, **style)
    axes.set_xticks(range(len(batch_sizes)), map(str, batch_sizes))
    axes.set(xlabel="Batch size", ylabel="Accuracy, %")
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}):
        figure.savefig(out, format="svg", metadata={"Date": None})
