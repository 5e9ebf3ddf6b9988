import numpy as np
import pytest

from r3jax import r3net
from r3jax.studies import check_claims, claims


@pytest.mark.slow
def test_the_verdicts(key):
    verdicts = {claim.name: claim.holds for claim in check_claims(key, 20_000)}
    strong = [
        f"{name}, strong noise" for name in ("Assumption 1", "Remark 1", "Remark 3", "Remark 4")
    ]
    others = ["Theorem 1 as eq. 1", "Figure 1, the line", "Figure 1, the width"]
    assert {name for name, holds in verdicts.items() if not holds} == {*strong, *others}
    counts = {"Property": 3, "Proposition": 2, "Assumption": 3, "Remark": 4, "Theorem": 2}
    numbered = {f"{kind} {number + 1}" for kind, count in counts.items() for number in range(count)}
    assert numbered <= {name.split(",")[0] for name in verdicts}


def test_a_verdict_follows_the_measurement(key, monkeypatch):
    monkeypatch.setattr(
        claims, "_EXPERIMENTS", [e for e in claims._EXPERIMENTS if e[0] == "Proposition 1"]
    )
    assert next(check_claims(key, 1000)).holds
    monkeypatch.setattr(r3net, "kappa", lambda z1, z2: np.ones(len(z1)))
    assert not next(check_claims(key, 1000)).holds
