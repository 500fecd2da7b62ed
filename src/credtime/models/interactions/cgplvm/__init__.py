"""The curved form of PhenoPath (Campbell 2017, section 5.5)."""
