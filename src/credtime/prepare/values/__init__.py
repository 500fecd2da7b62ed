"""What a matrix's values are, and the counts behind them."""
