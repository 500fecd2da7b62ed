"""Machinery that the models share: the grid, the optimiser, NUTS and convergence checks."""
