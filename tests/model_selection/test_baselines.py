import numpy as np
import pytest

from bayestc.linalg.cell_index import COOIndex
from bayestc.model_selection.baselines import interpolate_fibres
from benchmarks.calibration_cases import simulate_case
from tests.helpers import complete_quietly


@pytest.mark.parametrize("axis", range(3))
def test_interpolate_fibres_matches_numpy_interp(axis):
    rng = np.random.default_rng(axis)
    shape = (5, 6, 4)
    values = np.where(rng.random(shape) < 0.7, np.nan, rng.standard_normal(shape))
    positions = rng.random(shape[axis])
    query = np.nonzero(np.isnan(values))
    order = np.argsort(positions)

    def interpolate_fibre(fibre):
        observed = order[~np.isnan(fibre[order])]
        return np.interp(positions, positions[observed], fibre[observed]) if len(observed) else fibre

    index = COOIndex(shape, tuple(np.indices(shape).reshape(3, -1)))
    actual = interpolate_fibres(values.ravel(), index, axis, positions, query)
    assert 0 < np.isnan(actual).sum() < len(actual)
    np.testing.assert_allclose(actual, np.apply_along_axis(interpolate_fibre, axis, values)[query])


def test_variable_of_nearly_all_zeros_does_not_dominate_comparison_with_baselines():
    data = simulate_case("mixed units", "runs", replicate=0).data
    data[..., 0] *= 0
    data[0, 0, 0] = 1
    result = complete_quietly(data, "kronecker").bayestc
    error_ratios = result.candidates().set_index("model")["relative"]
    assert 1 < error_ratios["interpolation"] < 10
    assert not any("interpolation" in message for message in result.cautions)


def test_nearly_exact_fit_to_flat_series_gives_no_warning():
    case = simulate_case("pure noise", "runs", replicate=0)
    data = 0 * case.data + case.values.isel(date=0, drop=True)
    assert not complete_quietly(data, "kronecker").bayestc.cautions
