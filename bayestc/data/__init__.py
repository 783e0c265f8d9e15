"""Validated input data, its modes and validation splits, and the training data that models receive."""
