"""The recommended model: a line, a tree or a loop, fitted once for each gene fold."""
