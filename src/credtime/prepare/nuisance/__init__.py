"""What varies apart from the process: depth, batches, modules of genes and the cell cycle."""
