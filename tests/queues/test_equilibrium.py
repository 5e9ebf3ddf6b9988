import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from hypothesis import given
from hypothesis import strategies as st

from r3jax import InputError, devices, queues, rnl
from r3jax.queues import Network, steady_state

RIVALS = Network(w_plus=0, w_minus=[[0, 1], [1, 0]], rate=1, arrivals_plus=1)


def truncated_chain(network, most):
    """The stationary law of the Markov chain itself, with queues cut at `most`."""
    w_plus, w_minus, rate, plus, minus = (np.asarray(each, float) for each in network)
    n = len(rate)
    states = list(itertools.product(range(most + 1), repeat=n))
    index, entries = {state: at for at, state in enumerate(states)}, []

    def moved(state, i, by):
        return (*state[:i], min(max(state[i] + by, 0), most), *state[i + 1 :])

    for state in states:
        jumps = [(moved(state, i, 1), plus[i]) for i in range(n)]
        jumps += [(moved(state, i, -1), minus[i]) for i in range(n)]
        for j in np.flatnonzero(state):
            fired = moved(state, j, -1)
            jumps += [(fired, rate[j] - w_plus[:, j].sum() - w_minus[:, j].sum())]
            jumps += [(moved(fired, i, 1), w_plus[i, j]) for i in range(n)]
            jumps += [(moved(fired, i, -1), w_minus[i, j]) for i in range(n)]
        for after, speed in jumps:
            entries += [(index[after], index[state], speed), (index[state], index[state], -speed)]
    to, origin, speeds = zip(*entries, strict=True)
    balance = scipy.sparse.csc_array((speeds, (to, origin)))
    law = np.r_[1, scipy.sparse.linalg.spsolve(balance[1:, 1:], -balance[1:, [0]].toarray())]
    return np.array(states), law / law.sum()


@pytest.mark.parametrize(("size", "most"), [(2, 40), (3, 16)])
def test_it_matches_the_markov_chain(size, most, random_network):
    network = random_network(size, seed=size)
    states, law = truncated_chain(network, most)
    exact = steady_state(network)
    assert exact.stable
    np.testing.assert_allclose(exact.q, law @ (states > 0), atol=1e-5)
    np.testing.assert_allclose(exact.probability(states), law, atol=1e-5)
    np.testing.assert_allclose(exact.mean_length, law @ states, atol=1e-4)
    np.testing.assert_allclose(exact.throughput, network.rate * (law @ (states > 0)), atol=1e-4)


def test_the_worked_case():
    state = steady_state(RIVALS)
    np.testing.assert_allclose(state.q, (5**0.5 - 1) / 2, rtol=1e-6)
    assert float(state.probability([0, 0])) == pytest.approx(0.145898, abs=1e-6)


@given(st.integers(0, 10**6), st.floats(0.1, 20))
def test_it_matches_scipy_with_and_without_saturation(random_network, seed, pressure):
    w_plus, w_minus, rate, plus, minus = random_network(5, seed)
    state = steady_state(Network(w_plus, w_minus, rate, pressure * plus, minus))
    reference = scipy.optimize.fixed_point(
        lambda q: np.minimum(1, (pressure * plus + w_plus @ q) / (rate + minus + w_minus @ q)),
        np.zeros(5),
        method="iteration",
    )
    np.testing.assert_allclose(state.q, reference, rtol=1e-5)
    assert state.stable == (reference.max() < 1)


def test_a_saturated_neuron_fires_at_its_full_rate():
    state = steady_state(Network([[0, 0], [1, 0]], 0, [1, 4], [3, 0]))
    assert state.q.tolist() == [1, 0.25] and state.load[0] == 3
    assert state.converged and not state.stable and state.saturated.tolist() == [True, False]
    assert state.mean_length[0] == np.inf and state.probability([0, 0]) == 0


def test_no_doubtful_answer_looks_right():
    closed_loop = Network([[0, 1], [1, 0]], 0, 1, 0)
    invalid = jax.jit(steady_state)(Network(jnp.ones((2, 2)), 0, 1, 0.1))
    for state in (steady_state(closed_loop), steady_state(RIVALS, max_steps=2), invalid):
        assert not state.converged and not state.stable and np.isnan(state.q).all()


