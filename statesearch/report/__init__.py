"""Pictures of a search: plots, which need matplotlib, and an HTML page, which does not."""

from statesearch.report.page import write_report
from statesearch.report.plots import plot_graph, plot_progress, plot_sizes, plot_stability

__all__ = ["plot_graph", "plot_progress", "plot_sizes", "plot_stability", "write_report"]
