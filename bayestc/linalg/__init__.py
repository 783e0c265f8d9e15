"""Linear algebra shared by the models: cell indexes, tensor operations, solvers and running moments."""
