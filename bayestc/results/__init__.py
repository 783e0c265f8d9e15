"""Builds the result tree of a fit, and answers queries about it."""
