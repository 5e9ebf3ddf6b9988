"""r3jax.study beside batched NumPy, batched PyTorch and plain jit(vmap), which draw whole matrices.

On a GPU, NumPy is left out, and so are the peers' histograms.

python scripts/benchmarks/bench_studies.py
"""

import math
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from timing import ON_GPU, command_seconds, matrix_rate, show, timed

import r3jax
from r3jax import r3net


class Case(NamedTuple):
    input_dim: int
    widths: tuple[int, ...]
    weights: str
    samples: int  # for r3jax on a CPU
    batches: tuple[int, ...]  # each peer takes its best
    gpu_batch: int
    fixed: bool = False
    own_parts: bool = False  # |z| in place of the splitter, and the statistic y · Δy


FIGURE_1 = Case(16, (32,), "gaussian", 5_000_000, (1024, 8192), 2**20)
CASES = {
    "Figure 1: 16 → 32": FIGURE_1,
    "The same, with abs and a statistic": FIGURE_1._replace(own_parts=True),
    "784 → 8 × 512": Case(784, (512,) * 8, "gaussian", 60_000, (2, 8), 1024),
    "Orthonormal 256 → 256, 512, 1024": Case(
        256, (256, 512, 1024), "orthonormal", 150_000, (4,), 16
    ),
    "Rademacher 256 → 256, 256": Case(256, (256, 256), "rademacher", 80_000, (8, 64), 4096),
    "Fixed 784 → 1024, 2048": Case(784, (1024, 2048), "gaussian", 16_384, (512, 2048), 2**15, True),
}
SWEEP = Case(64, (128, 128), "gaussian", 100_000, (32, 256), 8192)


def quantities(xp: Any, x: Any, others: Any, matrices: Any, own_parts: bool) -> Any:
    """The five quantities of each block, from `[..., 1, m]` and its noisy copies `[..., σ, m]`."""
    q, found = xp.concatenate([x, others], -2), []
    start = before = ((others - x) ** 2).sum(-1)
    for w in matrices:
        z = q @ w.swapaxes(-1, -2)
        q = abs(z) if own_parts else xp.concatenate([z.clip(0), (-z).clip(0)], -1)
        z1, z2 = z[..., :1, :], z[..., 1:, :]
        squares, flipped = (z2 - z1) ** 2, z1 * z2 < 0
        dz, dy = squares.sum(-1), ((q[..., 1:, :] - q[..., :1, :]) ** 2).sum(-1)
        if own_parts:  # which have no kappa
            other = (q[..., :1, :] * (q[..., 1:, :] - q[..., :1, :])).sum(-1)
        else:
            kept, crossed = (squares * ~flipped).sum(-1), ((z1**2 + z2**2) * flipped).sum(-1)
            other = xp.maximum(kept, crossed) / dz
        found += [dz / before, dy / dz, other, flipped.sum(-1) / z.shape[-1], dy / start]
        before = dy
    return xp.stack(found, -1)


def one_batch(
    xp: Any, normal: Any, coins: Any, case: Case, lead: tuple[int, ...], sigmas: Any, fixed: Any
) -> Any:
    def draw(n: int, m: int) -> Any:
        if case.weights == "rademacher":
            return (coins((*lead, n, m)) - 0.5) * (2 / math.sqrt(n))
        w = normal((*lead, n, m))
        return xp.linalg.qr(w)[0] if case.weights == "orthonormal" else w * (1 / math.sqrt(n))

    x, noise = normal((2, *lead, 1, case.input_dim))
    inputs = (case.input_dim, *(2 * n for n in case.widths))
    matrices = fixed or map(draw, case.widths, inputs)
    return quantities(xp, x, x + sigmas[:, None] * noise, matrices, case.own_parts)


@jax.jit
def moments(values: jax.Array) -> Any:
    return values.mean(0), values.var(0), values.min(0), values.max(0)


def summary(values: Any) -> Any:
    if isinstance(values, torch.Tensor) and values.is_cuda:
        return torch.stack([*torch.var_mean(values, 0), *values.aminmax(dim=0)]).cpu()
    if ON_GPU:
        return moments(values)
    columns = np.asarray(values).reshape(len(values), -1).T
    counts = [np.bincount((each * 128).astype(int).clip(0, 1023)) for each in columns]
    return columns.mean(1), columns.var(1), columns.min(1), columns.max(1), counts


class _Flat:
    """A fixed matrix that NumPy multiplies in one product, not one for each sample."""

    __array_ufunc__ = None

    def __init__(self, w: np.ndarray) -> None:
        self.w = w

    def swapaxes(self, *_: int) -> "_Flat":
        return self

    def __rmatmul__(self, q: np.ndarray) -> np.ndarray:
        return (q.reshape(-1, q.shape[-1]) @ self.w.T).reshape(*q.shape[:-1], -1)


