"""Algorithms that estimate hyperparameters, then draw independently given those estimates."""
