"""`r3jax check`."""

from dataclasses import dataclass

import jax

import r3jax
from r3jax import checkup, report
from r3jax.cli.parsing import Seed, key_of
from r3jax.errors import real_number


@dataclass(frozen=True)
class Options:
    """Check r3jax on this machine's devices, in about two minutes and with no download.

    Results are compared with float64 references, and speed with plain jit(vmap) and a plain Flax
    loop. The exit status is 1 if a result is wrong.

    Example: r3jax check
    """

    seconds: float = 2.0
    """About how long each timing takes. With 0, nothing is timed."""
    seed: Seed = 0


def run(options: Options) -> None:
    key, seconds = key_of(options.seed), real_number("seconds", options.seconds, below=60)
    hardware = f"{jax.device_count()} × {jax.devices()[0].device_kind}"
    print(f"r3jax {r3jax.__version__} with jax {jax.__version__}, on {hardware}\n", flush=True)
    failed = []
    for each in checkup.comparisons(key):
        verdict = "ok   " if each.passes else "WRONG"
        error = f"{each.error:.2g} {each.unit} (allowed: {each.allowed:g})"
        print(f"{verdict} {each.name}: {error}", flush=True)
        failed += [] if each.passes else [each.name]
    if seconds:
        print("\nSamples or examples a second, without compilation:\n", flush=True)
        print(report.markdown([_cells(race) for race in checkup.races(key, seconds)]))
    if failed:
        raise FloatingPointError(
            f"wrong on this device: {'; '.join(failed)}. Use JAX_PLATFORMS=cpu for those, and "
            "report this output"
        )


def _cells(race: checkup.Race) -> dict[str, str]:
    rates = {"r3jax": f"{race.ours:,.0f}", "Plain JAX": f"{race.plain:,.0f}"}
    return {"Job": race.name, **rates, "Ratio": f"{race.ours / race.plain:.1f}"}
