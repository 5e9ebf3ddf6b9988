"""`r3jax train`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tyro.conf import Positional

from r3jax import devices, storage
from r3jax.cli.parsing import DataOptions, given, optional_fields
from r3jax.training import Architecture, Recipe, Trained, named_recipe, train
from r3jax.training.tables import POSTER_DATA

if TYPE_CHECKING:
    RecipeChanges = Any
else:
    RecipeChanges = optional_fields(Recipe)


@dataclass(frozen=True)
class ModelOptions:
    model: Positional[str]
    """mnist-mlp, mnist-cnn or cifar10-cnn."""
    recipe: str = "tuned"
    """tuned, or paper for the poster's settings. Any of its values can be changed below."""
    hidden: tuple[int, ...] | None = None
    """The widths of the hidden RNLs and FCLs. By default, the poster's."""
    source: DataOptions = field(default_factory=DataOptions)
    changes: RecipeChanges = field(default_factory=RecipeChanges)


@dataclass(frozen=True)
class Options(ModelOptions):
    """Train one of the poster's models, with any mix of RNLs and fully connected layers (FCL).

    Example: r3jax train mnist-mlp --layers rnl fcl rnl --data digits --out runs/first
    """

    layers: tuple[str, ...] | None = None
    """rnl or fcl for each layer after the convolutions. By default, all rnl."""
    out: Path | None = None
    """A folder for checkpoints, metrics and result.json. The same command resumes there."""
    stop_after: int | None = None
    """Pause once this many epochs are done, with the schedule unchanged."""
    seed: int = 0


def run(options: Options) -> None:
    model = Architecture(options.model, options.layers, options.hidden)
    recipe = named_recipe(options.recipe, options.model, **given(options.changes))
    data = options.source.load(POSTER_DATA[options.model])
    trained = train(
        model, data, recipe, seed=options.seed, out=options.out, stop_after=options.stop_after
    )
    show(trained, options.out)


def show(trained: Trained, out: Path | None) -> None:
    """Print how a run stands, and draw its curves."""
    if not devices.is_main_host():
        return
    if out:
        from r3jax import report  # Matplotlib takes a second to load

        with storage.claim(out, "run", None, all_hosts=False) as folder:
            folder.write("curves.png", report.figure_writer(report.plot_curves(trained.history)))
    metrics, rows = trained.test_metrics, trained.known_rows
    of_count = f" of {len(rows.test):,} examples" if rows else ""
    if metrics is None:
        epochs = trained.settings["recipe"]["epochs"]
        print(f"Paused after epoch {len(trained.history)} of {epochs}.")
    elif "accuracy" in metrics:
        print(f"Test accuracy: {metrics['accuracy']:.2%}{of_count}.")
    else:
        print(f"Test errors{of_count}: RMSE {metrics['rmse']:.4g}, MAE {metrics['mae']:.4g}.")
    print(f"The run is in {out}." if out else "Nothing was saved: --out keeps the model.")
