"""The mixture of factor analysers of Campbell (2017), chapter 4.

A cell lies on one of several straight *arms*, at a position s: y = intercept[arm] + slope[arm] · s + noise.
In the default model the arms are a trunk (s < 0) and the lineages (s > 0), and all meet at one intercept.
In the published one they are the lineages alone, each a whole line with an intercept of its own.
"""
