"""`r3jax train`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tyro.conf import Positional, arg

from r3jax import devices, storage
from r3jax.cli.parsing import DataGroup, DataOptions, Maybe, Seed, given, optional_fields
from r3jax.training import Architecture, Recipe, Trained, named_recipe, train

if TYPE_CHECKING:
    RecipeChanges = Any
else:
    RecipeChanges = optional_fields(Recipe)


@dataclass(frozen=True)
class ModelOptions:
    model: Positional[Annotated[str, arg(metavar="MODEL")]]
    """mnist-mlp, mnist-cnn or cifar10-cnn."""
    recipe: str = "tuned"
    """tuned, or paper for the poster's settings. Any of its values can be changed below."""
    hidden: Maybe[tuple[int, ...]] = None
    """The widths of the hidden RNLs and FCLs. By default, the poster's."""
    source: DataGroup = field(default_factory=DataOptions)
    changes: Annotated[RecipeChanges, arg(name="recipe")] = field(default_factory=RecipeChanges)


@dataclass(frozen=True)
class Options(ModelOptions):
    """Train one of the poster's models, with any mix of RNLs and fully connected layers (FCL).

    Example: r3jax train mnist-mlp --layers rnl fcl rnl --data digits --out runs/first
    """

    layers: Maybe[tuple[str, ...]] = None
    """rnl or fcl for each layer after the convolutions. By default, all rnl."""
    out: Maybe[Path] = None
    """A folder for checkpoints, metrics and result.json. The same command resumes there."""
    stop_after: Maybe[int] = None
    """Pause once this many epochs are done, with the schedule unchanged."""
    seed: Seed = 0


def run(options: Options) -> None:
    model = Architecture(options.model, options.layers, options.hidden)
    recipe = named_recipe(options.recipe, options.model, **given(options.changes))
    data = options.source.load(model.usual_data)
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
