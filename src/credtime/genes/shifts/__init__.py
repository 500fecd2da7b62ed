"""Where the cells of a condition lie, and not what they express."""
