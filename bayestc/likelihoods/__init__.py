"""Observation models: how a measurement arises from the signal.

Each likelihood is one module, and `registry` lists them. The inference algorithms fit only Gaussian
observations, so a likelihood gives them pseudo-observations: a value and a weight per observed cell.
"""
