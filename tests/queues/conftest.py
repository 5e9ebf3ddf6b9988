import numpy as np
import pytest

from r3jax.queues import Network


@pytest.fixture(scope="session")
def random_network():
    def build(size, seed):
        rng = np.random.default_rng(seed)
        w_plus, w_minus = rng.uniform(0.1, 1, (2, size, size)) / size
        rate = (w_plus + w_minus).sum(0) + rng.uniform(0.2, 0.6, size)
        return Network(w_plus, w_minus, rate, *rng.uniform(0.1, 0.4, (2, size)))

    return build
