"""From stored values to what the models read: scale, size factors, gene choice and PCA."""
