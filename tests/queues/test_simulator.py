import jax
import numpy as np
import pytest
import scipy.stats

from r3jax import InputError, rnl
from r3jax.queues import Estimate, Network, balance, rescale, simulate, steady_state, trajectory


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


@pytest.mark.parametrize(
    ("size", "load", "returning"), [(100, 0.3, 0), (200, 0.1, 0), (20, 0.2, 0.8)]
)
def test_the_default_burn_in_allows_for_chains_and_loops(key, size, load, returning):
    routing = np.eye(size, k=-1)
    routing[0, -1] = returning
    network = Network(routing, 0, 1, load * (1 - returning) * np.eye(size)[0])
    q = simulate(key, network, replicas=128).q
    assert q.stderr.max() < 0.003 and np.abs(q.errors_from(load)).max() < 4.5


def test_a_queue_that_was_never_seen_busy_proves_nothing(key):
    chain = Network(np.eye(200, k=-1), 0, 1, 0.1 * np.eye(200)[0])
    q = simulate(key, chain, burn_in=0, duration=20, replicas=8).q
    assert q.mean[-1] == 0 and q.errors_from(0.1)[-1] < -4
    assert Estimate(np.zeros(2), np.zeros(2)).errors_from([0, 0.1]).tolist() == [0, -np.inf]


@pytest.mark.parametrize("transform", [jax.jit, lambda f: lambda key: jax.vmap(f)(key[None])])
def test_a_fixed_network_is_simulated_under_transformations(key, transform):
    network = Network(0, [[0, 1], [1, 0]], 1, 1)

    def busy(key):
        return simulate(key, network, duration=100, replicas=16).q.mean

    np.testing.assert_allclose(np.ravel(transform(busy)(key)), busy(key), rtol=1e-6)


@pytest.mark.parametrize("rate", [3_000_000_000, [3 * 10**20]])
def test_whole_rates_of_any_size(key, rate):
    network = Network(0, 0, rate, int(np.ravel(rate)[0]) // 3)
    assert abs(simulate(key, network).q.errors_from(1 / 3)) < 4


@pytest.mark.parametrize(("arrivals", "expected"), [([0.5, 2], [4, 0]), ([0.75, 1], [16, 0])])
def test_a_saturated_neuron_leaves_its_neighbour_a_gradient(arrivals, expected):
    gradient = jax.grad(lambda a: steady_state(Network(0, 0, 1, a)).mean_length[0])
    np.testing.assert_allclose(gradient(np.array(arrivals, float)), expected, rtol=1e-5)


def test_a_layer_with_rates_far_apart_runs_once_it_is_balanced(key, rng):
    w_plus, w_minus = np.exp(rng.normal(0, 2, (2, 6, 20))) * np.geomspace(1e-4, 1e4, 6)[:, None]
    x = rng.random(20) * (rng.random(20) < 0.7)
    (params,), _ = rescale([rnl.Params(w_plus, w_minus, 1e-4)], x)
    with pytest.raises(InputError, match=r"queues\.balance"):
        simulate(key, Network.from_rnl(params, x))
    q = simulate(key, Network.from_rnl(*balance(params, x))).q
    assert np.abs(Estimate(q.mean[20:], q.stderr[20:]).errors_from(rnl.apply(params, x))).max() < 4
