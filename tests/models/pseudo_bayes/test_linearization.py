import jax
import numpy as np

from bayestc.data.training import WeightedObservations
from bayestc.models.pseudo_bayes.descent import Parameters, reconstruct_signal
from bayestc.models.pseudo_bayes.linearization import JacobianOperator


def test_jacobian_operator_matches_automatic_differentiation(x64):
    rng = np.random.default_rng(0)
    shape = (5, 4, 3)
    ranks = (2, 3, 2)
    roots = tuple(rng.standard_normal(root_shape) for root_shape in zip(shape, ranks, strict=True))
    observations = WeightedObservations(
        rng.standard_normal(shape), rng.random(shape), noise_modes=np.zeros(3, bool), learn_noise=np.True_
    )
    parameters = Parameters(roots, rng.standard_normal(ranks), np.ones(()))

    @jax.jit
    def evaluate_operator(jacobian):
        def differentiate_signal(coefficients):
            change = jacobian.unpack_coefficients(coefficients)
            _, derivative = jax.jvp(reconstruct_signal, (jacobian.parameters,), (change,))
            return derivative

        identity = np.eye(jacobian.coefficient_count)
        return (
            jax.vmap(differentiate_signal)(identity),
            jax.vmap(jacobian.matvec)(identity),
            jacobian.rmatvec(observations.values),
            jacobian.compute_gram_diagonal(observations.weights),
        )

    outputs = evaluate_operator(JacobianOperator.from_parameters(parameters, observations))
    expected_columns, columns, transpose_product, gram_diagonal = map(np.asarray, outputs)
    np.testing.assert_allclose(columns, expected_columns, atol=1e-10)
    np.testing.assert_allclose(transpose_product, np.tensordot(expected_columns, observations.values, 3))
    np.testing.assert_allclose(gram_diagonal, np.tensordot(expected_columns**2, observations.weights, 3))
