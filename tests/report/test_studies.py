import numpy as np
import pytest
from matplotlib.figure import Figure

import r3jax
from r3jax import InputError, report
from r3jax.studies import Sweep


@pytest.fixture(scope="module")
def result():
    import jax

    return r3jax.sweep(
        jax.random.key(0),
        sigma=[0.1, 1, 10],
        samples=500,
        input_dim=4,
        width=4,
        depth=[1, 2],
        progress=False,
    )


def test_a_sweep_plot_shows_the_last_layers_beside_their_closed_forms(result):
    (panel,) = report.plot_sweep(result, "gain").axes
    rows = result.frame.query("quantity == 'gain' and layer == 2")
    drawn = [np.asarray(line.get_ydata(), float).tolist() for line in panel.lines]
    assert rows["mean"].tolist() in drawn and rows.closed_form.tolist() in drawn
    assert panel.get_xscale() == "log"


@pytest.mark.parametrize("x", ["depth", "width", "layer", "weights"])
def test_any_axis_can_be_drawn(result, x):
    assert report.plot_sweep(result, "flips", x=x)._repr_png_().startswith(b"\x89PNG")


def test_an_unknown_quantity(result):
    with pytest.raises(InputError, match="choose from"):
        report.plot_sweep(result, "capa")


def test_a_histogram_is_a_density(key):
    gain = r3jax.study(key, sigma=0.25, samples=10**5, input_dim=16, widths=[32]).gain
    values, edges, _ = report.plot_histogram({"gain": gain}).axes[0].patches[0].get_data()
    assert values @ np.diff(edges) == pytest.approx(1, abs=1e-3)


def test_three_factors_get_colour_style_and_panels(result):
    rows = [
        row | {"weights": weights, "activation": activation}
        for row in result.rows
        for weights in ("a", "$b", "_c", "d", "e")
        for activation in "xyz"
    ]
    figure = report.plot_sweep(Sweep(rows, {}), "gain", band=0.5, log_y=True)
    assert [panel.get_title() for panel in figure.axes] == ["x", "y", "z"]
    keys = [text.get_text().strip() for text in figure.legends[0].get_texts()]
    assert keys[:7] == ["a", r"\$b", "_c", "d", "e", "depth = 1", "depth = 2"] and len(keys) < 11
    assert figure.axes[0].get_yscale() == "log" and figure._repr_png_()


def test_own_axes_and_journal_fonts(result, key, tmp_path):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert report.plot_sweep(result, ax=left) is figure and left.lines
    gain = r3jax.study(key, sigma=0.25, samples=10**5, input_dim=16, widths=[32]).gain
    report.plot_histogram({"a": gain, "b": gain}, ax=right, log_x=True)
    assert len(right.patches) == 2
    report.save_figure(figure, tmp_path / "figure.pdf")
    content = (tmp_path / "figure.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content
