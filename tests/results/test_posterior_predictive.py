import arviz as az
import pytest
from matplotlib import pyplot

from tests.datasets import NOISE_SD
from tests.helpers import get_rank_three_result


def test_replicates_are_added_to_a_copy_and_match_the_noise():
    result = get_rank_three_result("tucker")
    tree = result.bayestc.posterior_predictive()
    assert "posterior_predictive" not in result
    residuals = tree["posterior_predictive"]["value"].mean(["chain", "draw"]) - tree["observed_data"]["value"]
    assert residuals.std() == pytest.approx(NOISE_SD, rel=0.15)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_plots_the_replicates():
    tree = get_rank_three_result("tucker").bayestc.posterior_predictive()
    az.plot_ppc_dist(tree, num_samples=5)
    az.plot_loo_pit(tree)
    pyplot.close("all")
