import jax
import numpy as np

from bayestc.linalg.dense_ops import DENSE_OPS


def test_chunked_normal_equations_match_direct_sums_in_bounded_memory():
    rng = np.random.default_rng(0)
    shape = (211, 24, 190)
    mode = 1
    rank = 24
    core = rng.standard_normal((2, rank, 3), np.float32)
    values = rng.standard_normal(shape, np.float32)
    factors = [
        rng.standard_normal(factor_shape, np.float32) for factor_shape in zip(shape, core.shape, strict=True)
    ]
    precision = rng.random(shape, np.float32)

    jitted = jax.jit(DENSE_OPS.build_normal_equations, static_argnames="mode")
    compiled = jitted.lower(core, factors, mode, precision, values).compile()
    grams, gradient = compiled(core, factors, precision, values)

    design = np.einsum("abc,ia,kc->bik", core, factors[0], factors[2], dtype=float).reshape(rank, -1)
    weights = precision.swapaxes(0, mode).reshape(shape[mode], -1)
    residuals = values.swapaxes(0, mode).reshape(shape[mode], -1) - factors[mode] @ design
    np.testing.assert_allclose(grams, [design * row @ design.T for row in weights], atol=0.5)
    np.testing.assert_allclose(gradient, (weights * residuals) @ design.T, atol=5)
    unchunked_bytes = rank * (rank + 1) // 2 * design.shape[1] * core.itemsize
    assert compiled.memory_analysis().temp_size_in_bytes < unchunked_bytes / 3
