"""Results in an AnnData: writing them, and reading them back."""
