"""A Gaussian process curve through an embedding (Campbell 2017, section 2.3)."""
