"""Prediction of new slices along one mode of a fitted Kronecker model.

The mode's mixture of kernels regresses the new slices on the training slices, and gives the conditional
covariance among the new slices. The residual of that regression, the innovation, has two parts:

1. The full covariance found correlations between training slices that no kernel explains. Those of a new
   slice are unknown, so it contains a random combination of the training slices' principal components.
2. The remainder has the variance of a training slice given all the others, and the covariances of the
   other modes.

The training slices enter through their posterior mean and its variance in the eigenbasis, so no solve
involves their cells.
"""
