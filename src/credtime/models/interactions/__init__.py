"""Models in which covariates change the genes' courses: `phenopath` and `cgplvm`."""
