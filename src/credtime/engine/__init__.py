"""Machinery that the models share: the grid, the optimiser, the sampler and convergence checks."""
