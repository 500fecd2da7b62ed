"""How each gene responds to each condition of a screen, against the control."""
