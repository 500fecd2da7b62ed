"""Starts, optimisers and samplers for the models that draw their curves."""