def peers(case: Case, batch: int, sigmas: np.ndarray) -> dict[str, Callable[[], Any]]:
    """For each peer, a function that gives the raw quantities of one batch."""
    rng, key = np.random.default_rng(0), jax.random.key(0)
    fixed = list(map(np.array, r3net.init(key, *case[:2]))) if case.fixed else []

    def numpy_coins(shape: tuple[int, ...]) -> np.ndarray:
        packed = np.frombuffer(rng.bytes(math.prod(shape) // 8), np.uint8)
        return np.unpackbits(packed).reshape(shape).astype(np.float32)

    def jax_sample(fixed: Any, key: jax.Array) -> Any:
        keys = iter(jax.random.split(key, 1 + len(case.widths)))
        normal = lambda shape: jax.random.normal(next(keys), shape)  # noqa: E731
        coins = lambda shape: jax.random.bernoulli(next(keys), shape=shape)  # noqa: E731
        return one_batch(jnp, normal, coins, case, (), sigmas, fixed)

    numpy_draws = partial(rng.standard_normal, dtype=np.float32), numpy_coins
    torch_draws = torch.randn, partial(torch.randint, 0, 2, dtype=torch.float32)
    tensors = torch.tensor(sigmas), list(map(torch.tensor, fixed))
    vmapped = jax.jit(jax.vmap(jax_sample, (None, 0)))
    return {
        "NumPy": partial(one_batch, np, *numpy_draws, case, (batch,), sigmas, [*map(_Flat, fixed)]),
        "PyTorch": partial(one_batch, torch, *torch_draws, case, (batch,), *tensors),
        "jit(vmap)": partial(vmapped, jax.device_put(fixed), jax.random.split(key, batch)),
    }


def peer_rates(case: Case, sigmas: Any = (0.25,)) -> dict[str, float]:
    rates: dict[str, float] = {}
    for batch in [case.gpu_batch] if ON_GPU else case.batches:
        for name, run in peers(case, batch, np.array(sigmas, np.float32)).items():
            if ON_GPU and name == "NumPy":
                continue
            warm = timed(lambda run=run: summary(run()), 0.4).warm
            rates[name] = max(rates.get(name, 0), len(sigmas) * batch / warm)
    return rates


def study_row(name: str, case: Case) -> dict[str, Any]:
    key, samples = jax.random.key(0), case.samples * (100 if ON_GPU else 1)
    setting = {"input_dim": case.input_dim, "widths": case.widths, "weights": case.weights}
    if case.own_parts:
        setting |= {"activation": "abs", "statistics": {"dot": lambda p: p.y @ p.dy}}
    if case.fixed:
        setting = {"network": r3net.init(key, *case[:2])}
    ours = timed(partial(r3jax.study, key, sigma=0.25, samples=samples, **setting), 2)
    rate, theirs = samples / ours.warm, peer_rates(case)
    if case.fixed:
        operations = 4 * sum(w.size for w in setting["network"]) * rate
        with jax.default_matmul_precision("highest"):  # as in a study
            print(f"{name}: {operations / (peak := matrix_rate()):.0%} of {peak / 1e9:.0f} GFLOP/s")
    ratio = {"Ratio": rate / max(theirs.values()), "Compile (s)": ours.first - ours.warm}
    return {"Setting": name, "r3jax": rate, **theirs, **ratio}


def sweep_rows() -> list[dict[str, Any]]:
    line = "study --input-dim 64 --widths 128 128 --sigma-range 0.01 100 32 --samples 1e5 --out"
    with tempfile.TemporaryDirectory() as out:
        ours = command_seconds(*line.split(), out)
    rows = [{"Program": "r3jax study, with start-up, CSV and plot", "Seconds": ours, "Ratio": 1.0}]
    for how, sigmas in {"a loop over σ": [0.25], "sharing W": np.geomspace(0.01, 100, 32)}.items():
        name, rate = max(peer_rates(SWEEP, sigmas).items(), key=lambda each: each[1])
        theirs = 32 * SWEEP.samples / rate
        rows.append({"Program": f"{name}, {how}", "Seconds": theirs, "Ratio": theirs / ours})
    return rows


if __name__ == "__main__":
    torch.set_default_device("cuda" if ON_GPU else "cpu")
    show("Samples a second", [study_row(*each) for each in CASES.items()])
    show("32 σ × 10⁵ samples at 64 → 128, 128. Peers: from their warm rate.", sweep_rows())
