"""`r3jax certify`."""

from dataclasses import dataclass, field
from pathlib import Path

from r3jax import report, storage
from r3jax.classifier import R3NetClassifier, put_on_trial
from r3jax.cli.parsing import Count, DataGroup, DataOptions, Maybe, Seed, Several
from r3jax.cli.robustness import box_of, print_noise, some_of
from r3jax.datasets import Dataset
from r3jax.errors import InputError, real_number


@dataclass(frozen=True)
class Options:
    """Train an R3Net classifier, and plot its clean, attacked and certified accuracy.

    Radii are l2 distances between features scaled to [0, 1]. The data is digits by default.

    Example: r3jax certify --data digits --radius 0.3 --radii 0 0.2 0.4 0.6 --out certified
    """

    out: Path = Path("certify")
    """The folder for certify.png, certify.json, classifier.npz and the training's checkpoints.
    The same command resumes there."""
    widths: Maybe[tuple[int, ...]] = None
    """The number of units in each block. By default, two trained blocks of 256."""
    radius: float = 0.6
    """The radius to train for. With 0, the blocks stay random, and ridge regression reads them."""
    train_weights: bool = True
    """Train the blocks as well as the readout."""
    epochs: int = 20
    """Passes over the training set. A small one is repeated, so that a pass has 50 steps."""
    radii: tuple[float, ...] = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.58, 2)
    """The radii to certify and attack at."""
    noise: Several[float] = ()
    """Also score under Gaussian noise of these sigmas."""
    examples: Count = 1000
    """The test examples to certify and attack, drawn at random."""
    seed: Seed = 0
    source: DataGroup = field(default_factory=DataOptions)


def run(options: Options) -> None:
    for size in (*options.radii, *options.noise):
        real_number("a radius or sigma", size)
    data = options.source.load("digits")
    if data.task != "classification":
        raise InputError("certificates are about classes: leave out --task regression")
    named = ("widths", "radius", "train_weights", "epochs", "radii", "examples", "seed")
    settings = {name: getattr(options, name) for name in named}
    settings["data"] = storage.fingerprint(*data.train)
    settings["test_data"] = storage.fingerprint(*data.test)
    with storage.claim(options.out, "certify", settings) as folder:
        _certify(data, options, folder)
    print(f"Wrote {options.out / 'certify.png'}, with the numbers and the classifier beside it.")


def _certify(data: Dataset, options: Options, folder: storage.Folder) -> None:
    x, y = some_of(data.test.x, data.test.y, options.examples, options.seed)
    print(f"Fitting on {len(data.train.y):,} examples.", flush=True)
    model = R3NetClassifier(
        options.widths,
        radius=options.radius or None,
        train_weights=options.train_weights,
        epochs=options.epochs,
        filters="random",
        out=options.out / "training",
        random_state=options.seed,
    )
    model.fit(data.scaling.apply(data.train.x), data.classes[data.train.y])
    accuracy = model.score(data.scaling.apply(data.test.x), data.classes[data.test.y])
    print(f"Test accuracy: {accuracy:.2%} of {len(data.test.y):,} examples.", flush=True)
    x, box = data.scaling.apply(x), box_of(data.scaling)
    print_noise(model.as_function(), x, y, options.noise, options.seed, box)
    trial = put_on_trial(model, x, data.classes[y], options.radii, box=box)
    cells = [
        {name.title(): f"{v:g}" if name == "radius" else f"{v:.2%}" for name, v in row.items()}
        for row in trial.rows
    ]
    print(f"\n{report.markdown(cells)}\n")
    print(f"The attack broke {trial.broken} of {trial.examples:,} certificates.")

    folder.write("classifier.npz", model.take_raw_units(data.scaling).save)
    folder.write("certify.png", report.figure_writer(report.plot_robustness(trial.rows)))
    folder.write_record(test_accuracy=accuracy, scaling=data.scaling._asdict(), **trial._asdict())
