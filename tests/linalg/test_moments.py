import numpy as np

from bayestc.linalg.moments import MomentAccumulator, compute_moments

# The mean is so large that sums of squares about 0 would cancel in float32.
DRAWS = np.random.default_rng(0).normal(1e4, 1, (6, 3, 2)).astype(np.float32)
CENTER = DRAWS[0]


def test_combined_accumulators_match_numpy_moments():
    single_draw, _ = MomentAccumulator.from_center(CENTER).add_draws(DRAWS[0])
    batch, _ = MomentAccumulator.from_center(CENTER).add_draws(DRAWS[1:])
    moments = compute_moments([single_draw, batch], len(DRAWS))
    np.testing.assert_allclose(moments.mean, DRAWS.mean(0, dtype=float), atol=1e-3)
    np.testing.assert_allclose(moments.sd, DRAWS.std(0, dtype=float), rtol=1e-4)


def test_center_is_mean_gives_moments_about_center():
    accumulator, _ = MomentAccumulator.from_center(CENTER).add_draws(DRAWS[1:])
    moments = compute_moments([accumulator], len(DRAWS) - 1, center_is_mean=True)
    np.testing.assert_array_equal(moments.mean, CENTER)
    np.testing.assert_allclose(moments.sd**2, np.mean((DRAWS[1:] - CENTER) ** 2, 0), rtol=1e-5)


def test_add_draws_returns_signal_at_trace_indices():
    trace_indices = np.array([5, 0])
    _, traced_signal = MomentAccumulator.from_center(CENTER).add_draws(DRAWS, trace_indices)
    np.testing.assert_array_equal(traced_signal, DRAWS.reshape(len(DRAWS), -1)[:, trace_indices])
