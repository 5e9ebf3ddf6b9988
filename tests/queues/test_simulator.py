import numpy as np
import pytest
import scipy.stats

from r3jax import InputError
from r3jax.queues import Network, simulate, steady_state, trajectory


@pytest.mark.parametrize(("size", "seed"), [(2, 0), (3, 1), (3, 2), (10, 3)])
def test_it_agrees_with_the_steady_state(key, random_network, size, seed):
    network = random_network(size, seed)
    exact, simulated = steady_state(network), simulate(key, network, duration=3000)
    assert simulated.q.stderr.max() < 0.002
    assert np.abs(simulated.q.errors_from(exact.q)).max() < 4
    assert np.abs(simulated.mean_length.errors_from(exact.mean_length)).max() < 4
    law = simulated.length_probabilities.errors_from(exact.length_probabilities(16))
    assert np.abs(law[:, :3]).max() < 4


@pytest.mark.parametrize(
    "network",
    [
        Network([[0, 0], [1, 0]], 0, [1, 4], [3, 0]),
        Network(0.95, 0, 1, 0.03),
        Network(0, 0, 1, 0.9),
    ],
    ids=["saturated", "feedback", "heavy"],
)
def test_the_default_burn_in_suffices(key, network):
    simulated = simulate(key, network)
    assert np.all(np.abs(simulated.q.mean - steady_state(network).q) <= 4 * simulated.q.stderr)


def test_a_trajectory_runs_in_continuous_time(key):
    path = trajectory(key, Network(0, 0, 3, 1), 2000)
    lengths, stays = path.lengths[:-1, 0], np.diff(path.times)
    assert set(np.diff(path.lengths[:, 0])) == {-1, 1}
    for chosen, rate in ((lengths == 0, 1), (lengths > 0, 4)):
        assert scipy.stats.kstest(rate * stays[chosen], "expon").pvalue > 0.001


def test_an_endless_job_is_refused(key):
    with pytest.raises(InputError, match="lower burn_in"):
        simulate(key, Network(0, 0, 2, 1), duration=1e15)
