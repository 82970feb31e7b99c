"""Pictures of a search: plots, which need matplotlib, and an HTML page, which does not."""

from statesearch.report.benchmark_plots import plot_mean_progress, plot_ranks, plot_score_and_size
from statesearch.report.graph_plot import plot_graph, plot_local_optima
from statesearch.report.page import write_report
from statesearch.report.plots import (
    plot_front,
    plot_progress,
    plot_relevance,
    plot_sizes,
    plot_stability,
)

__all__ = [
    "plot_front",
    "plot_graph",
    "plot_local_optima",
    "plot_mean_progress",
    "plot_progress",
    "plot_ranks",
    "plot_relevance",
    "plot_score_and_size",
    "plot_sizes",
    "plot_stability",
    "write_report",
]
