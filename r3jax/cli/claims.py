"""`r3jax claims`."""

from dataclasses import dataclass
from pathlib import Path

from r3jax import storage
from r3jax.cli.parsing import Count, key_of
from r3jax.draws import describe_key
from r3jax.errors import whole_number
from r3jax.studies import check_claims


@dataclass(frozen=True)
class Options:
    """Run an experiment for every statement of the R3Net paper, and print its verdict.

    Example: r3jax claims --samples 1e6 --out claims
    """

    out: Path | None = None
    """A folder for claims.json."""
    samples: Count = 100_000
    """Pairs in each Monte Carlo study."""
    seed: int = 0


def run(options: Options) -> None:
    key, claims = key_of(options.seed), []
    samples = whole_number("samples", options.samples)
    settings = {"seed": options.seed, **describe_key(key), "samples": samples}
    with storage.claim(options.out, "claims", settings) as folder:
        for claim in check_claims(key, options.samples):
            verdict = "holds" if claim.holds else "fails"
            print(
                f"{verdict}  {claim.name}: {claim.statement}\n       {claim.evidence}", flush=True
            )
            claims.append(claim._asdict())
        print(f"\n{sum(claim['holds'] for claim in claims)} of {len(claims)} statements hold.")
        folder.write_record(claims=claims)
