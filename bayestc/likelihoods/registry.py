"""The likelihoods by name, and the candidates for a data set."""

from bayestc.data.observations import Observations
from bayestc.likelihoods.base import Likelihood
from bayestc.likelihoods.binary import Binary
from bayestc.likelihoods.count import Count
from bayestc.likelihoods.gaussian import Gaussian
from bayestc.likelihoods.student_t import StudentT

LIKELIHOODS: dict[str, Likelihood] = {}


def register_likelihood(likelihood: Likelihood) -> None:
    """Make `likelihood` available under its name. Candidates are tried in the order of registration."""
    LIKELIHOODS[likelihood.name] = likelihood


register_likelihood(Gaussian())
register_likelihood(StudentT())
register_likelihood(Count())
register_likelihood(Binary())

DEFAULT_LIKELIHOOD: Likelihood = Gaussian()
# Replaces the density of a gross outlier, so that one cell cannot decide a model comparison.
OUTLIER_LIKELIHOOD: Likelihood = StudentT()


def get_likelihood(name: str) -> Likelihood:
    """Return the registered likelihood, or raise ValueError."""
    if name not in LIKELIHOODS:
        raise ValueError(f"Unknown likelihood {name!r}. Set `likelihood` to one of {list(LIKELIHOODS)}.")
    return LIKELIHOODS[name]


def check_likelihood_name(name: str) -> None:
    """Raise ValueError unless `name` is "auto" or registered."""
    if name not in ("auto", *LIKELIHOODS):
        raise ValueError(
            f"Unknown likelihood {name!r}. Set `likelihood` to 'auto' or one of {list(LIKELIHOODS)}."
        )


def list_candidate_likelihoods(name: str, observations: Observations, allow_link: bool) -> list[Likelihood]:
    """Return the likelihoods to try for ``likelihood=name``, with the fallback first.

    `allow_link` is false if the user set a transform, a scale or bounds, which exclude a likelihood that has
    a link function.
    """
    if observations.exposure is not None:
        likelihood = _get_exposure_likelihood(name)
    elif name == "auto":
        return _list_auto_candidates(observations, allow_link)
    else:
        likelihood = get_likelihood(name)

    likelihood.check_support(observations)
    if not (allow_link or likelihood.supports_preprocessing):
        raise ValueError(
            f"likelihood={likelihood.name!r} has its own link function, and cannot be combined with "
            "`transform`, `scale` or `bounds`. Remove those arguments."
        )
    return [likelihood]


def _get_exposure_likelihood(name: str) -> Likelihood:
    default = next(likelihood for likelihood in LIKELIHOODS.values() if likelihood.supports_exposure)
    likelihood = default if name == "auto" else get_likelihood(name)
    if not likelihood.supports_exposure:
        raise ValueError(
            f"`exposure` is for counts, and cannot be combined with likelihood={name!r}. "
            f"Set likelihood={default.name!r}, or remove `exposure`."
        )
    return likelihood


def _list_auto_candidates(observations: Observations, allow_link: bool) -> list[Likelihood]:
    observed_values = observations.values[observations.observed_mask]
    candidates = [
        likelihood
        for likelihood in LIKELIHOODS.values()
        if (allow_link or likelihood.supports_preprocessing)
        and not likelihood.find_unsupported_values(observed_values).any()
        and likelihood.is_auto_candidate(observed_values)
    ]
    exclusive_candidates = [likelihood for likelihood in candidates if likelihood.is_exclusive]
    return exclusive_candidates[:1] or candidates
