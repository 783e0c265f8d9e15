import io

import matplotlib
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from tests.results.example_fits import DOLLAR_LABEL, get_example_result


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(
    ("model_name", "method_name", "options"),
    [
        ("kronecker", "gaps", {}),
        ("kronecker", "series", {"where": {"site": DOLLAR_LABEL}}),
        ("kronecker", "slice", {}),
        ("kronecker", "covariances", {}),
        ("ibp", "features", {}),
    ],
)
def test_plot_escapes_dollar_signs_and_preserves_global_state(model_name, method_name, options):
    expected_settings = dict(matplotlib.rcParams.copy())
    expected_figure_numbers = pyplot.get_fignums()
    figure = getattr(get_example_result(model_name).bayestc.plot, method_name)(**options)
    assert dict(matplotlib.rcParams.copy()) == expected_settings
    assert pyplot.get_fignums() == expected_figure_numbers

    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    assert DOLLAR_LABEL in svg.getvalue()


def test_plot_draws_into_supplied_figure():
    figure = Figure()
    assert get_example_result("kronecker").bayestc.plot.gaps(figure=figure) is figure
    assert figure.axes


def test_plot_renders_png_for_notebooks():
    figure = get_example_result("kronecker").bayestc.plot.calibration()
    assert figure._repr_png_().startswith(b"\x89PNG")
