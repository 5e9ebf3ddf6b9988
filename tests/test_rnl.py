import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from r3jax import InputError, rnl


@given(st.integers(0, 2**32 - 1))
def test_matches_the_formula_in_float64(seed):
    rng = np.random.default_rng(seed)
    (plus, minus), m, x = rng.random((2, 3, 5)), rng.random(3), rng.random((2, 4, 5))
    with jax.default_matmul_precision("highest"):
        found = rnl.apply(rnl.Params(plus, minus, m), x)
    np.testing.assert_allclose(found, x @ plus.T / (x @ minus.T + m), rtol=1e-5)


@pytest.mark.parametrize(("x", "m"), [(-1.0, 1.0), (0.0, 1.0), (0.0, 0.0)])
def test_negative_and_zero_inputs_give_zero_with_finite_gradients(x, m):
    params = rnl.Params(jnp.ones((1, 1)), jnp.ones((1, 1)), m)
    value, gradients = jax.value_and_grad(lambda *a: rnl.apply(*a).sum(), (0, 1))(
        params, jnp.array([x])
    )
    assert value == 0
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))


def test_wrong_shapes_are_named():
    with pytest.raises(InputError, match=r"\[\.\.\., 2\], not \[3\]"):
        rnl.apply(rnl.Params(np.ones((1, 2)), np.ones((1, 2)), 1.0), np.ones(3))
    with pytest.raises(InputError, match="w_plus and w_minus"):
        rnl.apply(rnl.Params(np.ones((1, 2)), np.ones((2, 1)), 1.0), np.ones(2))
