"""`r3jax claims`."""

from dataclasses import dataclass
from pathlib import Path

from r3jax import storage
from r3jax.cli.parsing import Count, Maybe, Seed, key_of
from r3jax.draws import describe_key
from r3jax.errors import whole_number
from r3jax.studies.claims import Claim, check_claims, findings


@dataclass(frozen=True)
class Options:
    """Run an experiment for every statement of the R3Net paper, and print its verdict.

    Example: r3jax claims --samples 1e6 --out claims
    """

    out: Maybe[Path] = None
    """A folder for claims.json."""
    samples: Count = 100_000
    """Pairs in each Monte Carlo study."""
    seed: Seed = 0


def run(options: Options) -> None:
    key, claims = key_of(options.seed), []
    samples = whole_number("samples", options.samples)
    settings = {"seed": options.seed, **describe_key(key), "samples": samples}
    with storage.claim(options.out, "claims", settings) as folder:
        for claim in check_claims(key, options.samples):
            print(_described(claim), flush=True)
            claims.append(claim)
        print(_conclusion(claims))
        folder.write_record(claims=[claim._asdict() for claim in claims])


def _described(claim: Claim) -> str:
    source = "" if claim.is_the_papers else " (our inference, which the paper does not state)"
    premise = "" if claim.finding == claim.name else f" (it rests on {claim.finding})"
    return (
        f"{claim.name}{source}: {claim.statement}\n"
        f"    Criterion: {claim.criterion}.\n"
        f"    Measured: {claim.evidence}.\n"
        f"    Verdict: {claim.verdict}{premise}.\n"
    )


def _conclusion(claims: list[Claim]) -> str:
    stated, wrong = [claim for claim in claims if claim.is_the_papers], findings(claims)
    return (
        f"{sum(claim.holds for claim in stated)} of the paper's {len(stated)} statements hold. "
        f"The others come down to {len(wrong)} findings: {'; '.join(wrong) or 'none'}."
    )
