"""The implementation of ``idata.bayestc.predict``: from the user's new data to a result."""

from bayestc.results.new_slices.prediction import predict_new_slices

__all__ = ["predict_new_slices"]
