import numpyro
import numpyro.distributions as dist
import pytest

import bayestc
from bayestc.models.base import TERM_CLASSES
from bayestc.models.registry import resolve_models
from tests.datasets import make_product_tensor


class ExtraSiteMixin:
    def numpyro_model(self, *args, **kwargs):
        numpyro.sample("extra", dist.Normal())
        super().numpyro_model(*args, **kwargs)


@pytest.mark.parametrize("base_class", [bayestc.Tucker, bayestc.IBPTucker])
def test_kernel_rejects_overridden_numpyro_model(base_class):
    class Extended(ExtraSiteMixin, base_class):
        pass

    with pytest.raises(TypeError, match=f"Extended overrides.*only {base_class.__name__}.numpyro_model"):
        Extended().kernel()


@pytest.mark.parametrize("base_class", [bayestc.Tucker, bayestc.IBPTucker, bayestc.Kronecker])
def test_complete_rejects_overridden_numpyro_model(base_class, monkeypatch):
    class Extended(base_class):
        def numpyro_model(self):
            numpyro.sample("extra", dist.Normal())

    monkeypatch.setitem(TERM_CLASSES, "extended", Extended)
    for model in (Extended(), "extended"):
        with pytest.raises(TypeError, match="Extended overrides `numpyro_model`"):
            bayestc.complete(make_product_tensor(), model)


@pytest.mark.parametrize("base_class", [bayestc.Tucker, bayestc.IBPTucker])
def test_subclass_that_inherits_numpyro_model_is_accepted(base_class):
    class Inheriting(base_class):
        pass

    term = Inheriting()
    assert term.kernel().model == term.numpyro_model
    assert resolve_models(term) == [term]


def test_custom_term_may_define_and_override_numpyro_model():
    class Custom(bayestc.GibbsTerm):
        init_state = compute_signal = sample_conditional = None

        def numpyro_model(self):
            numpyro.sample("signal", dist.Normal())

    class Extended(ExtraSiteMixin, Custom):
        pass

    Extended().check_numpyro_model()
