"""`r3jax queue`."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tyro.conf import Positional

from r3jax import queues, storage
from r3jax.cli.imports import importing_meanwhile
from r3jax.cli.parsing import Count, FileOptions, Maybe, Seed, key_of
from r3jax.errors import InputError, whole_number

_EXAMPLE = queues.Network(w_plus=0, w_minus=[[0, 1], [1, 0]], rate=1, arrivals_plus=1)
_MOST_ROWS = 20
_MOST_EXAMPLES = 1000
_FIRINGS_SHOWN = 100


@dataclass(frozen=True)
class Options:
    """Simulate a network of queues, and compare it with its exact steady state.

    With no arguments, the network is two neurons that inhibit each other.

    Example: r3jax queue network.json --out queue
    """

    network: Positional[Maybe[Path]] = None
    """A JSON file with w_plus, w_minus, rate, arrivals_plus and arrivals_minus, where w[i][j]
    leads from j to i. Or the --out folder of r3jax train, to simulate one of its RNLs."""
    out: Path = Path("queue")
    """The folder for queue.png and queue.json."""
    neuron: int = -1
    """The queue to plot, counted from 0. By default, the last."""
    replicas: Count = 256
    """Independent copies of the network, whose spread gives the standard errors."""
    duration: Maybe[float] = None
    """The time measured in each replica. By default, at least the default burn-in."""
    burn_in: Maybe[float] = None
    """The time discarded first. By default, until the network forgets its empty start."""
    data: Maybe[str] = None
    """For a trained model: its data, as in r3jax train."""
    file: FileOptions = field(default_factory=FileOptions)
    layer: int = -1
    """For a trained model: which of its RNLs, counted from 0. By default, the last."""
    example: int = 0
    """For a trained model: which test example."""
    seed: Seed = 0


def run(options: Options) -> None:
    key, (network, first) = key_of(options.seed), _network(options)
    exact = queues.steady_state(network)
    if exact.q.ndim > 1 or not exact.converged:
        raise InputError("this is not one network with one steady state: give every loop an exit")
    settings = {name: getattr(options, name) for name in ("replicas", "duration", "burn_in")}
    rates = storage.fingerprint(*(np.asarray(each, np.float32) for each in network))
    identity = settings | {"seed": options.seed, "network": rates}
    neuron = whole_number("neuron", options.neuron, -len(exact.q), len(exact.q) - 1) % len(exact.q)
    with storage.claim(options.out, "queue", identity) as folder:
        with importing_meanwhile("r3jax.report"):
            simulated = queues.simulate(key, network, **settings)
        from r3jax import report

        rows = report.queue_rows(exact, simulated)[first:]
        print(report.markdown(rows[-_MOST_ROWS:]))
        _print_verdict(exact, simulated, first)
        firing_rate = float(exact.throughput[neuron])
        shown = min(simulated.duration, _FIRINGS_SHOWN / firing_rate if firing_rate else np.inf)
        path = queues.trajectory(key, network, shown, [neuron])
        figure = report.plot_queue(path, simulated, exact, neuron)
        folder.write("queue.png", report.figure_writer(figure))
        used = {name: getattr(simulated, name) for name in ("events", "duration", "burn_in")}
        folder.write_record(exact_q=exact.q, simulated_q=simulated.q._asdict(), **used)
    print(f"Wrote {options.out / 'queue.png'}, with the numbers beside it.")


def _print_verdict(exact: queues.SteadyState, simulated: queues.Simulation, first: int) -> None:
    errors = simulated.q.errors_from(exact.q)[first:]
    print(
        f"\n{simulated.events:,} events. Over {len(errors):,} neurons, the simulated q is at most "
        f"{np.abs(errors).max():.1f} standard errors from the exact one."
    )
    if not exact.stable:
        print(f"{exact.saturated.sum()} of the queues are saturated, and grow without end.")


def _network(options: Options) -> tuple[queues.Network, int]:
    """The network, and the number of its neurons that only stand for inputs."""
    if options.network is None:
        return _EXAMPLE, 0
    if not options.network.is_dir():
        return queues.read_network(options.network), 0
    from r3jax import training

    if options.data is None:
        raise InputError("a trained model needs examples: add --data")
    trained = training.load(options.network)
    x = trained.test_set(options.data, **options.file.reading())[0]
    example = whole_number("example", options.example, 0, len(x) - 1)
    x = np.roll(x, -example, 0)[:_MOST_EXAMPLES]
    if not (layers := trained.rnl_layers(x)):
        raise InputError(f"{options.network} has no RNL: choose another run")
    for number, (params, inputs) in enumerate(layers):
        share = queues.saturated_share(params, inputs)
        print(f"RNL {number}: {share:.1%} of activations reach 1, on {len(x):,} examples.")
    params, inputs = layers[whole_number("layer", options.layer, -len(layers), len(layers) - 1)]
    (params,), factor = queues.rescale([params], inputs[0])
    print(f"Simulating example {example} at balanced rates, with W⁺ divided by {factor:.3g}.\n")
    return queues.Network.from_rnl(*queues.balance(params, inputs[0])), inputs.shape[-1]
