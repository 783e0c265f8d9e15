"""The predictive distribution of slices that were not in the training data, without a refit."""
