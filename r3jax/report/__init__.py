"""Results in; figures and tables out. Nothing here computes a result."""

from r3jax.report.accuracy import plot_curves, plot_table, table_latex, table_markdown, table_rows
from r3jax.report.figure1 import plot_figure1
from r3jax.report.figures import figure_writer as figure_writer
from r3jax.report.figures import save_figure
from r3jax.report.histograms import plot_histogram
from r3jax.report.queues import plot_queue, queue_rows
from r3jax.report.robustness import plot_robustness
from r3jax.report.sweeps import plot_sweep
from r3jax.report.text import markdown

__all__ = [
    "markdown",
    "plot_curves",
    "plot_figure1",
    "plot_histogram",
    "plot_queue",
    "plot_robustness",
    "plot_sweep",
    "plot_table",
    "queue_rows",
    "save_figure",
    "table_latex",
    "table_markdown",
    "table_rows",
]
