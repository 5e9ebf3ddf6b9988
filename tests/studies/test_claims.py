import numpy as np
import pytest

from r3jax import r3net
from r3jax.studies import check_claims, claims


@pytest.mark.slow
def test_the_verdicts(key):
    found = list(check_claims(key, 20_000))
    wrong = ["Assumption 1, strong noise", "Figure 1, the line", "Figure 1, the width"]
    assert claims.findings(found) == wrong
    assert {claim.name for claim in found if claim.verdict == claims.AT_MODERATE_NOISE} == {
        f"Remark {number}, strong noise" for number in (1, 3, 4)
    }
    assert [c.verdict for c in found if not c.is_the_papers] == ["fails"]
    assert sum(claim.holds for claim in found) == len(found) - 7


@pytest.mark.parametrize("value", [0.0, 1000.0])
def test_theorem_1_fails_for_weights_far_from_an_isometry(key, monkeypatch, value):
    only = [each for each in claims._EXPERIMENTS if each.name == "Theorem 1"]
    monkeypatch.setattr(claims, "_EXPERIMENTS", only)
    monkeypatch.setattr(r3net, "init", lambda *_: [np.full((8, 4), value), np.full((8, 16), value)])
    assert not next(check_claims(key, 1000)).holds


def test_a_verdict_follows_the_measurement(key, monkeypatch):
    monkeypatch.setattr(
        claims, "_EXPERIMENTS", [e for e in claims._EXPERIMENTS if e[0] == "Proposition 1"]
    )
    assert next(check_claims(key, 1000)).holds
    monkeypatch.setattr(r3net, "kappa", lambda z1, z2: np.ones(len(z1)))
    assert not next(check_claims(key, 1000)).holds
