"""A researcher's own loss, optimiser, metrics, callbacks, targets and models."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from flax import nnx
from sklearn.datasets import load_diabetes

from r3jax import InputError, datasets, r3net
from r3jax.cli import main
from r3jax.training import RNL, Architecture, load, steps, train
from r3jax.training.preparation import OwnParts, prepare
from r3jax.training.recipes import named_recipe

QUIET = {"progress": False}


@pytest.fixture(scope="module")
def blobs():
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    x = (rng.normal(size=(120, 4)) + 3 * np.eye(4)[y]).astype("f4")
    return (x[:90], y[:90]), (x[90:], y[90:])


def linear(inputs=4, outputs=3):
    return nnx.Linear(inputs, outputs, rngs=nnx.Rngs(0))


def hinge(model, x, y):
    return optax.losses.multiclass_hinge_loss(model(x), y)


@pytest.mark.parametrize(
    "optimiser",
    [
        optax.lion(1e-2),
        optax.noisy_sgd(0.1, key=0),
        optax.chain(optax.adam(0.1), optax.contrib.reduce_on_plateau(patience=1)),
        optax.adamw(0.1, weight_decay=1, mask=nnx.State({"kernel": True, "bias": False})),
    ],
    ids=["lion", "with a key", "with the loss", "with a mask"],
)
def test_it_takes_the_steps_of_a_plain_loop(blobs, optimiser, tmp_path):
    options = {"loss": hinge, "optimiser": optimiser, "epochs": 4, "out": tmp_path, **QUIET}
    train(linear(), blobs, stop_after=2, metrics={"a/b": hinge}, **options)
    run = train(trained := linear(), blobs, metrics={"a/b": hinge}, **options)

    graph, weights = nnx.split(linear())
    weights, optimiser = nnx.pure(weights), optax.with_extra_args_support(optimiser)
    state = optimiser.init(weights)
    for _ in range(4):
        mean_loss = jax.value_and_grad(lambda w: hinge(nnx.merge(graph, w), *blobs[0]).mean())
        loss, gradient = mean_loss(weights)
        updates, state = optimiser.update(gradient, state, weights, value=loss)
        weights = optax.apply_updates(weights, updates)
    np.testing.assert_allclose(trained.kernel[...], weights["kernel"], atol=1e-5)
    last = load(tmp_path, linear()).history[-1]
    assert last == run.history[-1]
    assert (last["loss"], last["training_a/b"]) == pytest.approx((float(loss),) * 2, rel=1e-4)
    assert last["test_a/b"] == pytest.approx(float(hinge(trained, *blobs[1]).mean()), rel=1e-5)


def test_a_line_search_gets_the_loss_function(blobs):
    run = train(linear(), blobs, optimiser=optax.lbfgs(), epochs=8, **QUIET)
    assert run.history[-1]["training_accuracy"] > 0.9


def test_a_changed_part_is_another_run(blobs, tmp_path):
    def parts(rate=0.1, steps=1000, factor=1):
        schedule = optax.piecewise_constant_schedule(rate, {steps: 0.1})
        return {"optimiser": optax.sgd(schedule), "loss": lambda *a: factor * hinge(*a)}

    model, options = Architecture("mnist-mlp", "fcl", ()), {"epochs": 1, "out": tmp_path, **QUIET}
    first = train(model, blobs, **parts(), **options)
    assert train(model, blobs, **parts(), **options).history == first.history
    for changed, name in [
        (parts(rate=0.2), "optimiser"),
        (parts(steps=900), "optimiser"),
        (parts(factor=1.001), "loss"),
        ({"optimiser": parts()["optimiser"]}, "loss"),
    ]:
        with pytest.raises(InputError, match=f"different run .{name}"):
            train(model, blobs, **changed, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": lambda *a: hinge(*a).mean()}, r"the loss must give one value.*shape \[\]"),
        ({"loss": lambda logits, y: y}, r"the loss fails.*f\(model, x, y\)"),
        ({"metrics": {"m": lambda model, x, y: model(x)}}, "the metric 'm' must give one"),
        ({"metrics": [hinge]}, "must have names"),
        ({"optimiser": optax.adam}, "Optax transformation"),
        ({"optimiser": optax.adam(1), "learning_rate": 1}, "no effect"),
        ({"optimizer": "sgd"}, "did you mean 'optimiser'"),
        ({"callbacks": print}, "list of functions"),
        ({"epochs": 10**12}, "over the limit"),
    ],
)
def test_a_bad_part_is_refused_before_a_folder_is_made(blobs, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(linear(), blobs, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_callbacks_log_keep_the_best_and_stop(blobs, tmp_path):
    seen = []

    def keep_second(run):
        if len(run.history) <= 2:
            run.save(tmp_path / "best")
        return jnp.array(len(run.history)) == 3

    callbacks = [keep_second, lambda run: seen.append(run) or 17]
    for _ in range(2):
        run = train(linear(), blobs, callbacks=callbacks, epochs=9, out=tmp_path / "run", **QUIET)
        assert run.finished and run.test_accuracy == run.history[-1]["test_accuracy"]
        assert [len(each.history) for each in seen] == [1, 2, 3]
    chex.assert_trees_all_equal(load(tmp_path / "best", linear()).arrays, seen[1].arrays)
    assert load(tmp_path / "run", linear()).finished


@pytest.mark.parametrize("failure", [KeyError, KeyboardInterrupt])
def test_a_callback_that_was_cut_short_sees_its_epoch_again(blobs, tmp_path, failure):
    def failing(run):
        if len(run.history) == 2:
            raise failure("lost")

    options = {"epochs": 9, "out": tmp_path, **QUIET}
    with pytest.raises(
        (InputError, KeyboardInterrupt), match=r"failing failed.*keeps epoch 2|^lost"
    ):
        train(linear(), blobs, callbacks=[failing], **options)
    run = train(linear(), blobs, callbacks=[lambda run: len(run.history) == 2], **options)
    assert run.finished and len(run.history) == 2


@pytest.mark.parametrize("shape", [(), (1,), (2,)])
def test_regression_speaks_the_units_of_its_targets(rng, shape, tmp_path):
    x = rng.normal(size=(300, 4))
    y = 5000 + x @ rng.normal(size=(4, *shape)) * np.resize([300, 0.01], shape)

    def largest(model, x, y):
        return jnp.abs(model(x).reshape(y.shape) - y).reshape(len(x), -1).max(1)

    data, model = ((x[:250], y[:250]), (x[250:], y[250:])), linear(4, int(np.prod(shape)))
    options = {"metrics": {"largest": largest}, "optimiser": optax.sgd(0.2), "epochs": 8, **QUIET}
    train(model, data, task="regression", out=tmp_path, **options)
    run = load(tmp_path, model)
    errors = run.predict(x[250:]) - y[250:]
    assert errors.shape == (50, *shape) and run.score(x, y) > 0.98
    assert run.test_metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    assert run.test_metrics["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-3)
    expected = np.abs(errors).reshape(50, -1).max(1).mean()
    assert run.history[-1]["test_largest"] == pytest.approx(expected, rel=1e-2)


def test_a_missing_target_is_named(rng):
    with pytest.raises(InputError, match=r"y\[3\] is nan"):
        train(
            linear(),
            (rng.random((9, 4)), np.where(np.arange(9) == 3, np.nan, 1)),
            task="regression",
        )


def test_regression_on_the_command_line(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(rng.random((300, 3)), columns=list("abc"))
    frame.assign(price=900 * frame.a - 400, age=frame.b + frame.c).to_csv("a.csv", index=False)
    line = "train mnist-mlp --hidden 64 64 --data a.csv --label price"
    assert main(line.split()) == 2 and "--task regression" in capsys.readouterr().err
    assert main([*line.split(), "age", "--task", "regression", "--out", "run"]) == 0
    assert main(["evaluate", "run", "--data", "a.csv"]) == 0
    assert f"R²: {load('run').evaluate('a.csv'):.4f}" in capsys.readouterr().out
    assert load("run").evaluate("a.csv") > 0.9


@pytest.mark.parametrize("optimiser", [optax.sgd(1e-2, 0.9), optax.adam(3e-3)], ids=["sgd", "adam"])
def test_an_rnl_learns_under_sgd_and_adam(optimiser):
    data = datasets.from_arrays(load_diabetes(return_X_y=True), rescale=True, task="regression")
    model = nnx.Sequential(RNL(10, 32, rngs=nnx.Rngs(0)), linear(32, 1))
    run = train(model, data, optimiser=optimiser, epochs=60, batch_size=32, **QUIET)
    # Least squares explains about half of these targets' variance.
    assert run.score(data.train.x, data.train.y) > 0.45


class Holder(nnx.Module):
    def __init__(self, wrap, weights):
        self.blocks = wrap(r3net.init(jax.random.key(0), 4, (8, 16), weights))
        self.last = linear(32)

    def __call__(self, x):
        blocks = self.blocks
        if isinstance(blocks, nnx.Variable):
            blocks = blocks.get_value() if hasattr(blocks, "get_value") else blocks.value
        return self.last(r3net.apply(blocks, x))


@pytest.mark.parametrize("weights", ["gaussian", "signed_dct"])
@pytest.mark.parametrize("wrap", [nnx.data, nnx.Param], ids=["data", "Param"])
def test_a_model_may_hold_an_r3net(blobs, wrap, weights, tmp_path):
    model, x = Holder(wrap, weights), blobs[1][0]
    run = train(model, blobs, learning_rate=0.05, epochs=10, out=tmp_path, **QUIET)
    assert run.test_accuracy > 0.85
    np.testing.assert_allclose(load(tmp_path, Holder(wrap, weights)).logits(x), model(x), atol=1e-5)


class Unusual(nnx.Module):
    """Tokens in; a mask of −inf, a frozen BatchNorm and a sown value inside; a pair out."""

    def __init__(self):
        rngs = nnx.Rngs(0)
        self.embed = nnx.Embed(300, 8, rngs=rngs)
        self.norm = nnx.BatchNorm(8, use_running_average=True, rngs=rngs)
        self.mask = nnx.Variable(jnp.array([[0, 0, -jnp.inf]])[..., None])
        self.last = linear(8, 2)

    def __call__(self, tokens):
        hidden = self.norm(self.embed(tokens))
        hidden = (nnx.softmax(hidden + self.mask[...], 1) * hidden).sum(1)
        self.sow(nnx.Intermediate, "hidden", hidden)
        return self.last(hidden), hidden


def test_what_works_in_plain_flax_works_here(rng):
    tokens, model = rng.integers(290, 300, (200, 3)), Unusual()

    def loss(model, x, y):
        return optax.softmax_cross_entropy_with_integer_labels(model(x)[0], y)

    data = (tokens, tokens[:, :2].max(1) > 296)
    run = train(model, data, loss=loss, optimiser=optax.adam(0.05), epochs=20, **QUIET)
    assert run.test_metrics["loss"] < 0.2
    assert not model.norm.mean[...].any() and model.mask[...].min() == -np.inf


def test_a_subclass_of_rnl_gets_the_input_check(blobs):
    with pytest.raises(InputError, match="non-negative inputs"):
        train(type("Mine", (RNL,), {})(4, 3, rngs=nnx.Rngs(0)), blobs)


def test_your_own_model_is_not_augmented(rng):
    x = np.broadcast_to(rng.random((1, 100, 20), "f4"), (10, 100, 20))
    model = nnx.Sequential(lambda x: x.reshape(len(x), -1), linear(2000, 2))
    metrics = {"moved": lambda model, batch, y: (batch != x[:1]).any((1, 2))}
    for options, moved in (({}, False), ({"shift": 1}, True)):
        run = train(model, (x, np.arange(10) % 2), metrics=metrics, epochs=1, **options, **QUIET)
        assert (run.history[0]["training_moved"] > 0) == moved


@pytest.mark.usefixtures("full_precision")
def test_a_trained_cnn_works_under_any_transformation(digits):
    run = train(Architecture("mnist-cnn", hidden=[8]), digits, epochs=1, **QUIET)
    x = jnp.asarray(digits.scaling.apply(digits.test.x[:2]))
    np.testing.assert_allclose(jax.jit(lambda x: run.model(x))(x), run.model(x), atol=1e-4)
    direction = jax.random.normal(jax.random.key(0), x.shape)
    forward = jax.jvp(lambda x: run.model(x).sum(), (x,), (direction,))[1]
    backward = jnp.vdot(jax.grad(lambda x: run.model(x).sum())(x), direction)
    assert float(forward) == pytest.approx(float(backward), rel=1e-3)


@pytest.mark.parametrize("name", ["mnist-mlp", "mnist-cnn"])
def test_metrics_cost_no_second_forward_pass(name, digits):
    def products(job):
        state = steps.epoch_start(job, run.arrays, run.optimiser_state, 0)
        compiled = loop.lower(job, state, prepared.epoch_data(1), 2).compile()
        return compiled.as_text().count(" dot(") + compiled.as_text().count(" convolution(")

    loop = jax.jit(steps._many_steps, static_argnums=0)
    prepared = prepare(Architecture(name), digits, named_recipe("paper", name), 0, OwnParts())
    run, without = prepared.run, steps.Job(**vars(prepared.job) | {"metrics": ()})
    assert products(prepared.job) == products(without) > 0


@pytest.mark.slow
@pytest.mark.parametrize("machines", [{"devices": 4}, {"hosts": 2}])
def test_own_parts_run_on_several_devices_and_hosts(tmp_path, run_python, machines):
    code = """
import sys, numpy as np, optax
from flax import nnx
from r3jax import devices
from r3jax.training import train
devices.start_hosts()
x = np.random.default_rng(0).normal(size=(101, 4))
def stop(run):
    run.save(sys.argv[1] + "-copy")
    return len(run.history) == 3
run = train(nnx.Linear(4, 2, rngs=nnx.Rngs(0)), (x, 9 * x[:, :2]), task="regression", epochs=9,
            loss=lambda model, x, y: optax.huber_loss(model(x), y).sum(1), batch_size=30,
            optimiser=optax.sgd(0.1, 0.9), callbacks=[stop], out=sys.argv[1])
assert len(run.history) == 3
"""
    run_python("-c", code, tmp_path / "many", **machines)
    run_python("-c", code, tmp_path / "one")
    many, one = (load(tmp_path / name, linear(4, 2)) for name in ("many-copy", "one"))
    chex.assert_trees_all_close(many.arrays, one.arrays, atol=1e-5)
