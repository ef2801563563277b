"""The report's charts, as SVG. They hold no text of the user's; the page around them does."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.manifold import TSNE

from gap_edge.runtime.folder.predictions import Predictions

BEFORE, AFTER, REPLICATOR = "#8a94a2", "#3584e4", "#f0a030"
INK = "#757f8d"
"""Legible on the light page and on the dark one."""
PERPLEXITY = 30


def confidence(predictions: Predictions) -> bytes:
    figure, axes = _chart(4.2, 2.5)
    values = [predictions.before.confidence, predictions.after.confidence]
    axes.hist(values, bins=20, range=(0, 1), color=[BEFORE, AFTER], label=["Shipped", "New"])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("Confidence", color=INK)
    axes.set_ylabel("Photos", color=INK)
    axes.legend(frameon=False, labelcolor=INK, loc="upper left")
    return _svg(figure)


def curve(values: Sequence[float]) -> bytes:
    figure, axes = _chart(4.2, 2.3)
    axes.plot(range(1, len(values) + 1), values, color=AFTER, marker=".")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("Epoch", color=INK)
    return _svg(figure)


def posterior_maps(predictions: Predictions) -> tuple[bytes, bytes]:
    """The paper's figure 3, before and after. One t-SNE serves both, so that they compare."""
    groups = (predictions.replicas, predictions.before.posteriors, predictions.after.posteriors)
    posteriors = np.concatenate(groups)
    perplexity = min(PERPLEXITY, len(posteriors) / 4)
    # A start from principal components fails if every posterior is the same.
    embedding = TSNE(perplexity=perplexity, max_iter=400, init="random", random_state=0)
    points = embedding.fit_transform(posteriors)
    replicas, before, after = np.split(points, np.cumsum([len(group) for group in groups[:2]]))

    def scatter(photos: np.ndarray, colour: str) -> bytes:
        figure, axes = _chart(4.2, 4.2)
        axes.update_datalim(points)
        axes.plot(*replicas.T, "o", ms=5, mew=0, color=REPLICATOR, label="Replicator")
        axes.plot(*photos.T, "o", ms=3, mew=0, color=colour, label="Your photos")
        axes.set_axis_off()
        figure.legend(
            frameon=False, labelcolor=INK, loc="outside lower center", ncols=2, markerscale=1.6
        )
        return _svg(figure)

    return scatter(before, BEFORE), scatter(after, AFTER)


def _chart(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["bottom", "left"]].set_color(INK)
    axes.tick_params(colors=INK)
    return figure, axes


def _svg(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="svg", transparent=True, metadata={"Date": None})
    return content.getvalue()
