"""Predictive distributions of cells and totals, and their calibration on validation cells."""
