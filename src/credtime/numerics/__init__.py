"""Numerical routines that know nothing of cells or genes."""
