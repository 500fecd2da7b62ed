"""The colours of the plots and the report."""

# Okabe and Ito's colours, then some of Paul Tol's: both sets stay distinct under colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PINK, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PINK, SKY, "#332288", "#999933", "#882255", "#44AA99")
INK, GREY, PALE = "#222222", "#8C8C8C", "#CFCFCF"
