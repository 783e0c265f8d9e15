"""Shrinkage of a correction that was estimated from few cells."""


def shrink_estimate(estimate: float, threshold: float) -> float:
    """Return the positive-part James-Stein estimate: 0 within `threshold`, near `estimate` far beyond."""
    return float(estimate - threshold**2 / estimate) if abs(estimate) > threshold else 0.0
