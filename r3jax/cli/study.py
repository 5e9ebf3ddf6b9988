"""`r3jax study`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from r3jax import devices, r3net, storage
from r3jax.cli.imports import importing_meanwhile
from r3jax.cli.parsing import Count, DataGroup, DataOptions, Maybe, Seed, Several, key_of
from r3jax.errors import InputError, one_of, whole_number
from r3jax.studies import Pairs, Sparse, Sweep, sweep

_SAME_CLASS = {"same_class": True, "different_classes": False, "any": None}


@dataclass(frozen=True)
class Options:
    """Measure how R3Nets change the distance between an input and a noisy copy of it.

    Where an option has several values, every combination is run.

    Example: r3jax study --input-dim 64 --widths 128 128 --sigma-range 0.01 100 32 --out sweep
    """

    out: Maybe[Path] = None
    """A folder for sweep.csv, sweep.json and sweep.png. The same command resumes there."""
    input_dim: Maybe[tuple[int, ...]] = None
    """The number of inputs. By default 16, or the size of an example of --data."""
    widths: Maybe[tuple[int, ...]] = None
    """The number of units in each block of one network. By default, one block of 32."""
    width: Maybe[tuple[int, ...]] = None
    """Widths to compare, in place of --widths. Orthonormal families double at each block."""
    depth: Maybe[tuple[int, ...]] = None
    """Depths to compare, with --width."""
    weights: tuple[str, ...] = ("gaussian",)
    """gaussian, rademacher, bernoulli, orthonormal, dct, haar_wavelet or hadamard; the last three
    also with random signs, as in signed_dct."""
    p: float = r3net.Bernoulli().p
    """The share of ones among Bernoulli weights, before they are centred."""
    activation: tuple[str, ...] = ("split",)
    """split, relu, scaled_relu, leaky_relu, abs or maxmin."""
    slope: float = r3net.LeakyRelu().slope
    """The slope of leaky_relu below 0."""
    fixed: bool = False
    """Draw one network, in place of a new one for each sample."""
    sigma: Maybe[tuple[float, ...]] = None
    """Sizes of the noise. By default 0.25."""
    sigma_range: Maybe[tuple[float, float, int]] = None
    """In place of --sigma: the first, the last and their number, on a log scale."""
    noise: tuple[str, ...] = ("gaussian",)
    """gaussian; or fixed_norm or worst_case, whose norm is sigma."""
    pairs: Several[str] = ()
    """In place of noise, take two examples of --data: same_class, different_classes or any."""
    sparse_noise: Maybe[int] = None
    """Gaussian noise in this many coordinates only."""
    sparse_inputs: Maybe[int] = None
    """Inputs with this many non-zeros."""
    basis: Maybe[str] = None
    """dct, haar_wavelet or hadamard: the basis in which those two are sparse."""
    source: DataGroup = field(default_factory=DataOptions)
    """With --data, inputs are a data set's training examples, scaled to [0, 1]."""
    samples: Count = 100_000
    """Samples at each point; with --stderr, the most."""
    stderr: Maybe[float] = None
    """Stop a point once --quantity has this standard error."""
    quantity: str = "gain"
    """gain, log_gain, distortion, contraction, kappa, flips or expanded."""
    min_samples: Count = 10_000
    """With --stderr, no point stops earlier."""
    chunk_size: Maybe[int] = None
    """Samples computed at once. By default it is sized from the network."""
    seed: Seed = 0


def run(options: Options) -> None:
    with importing_meanwhile("scipy.special", "r3jax.report"):
        result = _sweep(options)
    from r3jax import report

    print(report.markdown(_last_layers(result)))
    if options.out and devices.is_main_host():
        with storage.claim(options.out, "sweep", None, all_hosts=False) as folder:
            folder.write("sweep.png", report.figure_writer(report.plot_sweep(result)))
        print(f"\nWrote {options.out / 'sweep.csv'}, which has every layer, and sweep.png.")


def _sweep(options: Options) -> Sweep:
    passed_on = (
        "out",
        "width",
        "depth",
        "fixed",
        "samples",
        "stderr",
        "quantity",
        "min_samples",
        "chunk_size",
    )
    return sweep(
        key_of(options.seed),
        sigma=_sigmas(options),
        widths=options.widths or (None if options.width else (32,)),
        weights=[
            r3net.Bernoulli(options.p) if name == "bernoulli" else name for name in options.weights
        ],
        activation=[
            r3net.LeakyRelu(options.slope) if name == "leaky_relu" else name
            for name in options.activation
        ],
        **_pairs(options),
        **{name: getattr(options, name) for name in passed_on},
    )


def _sigmas(options: Options) -> Any:
    if options.sigma_range is None:
        return options.sigma or (None if options.pairs else 0.25)
    first, last, count = options.sigma_range
    if options.sigma or not (first > 0 and last > 0):
        raise InputError("give --sigma, or --sigma-range with two positive ends")
    return np.geomspace(first, last, whole_number("the number of sigmas", count, maximum=10**5))


def _pairs(options: Options) -> dict[str, Any]:
    sparse = {"inputs": options.sparse_inputs, "noise": options.sparse_noise}
    chosen = {
        name: Sparse(count, options.basis) for name, count in sparse.items() if count is not None
    }
    if options.basis and not chosen:
        raise InputError("--basis needs --sparse-inputs or --sparse-noise")
    if ("noise" in chosen and options.noise != ("gaussian",)) or (
        "inputs" in chosen and options.source.data
    ):
        raise InputError(
            "--sparse-noise replaces --noise, and --sparse-inputs --data: give one of each"
        )
    pairs = {"input_dim": options.input_dim, "noise": options.noise} | chosen
    if options.source.data is None:
        if options.pairs:
            raise InputError("--pairs takes two examples of a data set: give --data")
        return pairs | {"input_dim": options.input_dim or 16}
    data = options.source.load(options.source.data)
    x = data.scaling.apply(data.train.x)
    if not options.pairs:
        return pairs | {"inputs": x}
    kinds = [_SAME_CLASS[one_of("pairs", name, _SAME_CLASS)] for name in options.pairs]
    return pairs | {"pairs": [Pairs(x, data.train.y, same_class=each) for each in kinds]}


def _last_layers(result: Sweep) -> list[dict[str, Any]]:
    rows = [row for row in result.rows if row["layer"] == row["depth"]]
    quantities = dict.fromkeys((row["quantity"] for row in rows), "")
    varying = [name for name in ("input_dim", "noise") if len({row[name] for row in rows}) > 1]
    points: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in rows:
        names = {name: row[name] for name in ("weights", "activation", "width", "depth", *varying)}
        if row["sigma"] is not None:
            names["sigma"] = f"{row['sigma']:.4g}"
        names["samples"] = f"{row['samples']:,}"
        cells = points.setdefault((*names.values(), row["sigma"]), names | quantities)
        cells[row["quantity"]] = _mean(row)
    return list(points.values())


def _mean(row: dict[str, Any]) -> str:
    if row.get("failures"):
        return f"{row['failures']:,} failed"
    if row.get("resolved") is False:
        return f"{row['mean']:.2g} (unresolved)"
    return f"{row['mean']:.5g}" + (f" ± {row['stderr']:.1g}" if row["quantity"] == "gain" else "")
