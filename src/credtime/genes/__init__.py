"""Tests of genes along a trajectory: arrays in, arrays out.

One of the `passes` over the matrix pools the cells into `bins` of like time and lineage (`pseudobulk`), and takes out
the `nuisance` that shows within the bins. Every test is then a `regression` on those few rows: `change` along time,
`drivers` of a lineage, and `conditions`. `switches` fits the sigmoids, and `analyses` puts the parts together.
"""
