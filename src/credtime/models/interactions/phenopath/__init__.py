"""PhenoPath: a linear trajectory that covariates may change (Campbell 2017, section 5.2)."""
