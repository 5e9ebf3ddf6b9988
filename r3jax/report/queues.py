"""A simulated network of queues beside its exact steady state."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from r3jax.report.figures import COLOURS, new_figure

if TYPE_CHECKING:
    from r3jax.queues import Simulation, SteadyState, Trajectory


def queue_rows(exact: "SteadyState", simulated: "Simulation") -> list[dict[str, Any]]:
    """A row for each neuron."""
    columns = (exact.q, *simulated.q, exact.mean_length, *simulated.mean_length)
    return [
        {
            "Neuron": neuron,
            "Exact q": f"{q:.4f}",
            "Simulated q": f"{busy:.4f} ± {busy_error:.4f}",
            "Exact length": f"{length:.3f}",
            "Simulated length": f"{mean:.3f} ± {mean_error:.3f}",
        }
        for neuron, (q, busy, busy_error, length, mean, mean_error) in enumerate(
            zip(*map(np.asarray, columns), strict=True)
        )
    ]


def plot_queue(
    path: "Trajectory", simulated: "Simulation", exact: "SteadyState", neuron: int
) -> Figure:
    """A neuron's queue over time, and the law of its length against the geometric one.

    `path` holds all neurons, or this one alone.
    """
    figure, (over_time, law) = new_figure(1, 2, (9.5, 3.2), width_ratios=(2, 1))
    lengths = path.lengths[:, neuron if path.lengths.shape[1] > 1 else 0]
    over_time.fill_between(path.times, lengths, step="post", linewidth=0.6, color=COLOURS[0])
    over_time.set(xlabel="time", ylabel="customers", title=f"The queue of neuron {neuron}")
    over_time.set_ylim(bottom=0)
    mean, stderr = (each[neuron] for each in simulated.length_probabilities)
    law.bar(range(len(mean)), mean, yerr=2 * stderr, label="simulated ± 2 standard errors")
    geometric = exact.length_probabilities(len(mean))[neuron]
    law.plot(geometric, "o", color=COLOURS[1], markersize=4, label="(1 − q) qᵏ")
    law.set(xlabel="length k", ylabel="share of time", title=f"q = {exact.q[neuron]:.4f}")
    law.legend(frameon=False, fontsize="small")
    for axis in (over_time.yaxis, law.xaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return figure
