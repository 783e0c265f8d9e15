"""Calibration of the marginal predictive distributions on validation cells. `fitting` is the entry point."""
