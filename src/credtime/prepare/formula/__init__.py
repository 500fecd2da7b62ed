"""Formulas over the cells' metadata."""
