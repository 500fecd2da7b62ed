"""What each rule of the method is worth: it is switched off from outside, and the same inputs are scored again.

``python -m benchmarks.ablation [PATTERN ...]`` runs the rules whose names match, or all. Any file of this package may
hold ``RULES``, a list of `Rule`, and ``INPUTS``, a list of `Input`.
"""