def test_slow_loops_and_idle_neurons():
    assert float(steady_state(Network(0.99, 0, 1, 0.005)).q[0]) == pytest.approx(0.5, rel=1e-4)
    assert steady_state(Network([[0.5, 0], [0, 0]], 0, [1, 0], 0)).q.tolist() == pytest.approx(
        [0, 0], abs=1e-12
    )
    assert steady_state(Network([[0, 1], [1, 0]], 0, 1, [0.1, 0])).q.tolist() == [1, 1]


def test_batch_axes_and_vmap_agree(random_network):
    networks = [random_network(4, seed) for seed in range(3)]
    stacked = jax.tree.map(lambda *each: np.stack(each), *networks)
    alone = [steady_state(each).q for each in networks]
    np.testing.assert_allclose(steady_state(stacked).q, alone, rtol=1e-5)
    many = networks[0]._replace(arrivals_plus=np.linspace(0, 1, 201 * 4).reshape(3, 67, 4))
    np.testing.assert_allclose(steady_state(many).q, jax.jit(steady_state)(many).q, rtol=1e-5)
    np.testing.assert_allclose(jax.jit(jax.vmap(steady_state))(stacked).q, alone, rtol=1e-5)


def test_gradients_match_finite_differences_in_constant_memory(random_network, rng):
    network = random_network(4, 0)
    network.arrivals_plus[0] = 9  # saturated
    direction = jax.tree.map(lambda a: rng.normal(size=a.shape), network)

    def total(step, max_steps=1000):
        moved = jax.tree.map(lambda a, d: a + step * d, network, direction)
        return jnp.square(steady_state(moved, max_steps=max_steps).q).sum()

    with devices.float64():
        expected = float(total(1e-6) - total(-1e-6)) / 2e-6
        assert float(jax.grad(total)(0.0)) == pytest.approx(expected, rel=1e-6)
    assert " scan[" not in str(jax.make_jaxpr(jax.grad(total))(0.0))  # no steps are stored


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arrivals_plus": [1, -1]}, "neuron 1"),
        ({"w_minus": [[0, -1], [1, 0]]}, "neuron 1 to neuron 0"),
        ({"rate": [1, np.nan]}, "neuron 1"),
        ({"rate": [1, 0.5]}, "neuron 1 fires at rate 0.5, below"),
        ({"rate": [1, 1, 1]}, "extra neuron 2"),
        ({"arrivals_plus": [1]}, "lacks neuron 1"),
        ({"w_minus": [[0, 1], [1]]}, "malformed for neuron 1"),
    ],
)
def test_errors_name_the_neuron(change, message):
    with pytest.raises(InputError, match=message):
        steady_state(RIVALS._replace(**change))


def test_an_rnl_is_its_network_and_rescaling_keeps_predictions(rng, full_precision):
    layers = [rnl.Params(*rng.random((2, n, m)) * [[[4]], [[1]]], 1.0) for m, n in [(5, 6), (6, 3)]]
    x = 3 * rng.random((20, 5))
    hidden = rnl.apply(layers[0], x)
    q = steady_state(Network.from_rnl(layers[0], x)).q
    np.testing.assert_allclose(q[:, 5:], np.minimum(hidden, 1), rtol=1e-5)
    assert queues.saturated_share(layers[0], x) == pytest.approx(np.mean(np.asarray(hidden) >= 1))
    (first, second), factor = queues.rescale(layers, x)
    assert steady_state(Network.from_rnl(first, x)).stable.all()
    outputs = rnl.apply(second, rnl.apply(first, x))
    assert float(outputs.max()) == pytest.approx(0.5)
    np.testing.assert_allclose(factor * outputs, rnl.apply(layers[1], hidden), rtol=1e-5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file(tmp_path, encoding):
    text = '{"W_minus": [[0, 1], [1, 0]],\r\n\r\n"Rate": 1, "arrivals_plus": 1}'
    (path := tmp_path / "network.json").write_text(text, encoding)
    assert queues.read_network(path) == RIVALS
