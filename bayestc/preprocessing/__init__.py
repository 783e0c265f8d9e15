"""Data profiling, outlier detection, and the map between the user's units and the standardized scale."""
