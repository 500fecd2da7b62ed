"""Tests of genes along a trajectory: arrays in, arrays out."""
