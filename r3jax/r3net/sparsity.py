"""Assumption 3: how wide a block must be for sparse inputs, and how near an isometry it then is."""

import math
from functools import partial
from itertools import chain, combinations

import jax
import jax.numpy as jnp
import numpy as np

from r3jax.draws import as_key
from r3jax.errors import InputError, real_number, whole_number
from r3jax.r3net.maps import Weights, as_matrix

MAX_SUPPORTS = 10**7

_VALUES_AT_ONCE = 2**22


def width_rule(nonzeros: int, input_dim: int, constant: float = 4.0) -> int:
    """n = ⌈constant · ν · ln m⌉, the paper's O(ν log m) with a constant of your choice.

    Two ν-sparse inputs differ in up to 2ν places, so it is the isometry constant of order 2ν
    that bounds their distance. A block's output has ν = n, so the rule makes a chain widen.

    >>> width_rule(10, 784)
    267
    """
    input_dim = whole_number("input_dim", input_dim)
    nonzeros = whole_number("nonzeros", nonzeros, maximum=input_dim)
    return max(math.ceil(real_number("constant", constant) * nonzeros * math.log(input_dim)), 1)


def isometry_constant(w: Weights | np.ndarray, order: int) -> jax.Array:
    """The least δ with |‖Wq‖² − ‖q‖²| ≤ δ‖q‖² for all q with `order` non-zeros.

    It goes through every support, and so refuses more than 10⁷ of them.
    """
    w, order = _checked(w, order)
    if (count := math.comb(w.shape[1], order)) > MAX_SUPPORTS or count * order > 10 * MAX_SUPPORTS:
        raise InputError(
            f"{w.shape[1]} inputs have too many supports of size {order} to go through: use "
            "sampled_isometry_constant"
        )
    places = chain.from_iterable(combinations(range(w.shape[1]), order))
    return _worst(w, np.fromiter(places, np.int32, count * order).reshape(count, order), order)


def sampled_isometry_constant(
    key: jax.Array, w: Weights, order: int, supports: int = 1000
) -> jax.Array:
    """`isometry_constant` over random supports. It is a lower estimate, never a guarantee."""
    w, order = _checked(w, order)
    keys = jax.random.split(as_key(key), whole_number("supports", supports, maximum=MAX_SUPPORTS))
    return _worst(w, keys, order)


def random_support(key: jax.Array, size: int, nonzeros: int) -> jax.Array:
    """`nonzeros` different positions below `size`, all equally likely."""
    return jax.lax.top_k(jax.random.uniform(key, (size,)), nonzeros)[1]


def _checked(w: Weights | np.ndarray, order: int) -> tuple[jax.Array, int]:
    w = as_matrix(w)
    return w, whole_number("order", order, maximum=w.shape[1])


@partial(jax.jit, static_argnums=2)
def _worst(w: jax.Array, supports_or_keys: jax.Array, order: int) -> jax.Array:
    def deviation(each: jax.Array) -> jax.Array:
        columns = w.T[each if each.ndim else random_support(each, w.shape[1], order)]
        gram = jnp.matmul(columns, columns.T, precision="highest")
        return jnp.abs(jnp.linalg.eigvalsh(gram) - 1).max()

    batch_size = max(_VALUES_AT_ONCE // (order * (len(w) + order) + w.shape[1]), 1)
    return jax.lax.map(deviation, supports_or_keys, batch_size=batch_size).max()
