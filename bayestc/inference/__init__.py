"""Algorithms that fit a term, and the driver that runs their chains."""
